import { SecretValue, type Stack, Token } from "aws-cdk-lib";

/** Upstash's REST endpoint. For several shards, both are lists separated by commas, in the same order. */
export interface RedisProps {
  readonly url: string;
  /** Such as `SecretValue.secretsManager("shop/redis-token")`. The template then holds only the secret's name. */
  readonly token: SecretValue;
}

/** Checks `redis`, and gives it as it goes into a function's environment. No message here holds the value at fault. */
export function redisAddress(stack: Stack, redis: RedisProps | false): { url: string; token: string } | false {
  if (redis === false) return false;
  if (!SecretValue.isSecretValue(redis?.token ?? {})) {
    throw new Error(
      'redis.token must be a SecretValue, such as SecretValue.secretsManager("shop/redis-token"), because a string ' +
        "would be written into the template. Pass `redis: false` if your code has a Redis client of its own.",
    );
  }
  if (!isRestUrlList(redis.url)) {
    throw new Error(
      "redis.url must be the database's REST URL, which starts with https:// and has no password. " +
        "Separate several with commas.",
    );
  }
  // This yields a reference, which CloudFormation resolves as it deploys.
  const token = redis.token.unsafeUnwrap();
  if (JSON.stringify(stack.resolve(token)).includes("{{resolve:ssm-secure:")) {
    throw new Error(
      "CloudFormation cannot give a function a secure SSM parameter. Keep redis.token in Secrets Manager.",
    );
  }
  return { url: redis.url, token };
}

function isRestUrlList(list: unknown): boolean {
  if (typeof list !== "string") return false;
  const urls = list.split(",").flatMap((url) => url.trim() || []);
  return urls.length > 0 && urls.every((url) => Token.isUnresolved(url) || /^https:\/\/[^@\s]+$/i.test(url));
}
