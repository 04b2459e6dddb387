import { createHash } from "node:crypto";

const keyLockingFlag = "allow-key-locking";

/** Upstash's Lua appears to be gopher-lua, whose stack overflows at not much more than this in one call. */
const maxValues = 2000;

const refuseUndeclaredKeys = `
  local name = string.upper((...))
  if name == 'FLUSHDB' or name == 'FLUSHALL' then error({ err = 'ERR ' .. name .. ' is not allowed with key locking' }) end
  for _, key in ipairs(real.pcall('COMMAND', 'GETKEYS', ...)) do
    local declared = false
    for _, known in ipairs(KEYS) do declared = declared or known == key end
    if not declared then error({ err = 'ERR script tried accessing undeclared key: ' .. key }) end
  end`;

/**
 * Rewrites a script for stock Redis, which rejects Upstash's key-locking flag. The result answers
 * `{ inner calls, reply }`, for the bill. The added code shares a line with the script, so line numbers hold.
 */
function rewrite(source: string): string {
  const shebang = /^#!.*\n/.exec(source)?.[0] ?? "";
  const flags = /flags=(\S*)/.exec(shebang)?.[1]?.split(",") ?? [];
  const kept = flags.filter((flag) => flag !== keyLockingFlag);
  const prelude = `
    local __calls = 0
    local function __fit(values)
      if values > ${maxValues} then error({ err = 'ERR stack overflow: ' .. values .. ' values in one call or unpack' }) end
    end
    local unpack = (function(real) return function(list, from, to)
      __fit((to or #list) - (from or 1) + 1)
      return real(list, from, to)
    end end)(unpack)
    local redis = (function(real)
      local function counted(run) return function(...)
        __fit(select('#', ...))
        ${flags.includes(keyLockingFlag) ? refuseUndeclaredKeys : ""}
        __calls = __calls + 1
        return run(...)
      end end
      return setmetatable({ call = counted(real.call), pcall = counted(real.pcall) }, { __index = real })
    end)(redis)
    local __reply = (function() `.replaceAll(/\s+/g, " ");
  const header = shebang.replace(/flags=\S*/, `flags=${kept}`);
  return `${header}${prelude}${source.slice(shebang.length)}\nend)() return { __calls, __reply }`;
}

const sha1 = (text: string): string => createHash("sha1").update(text).digest("hex");

interface Script {
  sha: string;
  source: string;
  rewritten: string;
  rewrittenSha: string;
}

/** The scripts that clients have sent, under the hashes that they know them by. */
export class Scripts {
  readonly #bySha = new Map<string, Script>();

  add(source: string): Script {
    const sha = sha1(source);
    let script = this.#bySha.get(sha);
    if (!script) {
      const rewritten = rewrite(source);
      script = { sha, source, rewritten, rewrittenSha: sha1(rewritten) };
      this.#bySha.set(sha, script);
    }
    return script;
  }

  sourceOf(sha: string): string | undefined {
    return this.#bySha.get(sha.toLowerCase())?.source;
  }

  /** An unknown hash becomes one that Redis does not know either. */
  rewrittenSha(sha: string): string {
    return this.#bySha.get(sha.toLowerCase())?.rewrittenSha ?? "0".repeat(40);
  }
}
