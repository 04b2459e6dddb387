import { sustainedMinutes } from "../packages/cache/src/wiring.ts";
import {
  apiTimeoutSeconds,
  handlers,
  listSetting,
  RESERVATIONS_SUFFIX,
  SECRET_PATTERN,
  SECRET_RULE,
} from "../packages/functions/src/deployment.ts";
import type { Alarms } from "../packages/sst/src/blocks.ts";
import { actions, allow } from "../packages/sst/src/blocks.ts";
import type { CacheResources } from "../packages/sst/src/index.ts";
import { functionDefaults, secretSettings, setting } from "./settings.ts";
import type { Tables } from "./tables.ts";

/** The function is updated only after `migration`, so that its lists are whole from its first request. */
export function createApi(
  tables: Tables,
  cache: CacheResources,
  alarms: Alarms,
  migration: $util.Resource,
): sst.aws.ApiGatewayV2 {
  const args: sst.aws.FunctionArgs = {
    ...functionDefaults,
    handler: `${handlers.api}.handler`,
    timeout: `${apiTimeoutSeconds} seconds`,
    environment: { ...cache.environment, ...secretSettings, API_KEYS: apiKeys() },
    permissions: [
      ...cache.permissions,
      allow([...actions.readItems, "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem"], tables.stock.arn),
    ],
  };
  const handler = new sst.aws.Function("Api", args, { dependsOn: migration });

  const gateway = new sst.aws.ApiGatewayV2("Gateway", {
    domain: domain(),
    // The function answers CORS. SST's `cors: false` leaves an empty configuration, under which the gateway would
    // answer preflights itself and drop the function's CORS headers.
    transform: { api: { corsConfiguration: undefined } },
  });
  gateway.route("$default", handler.arn);

  alarms.watchFunction("Api", handler);
  alarms.add({
    ApiServerErrors: {
      metric: {
        namespace: "AWS/ApiGateway",
        name: "5xx",
        dimensions: { ApiId: gateway.nodes.api.id },
        statistic: "Sum",
      },
      meaning: "The API keeps answering with 5xx.",
      minutes: sustainedMinutes,
    },
  });
  return gateway;
}

/** Keys that the API would refuse fail the deployment, instead of every cold start after it. */
function apiKeys(): $util.Output<string> {
  return new sst.Secret("ApiKeys").value.apply((API_KEYS) => {
    const keys = listSetting({ API_KEYS }, "API_KEYS").map((entry) => entry.replace(RESERVATIONS_SUFFIX, ""));
    if (keys.length > 0 && keys.every((key) => SECRET_PATTERN.test(key))) return API_KEYS;
    throw new Error(
      `The secret ApiKeys must hold keys of ${SECRET_RULE}, each alone or as KEY:reservations, separated by commas.`,
    );
  });
}

function domain(): sst.aws.ApiGatewayV2Args["domain"] {
  const name = setting("API_DOMAIN")?.toLowerCase();
  const cert = setting("API_CERTIFICATE_ARN");
  if (!name) {
    if (cert) throw new Error("API_CERTIFICATE_ARN is set without API_DOMAIN.");
    return undefined;
  }
  if (/[/:\s]/.test(name)) throw new Error(`API_DOMAIN must be a host name such as api.example.com, not "${name}".`);
  return cert ? { name, cert, dns: false } : name;
}
