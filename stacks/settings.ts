import { functionMemoryMb } from "../packages/cache/src/wiring.ts";
import { apiSettings, bundling, setting as readSetting } from "../packages/functions/src/deployment.ts";

/** A stage's setting, from the shell or from `.env.<stage>`, which SST loads. A blank one counts as not set. */
export function setting(name: string): string | undefined {
  return readSetting(process.env, name);
}

/** Follows the removal policy in `sst.config.ts`. */
export const keepsData = $app.removal !== "remove";

const given = apiSettings.flatMap((name) => {
  const value = setting(name);
  return value === undefined ? [] : [{ name, value, secret: name.endsWith("_SECRET") }];
});

/** Every function gets these, so that all of them set the cache up alike. */
export const sharedSettings = Object.fromEntries(
  given.filter(({ secret }) => !secret).map(({ name, value }) => [name, value]),
);

/** Only the API function gets these. */
export const secretSettings = Object.fromEntries(
  given.filter(({ secret }) => secret).map(({ name, value }) => [name, $util.secret(value)]),
);

const MAX_ENVIRONMENT_BYTES = 4096;

/** Lambda would refuse it too, but without a word on what to shorten. */
function checkEnvironmentSize(args: aws.lambda.FunctionArgs): undefined {
  args.environment = $output(args.environment).apply((environment) => {
    const variables = environment?.variables ?? {};
    const bytes = Buffer.byteLength(JSON.stringify(variables));
    if (bytes <= MAX_ENVIRONMENT_BYTES) return { variables };
    const longest = Object.entries(variables).sort(([, a], [, b]) => b.length - a.length);
    const sizes = longest.slice(0, 3).map(([name, value]) => `${name} (${Buffer.byteLength(value)})`);
    throw new Error(
      `A function's environment takes ${bytes} bytes, and Lambda allows ${MAX_ENVIRONMENT_BYTES}. ` +
        `The longest variables are ${sizes.join(", ")}.`,
    );
  });
}

const { minify, splitting, conditions, mainFields } = bundling;

export const functionDefaults = {
  runtime: "nodejs24.x",
  architecture: "arm64",
  memory: `${functionMemoryMb} MB`,
  nodejs: { minify, splitting, esbuild: { conditions: [...conditions], mainFields: [...mainFields] } },
  transform: {
    function: checkEnvironmentSize,
    // SST lets the whole account assume a function's role, which only `sst dev` needs.
    role: $dev
      ? undefined
      : { assumeRolePolicy: aws.iam.assumeRolePolicyForPrincipal(aws.iam.Principals.LambdaPrincipal) },
  },
} satisfies Partial<sst.aws.FunctionArgs>;
