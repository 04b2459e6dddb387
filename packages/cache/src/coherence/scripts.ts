import { perScript } from "../redis/port.ts";
import { link } from "../redis/script.ts";
import { ANY_WRITE, DIGEST_CHARS, EVERYTHING, SOURCE_CHARS, WHOLE_SOURCE } from "./digests.ts";
import { ABSENT } from "./entry.ts";
import { CLAIM_KEPT_MS, CLAIM_MS, INDEX_LAG_MS, MAX_CALL_BYTES, MAX_VALUES } from "./limits.ts";
import { modules } from "./lua/modules.ts";

/** The files of `lua/` that are whole scripts. */
export type ScriptName =
  | "begin-index-read"
  | "fill"
  | "filter-build"
  | "invalidate"
  | "keep-claim"
  | "lookup"
  | "probe"
  | "renew"
  | "sync"
  | "verify";

/** `.luacheckrc` lists these names too. */
const constants = {
  ANY_WRITE,
  CLAIM_KEPT_MS,
  CLAIM_MS,
  DIGEST_CHARS,
  EVERYTHING,
  INDEX_LAG_MS,
  MAX_CALL_BYTES,
  MAX_VALUES,
  NO_VALUE: ABSENT.fingerprint,
  SOURCE_CHARS,
  WHOLE_SOURCE,
};

/** Each is linked when first used, which keeps a cold start short. */
export const scriptNamed: (name: ScriptName) => string = perScript((name) => link(modules, name, constants));
