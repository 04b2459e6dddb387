import { hash } from "node:crypto";
import { crc32 } from "node:zlib";
import { DIGEST_CHARS } from "./digests.ts";

// An entry in Redis is one string, with spaces between its fields:
//
//   format epoch seq claim claimUntil freshUntil expiresAt life maxAt fingerprint tags body
//
// `epoch` and `seq` say where the log stood when its load was claimed. A bare claim has no fingerprint and no body.
// The body is a checksum and the payload. An entry of an unknown format, or a damaged one, is a miss.

const FORMAT = 2;
/** As a pattern. Format 1 differs only in having no item as plain JSON. */
const KNOWN_FORMATS = "[12]";
const CHECKSUM_CHARS = 8;

/** A value as text. Equal fingerprints mean equal values. */
export interface Encoded {
  readonly payload: string;
  readonly fingerprint: string;
}

export const ABSENT: Encoded = { payload: "", fingerprint: "absent" };

/** In Redis's time. 0 means never. */
export interface Lifetime {
  /** After this, one reader refreshes the entry. */
  readonly freshUntil: number;
  readonly expiresAt: number;
  /** How much life a read gives back, up to `maxAt`. */
  readonly life: number;
  readonly maxAt: number;
}

export interface Entry extends Lifetime {
  readonly fingerprint: string;
  readonly tags: readonly string[];
  /** Missing when Redis left out a value that the container already has. */
  readonly payload: string | undefined;
}

export function fingerprintOf(canonicalText: string): string {
  return hash("sha256", canonicalText, "base64url").slice(0, 22);
}

/** The fields from `freshUntil` on. The script that stores them adds those before. */
export function formatEntry({ payload, fingerprint }: Encoded, lifetime: Lifetime, tags: readonly string[]): string {
  const { freshUntil, expiresAt, life, maxAt } = lifetime;
  const checksum = crc32(payload).toString(16).padStart(CHECKSUM_CHARS, "0");
  return `${freshUntil} ${expiresAt} ${life} ${maxAt} ${fingerprint} ${tags.join("")} ${checksum}${payload}`;
}

const HEADER = new RegExp(`^${KNOWN_FORMATS} \\w+ \\d+ \\w* \\d+ (\\d+) (\\d+) (\\d+) (\\d+) (\\S+) (\\w*) `);
const DIGESTS = new RegExp(`.{${DIGEST_CHARS}}`, "g");

export function parseEntry(text: string): Entry | undefined {
  const fields = HEADER.exec(text);
  if (!fields) return undefined;
  const bodyAt = fields[0].length;
  const payload = bodyAt < text.length ? text.slice(bodyAt + CHECKSUM_CHARS) : undefined;
  const checksum = Number.parseInt(text.slice(bodyAt, bodyAt + CHECKSUM_CHARS), 16);
  if (payload !== undefined && crc32(payload) !== checksum) return undefined;
  return {
    freshUntil: Number(fields[1]),
    expiresAt: Number(fields[2]),
    life: Number(fields[3]),
    maxAt: Number(fields[4]),
    // Memory keeps this, and a mere slice would keep the whole text alive with it.
    fingerprint: Buffer.from(fields[5] as string).toString(),
    tags: fields[6]?.match(DIGESTS) ?? [],
    payload,
  };
}

export const ENTRY_LUA = `
local function parse(text)
  local epoch, seq, claim, claimUntil, fresh, expires, life, maxAt, print, tags, at = (text or ''):match('^${KNOWN_FORMATS} (%x+) (%d+) (%x*) (%d+) (%d+) (%d+) (%d+) (%d+) (%S*) (%x*) ()')
  return epoch == head.epoch and {seq = seq + 0, claim = claim, claimUntil = claimUntil + 0, fresh = fresh + 0, expires = expires + 0, life = life + 0, maxAt = maxAt + 0, print = print, tags = tags, text = text, at = at}
end
local function store(key, e)
  e.text = table.concat({${FORMAT}, head.epoch, e.seq, e.claim, e.claimUntil, e.fresh, e.expires, e.life, e.maxAt, e.print, e.tags, e.text:sub(e.at)}, ' ')
  e.at = parse(e.text).at
  if e.expires > 0 then call('SET', key, e.text, 'PXAT', e.expires) else call('SET', key, e.text) end
end
local function bare(claim, claimUntil, expires, print)
  return {seq = head.seq, claim = claim, claimUntil = claimUntil, fresh = 0, expires = expires, life = 0, maxAt = now, print = print, tags = '', text = '', at = 1}
end
local function tagsOf(e) return e.tags:gmatch(string.rep('.', ${DIGEST_CHARS})) end
local function offerKey(key) return P .. 'offer:' .. key:sub(#P + 1) end
`;

/** What stands before `formatEntry`'s text, in Lua. */
export const ENTRY_START_LUA = `'${FORMAT} ' .. head.epoch .. ' 0  0 '`;
