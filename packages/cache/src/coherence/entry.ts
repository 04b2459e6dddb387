import { hash } from "node:crypto";
import { crc32 } from "node:zlib";
import { readable } from "./names.ts";

// The containers' part of an entry. Redis reads only the header before it: see lua/entry.lua.
//
//   checksum [id, fingerprint, basis?] newline payload

const CHECKSUM_CHARS = 8;

/** A value as text. Equal fingerprints mean equal values. */
export interface Encoded {
  readonly payload: string;
  readonly fingerprint: string;
}

export const ABSENT: Encoded = { payload: "", fingerprint: "absent" };

/** Where one shard stood. */
export interface Position {
  readonly epoch: string;
  readonly position: number;
}

/** One container's right to load some keys and store the results. */
export interface Claim extends Position {
  readonly token: string;
}

/** In Redis's time. 0 means never. */
export interface Lifetime {
  readonly loadedAt: number;
  /** After this, one reader refreshes the entry. */
  readonly freshUntil: number;
  readonly expiresAt: number;
  /** How much life a read gives back, up to `maxAt`. */
  readonly extendBy: number;
  readonly maxAt: number;
}

/** What a value was built from, besides its own key. */
export interface Basis {
  readonly dependencies: readonly string[];
  /** The shortest lease among them, if any has one. */
  readonly leaseMs?: number | undefined;
  /** For each other shard that has one of them, by its number: where it stood before the value was built. */
  readonly positions?: Readonly<Record<number, Position>> | undefined;
}

export interface Body {
  /** As `readable` gives it. */
  readonly id: string;
  /** Of the value and its basis together. */
  readonly fingerprint: string;
  readonly basis: Basis;
  readonly payload: string;
}

export const NO_BASIS: Basis = { dependencies: [] };

export function fingerprintOf(canonicalText: string): string {
  return hash("sha256", canonicalText, "base64url").slice(0, 22);
}

/** The fingerprint of an entry is its value's, and after a dot its basis's: a container that has both is sent neither. */
export function bodyOf(id: string, { payload, fingerprint }: Encoded, basis: Basis): Body {
  if (basis.dependencies.length === 0) return { id: readable(id), fingerprint, basis: NO_BASIS, payload };
  return { id: readable(id), fingerprint: `${fingerprint}.${fingerprintOf(JSON.stringify(basis))}`, basis, payload };
}

export function formatBody({ id, fingerprint, basis, payload }: Body): string {
  const text = `${JSON.stringify(basis === NO_BASIS ? [id, fingerprint] : [id, fingerprint, basis])}\n${payload}`;
  return crc32(text).toString(16).padStart(CHECKSUM_CHARS, "0") + text;
}

/** Undefined if it is damaged. */
export function parseBody(stored: string): Body | undefined {
  const text = stored.slice(CHECKSUM_CHARS);
  if (crc32(text) !== Number.parseInt(stored.slice(0, CHECKSUM_CHARS), 16)) return undefined;
  const end = text.indexOf("\n");
  const [id, fingerprint, basis = NO_BASIS] = JSON.parse(text.slice(0, end));
  return { id, fingerprint, basis, payload: text.slice(end + 1) };
}

/** Until when an entry may be served, and so until when the marks of its dependencies are needed. */
export function lastMomentOf({ freshUntil, expiresAt, extendBy, maxAt }: Lifetime): number {
  return expiresAt > 0 && extendBy === 0 ? expiresAt : Math.max(freshUntil, maxAt);
}
