import { Problem } from "../problem.ts";
import { badSetting, type Environment, listSetting } from "../settings.ts";
import type { RequestHeaders } from "./message.ts";
import { findBySecret, RESERVATIONS_SUFFIX, SECRET_PATTERN, SECRET_RULE, secretDigest } from "./secret.ts";

export interface ApiKey {
  /** Names the key in Redis without giving it away. */
  id: string;
  digest: Buffer;
  onlyReservations: boolean;
}

export function readApiKeys(env: Environment): ApiKey[] {
  const entries = listSetting(env, "API_KEYS");
  if (entries.length === 0) badSetting("API_KEYS", "one or more keys, separated by commas");
  const keys = entries.map((entry) => {
    const secret = entry.replace(RESERVATIONS_SUFFIX, "");
    if (!SECRET_PATTERN.test(secret))
      badSetting("API_KEYS", `keys of ${SECRET_RULE}, each alone or as KEY:reservations`);
    const digest = secretDigest(secret);
    return { id: digest.toString("hex", 0, 8), digest, onlyReservations: secret !== entry };
  });
  // A key that is listed both ways gets the narrower right.
  return keys.sort((a, b) => Number(b.onlyReservations) - Number(a.onlyReservations));
}

export function findApiKey(keys: ApiKey[], { authorization }: RequestHeaders): ApiKey | undefined {
  const offered = authorization && /^bearer\s+(\S+)$/i.exec(authorization.trim())?.[1];
  return offered ? findBySecret(keys, offered) : undefined;
}

/** Runs before routing, so that a new route is closed until it is opened here. */
export function authorizeWrite(key: ApiKey | undefined, path: string): void {
  if (key === undefined) throw keyRequired("A write");
  if (key.onlyReservations && !isReservationsPath(path)) {
    throw new Problem(403, "This API key may only make, confirm and release reservations");
  }
}

export function isReservationsPath(path: string): boolean {
  return /^\/products\/[^/]+\/reservations(\/|$)/.test(path);
}

export function keyRequired(action: string): Problem {
  return new Problem(401, `${action} needs the header "Authorization: Bearer <key>" with a valid API key`, {
    headers: { "www-authenticate": "Bearer" },
  });
}
