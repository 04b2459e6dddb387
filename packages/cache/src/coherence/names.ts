import { hash } from "node:crypto";

const MAX_READABLE_ID = 256;
const CLUSTER_SLOTS = 16_384;

/** A Cluster holds this many shards, each in its own twelfth of the slots: an even share for 2, 3, 4, 6 or 12 primaries. */
export const CLUSTER_SHARDS = 12;

/** Which twelfth of a Cluster's slots a hash tag falls in. A slot is the tag's CRC-16/XMODEM. */
function bandOf(tag: string): number {
  let crc = 0;
  for (const byte of Buffer.from(tag)) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = (crc & 0x8000 ? (crc << 1) ^ 0x1021 : crc << 1) & 0xffff;
  }
  return Math.floor(((crc % CLUSTER_SLOTS) * CLUSTER_SHARDS) / CLUSTER_SLOTS);
}

/** What every key of one shard starts with. The braces keep them in one Cluster slot, so a script may touch them all. */
export function prefixOf(namespace: string, shardNumber: number): string {
  const first = hash("sha256", namespace).slice(0, 4);
  let tag = first;
  for (let n = 0; shardNumber > 0; n++) {
    tag = `${first}.${shardNumber}.${n}`;
    if (bandOf(tag) === (bandOf(first) + shardNumber) % CLUSTER_SHARDS) break;
  }
  return `${namespace}:{${tag}}:`;
}

/** An id as it stands in a key's name or in an entry: itself after a colon, or its hash if it is long. */
export function readable(id: string): string {
  return id.length > MAX_READABLE_ID ? `#${hash("sha256", id)}` : `:${id}`;
}
