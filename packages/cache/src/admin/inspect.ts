import { keyDigest, sourceHash } from "../coherence/digests.ts";
import type { Lifetime } from "../coherence/entry.ts";
import { readable } from "../coherence/names.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { sourceOfTable } from "../table/changes.ts";
import { decodeItem, encodeItem, fingerprintItem, toJson } from "../table/payload.ts";
import type { Store } from "../table/store.ts";
import { catchUp, type PeekParts, peek, served } from "./peek.ts";

/** What Redis would answer for one key, beside what the table holds. Items are in DynamoDB's JSON. */
export interface KeyReport {
  /** Counted from 1, as the databases stand in their list. */
  readonly shard: number;
  readonly shards: number;
  readonly redisKey: string;
  readonly bypassed: boolean;
  readonly cached: "item" | "absent" | "filtered" | "nothing";
  readonly entry: { readonly bytes: number; readonly lifetime: Lifetime } | undefined;
  readonly cachedItem: Attributes | undefined;
  readonly tableItem: Attributes | undefined;
  /** Undefined if nothing is cached. */
  readonly matches: boolean | undefined;
}

export async function inspectKey(parts: PeekParts, store: Store, id: string): Promise<KeyReport> {
  const digest = keyDigest(sourceHash(sourceOfTable(store.tableName)), id);
  const shard = parts.shards.ownerOf(digest);
  const bypassed = !(await catchUp(parts, shard));
  const seen = (await peek(shard, [digest])).get(digest);
  const stored = await store.read(id);

  const entry = typeof seen === "object" && seen.body.id === readable(id) ? seen : undefined;
  const answer = seen === "filtered" ? { item: undefined } : entry && served(entry.body);
  const held = answer?.item ? "item" : "absent";
  return {
    shard: shard.number + 1,
    shards: parts.shards.all.length,
    redisKey: shard.entryKey(digest),
    bypassed,
    cached: seen === "filtered" ? seen : answer ? held : "nothing",
    entry: answer && entry && { bytes: Buffer.byteLength(entry.body.payload), lifetime: entry.lifetime },
    cachedItem: answer?.item && toJson(answer.item),
    // As it would be cached, so that the two can be compared by eye.
    tableItem: stored && toJson(decodeItem(encodeItem(stored).payload)),
    matches: answer && fingerprintItem(answer.item) === fingerprintItem(stored),
  };
}
