// A tool is one more container, but its settings come from an operator and not from the deployed code. With another list
// of shards it would take the cache over, and with a longer lease or trust it would slow the others' writes. So it looks
// first, changing nothing.
import type { Facts } from "../coherence/channel.ts";
import { controlTableOf } from "../coherence/channel.ts";
import type { ControlState } from "../coherence/control-item.ts";
import type { Shard } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import { longestLeaseOnRecord, shortestOnRecord, TRUST } from "../coherence/terms.ts";
import { UnstaleError } from "../errors.ts";
import type { CacheOptions } from "../settings.ts";
import { closing, startContainer } from "./container.ts";
import { adminScript } from "./scripts.ts";

/** Too short to take a watch by. A writer waits by the longest lease on record, whatever its own. */
const TOOL_LEASE = "1ms";

const IF_JUST_DEPLOYED = "If a deployment has just changed that, send the stage one request, and try again";

/** The containers that use a namespace. */
export interface Fleet {
  /** Every shard has answered, and none has seen the namespace. */
  readonly unseen: boolean;
  /** Undefined if none is on record. */
  readonly trustMs: number | undefined;
  readonly longestLeaseMs: number | undefined;
  /** The given options, with terms that change nothing for the fleet. */
  readonly toolOptions: CacheOptions;
}

/** See lua/survey.lua. */
interface Sighting {
  readonly use: "unused" | "used" | "other version" | "unreachable";
  readonly epoch?: string | undefined;
  readonly facts?: Facts | undefined;
}

export async function sight({ prefix, connection }: Shard): Promise<Sighting> {
  const reply = await connection.eval(adminScript("survey"), [`${prefix}head`, `${prefix}facts`], []);
  const [use, epoch, facts] = reply as [Sighting["use"], string?, string?];
  return { use, epoch, facts: facts && JSON.parse(facts) };
}

function otherShards(shards: Shards, state: ControlState | undefined, seen: readonly Sighting[]): string | undefined {
  const remedy = "Give UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN the stage's lists, in its order";
  const given = shards.all.length;
  const inUse = state?.shardCount ?? given;
  if (inUse !== given) return `the number of shards is ${inUse} in the containers and ${given} here. ${remedy}`;
  // One Redis may have several addresses. Its epoch tells that it is the same one.
  const moved = shards.all.find(({ number, address }) => {
    const [record, { use, epoch }] = [state?.shard(number), seen[number] as Sighting];
    return use !== "unreachable" && (record?.address ?? address) !== address && record?.epoch !== epoch;
  });
  return moved && `database ${moved.number + 1} of ${given} is not the one that the containers use. ${remedy}`;
}

function otherControlTable({ control }: Shards, seen: readonly Sighting[]): string | undefined {
  for (const { facts } of seen) {
    // Terms without a set-up are those of containers that have no control table.
    if (!facts || (!facts.setUp && Object.keys(facts.terms).length === 0)) continue;
    const table = controlTableOf(facts);
    if (table === control?.table) continue;
    return table
      ? `the containers use the control table "${table}". Set UNSTALE_CONTROL_TABLE to it`
      : "the containers use no control table. Unset UNSTALE_CONTROL_TABLE";
  }
  return undefined;
}

function otherVersion(seen: readonly Sighting[]): string | undefined {
  if (seen.every(({ use }) => use !== "other version")) return undefined;
  return "the containers run another version of unstale. Use that version's command";
}

/** Throws `INVALID_OPTION`, with the remedy, if a container with these options would disturb the fleet. */
export function surveyFleet(options: CacheOptions): Promise<Fleet> {
  return closing(startContainer(options), async ({ shards }) => {
    // An invalidation can do without a shard that is down.
    const sightings = shards.all.map((shard) => sight(shard).catch((): Sighting => ({ use: "unreachable" })));
    const [state, seen] = await Promise.all([shards.control?.read(), Promise.all(sightings)]);
    const difference = otherVersion(seen) ?? otherControlTable(shards, seen) ?? otherShards(shards, state, seen);
    // Under the bypass nothing is served or taken over, and its end voids everything.
    if (difference && !state?.bypass) {
      throw new UnstaleError(
        "INVALID_OPTION",
        `These settings are not the stage's: ${difference}. ${IF_JUST_DEPLOYED}.`,
      );
    }
    const terms = Object.assign({}, ...seen.map(({ facts }) => facts?.terms), state?.terms);
    const trustMs = shortestOnRecord(terms, TRUST);
    return {
      unseen: seen.every(({ use }) => use === "unused"),
      trustMs,
      longestLeaseMs: longestLeaseOnRecord(terms) || undefined,
      toolOptions: { ...options, lease: TOOL_LEASE, ...(trustMs && { trust: `${trustMs}ms` }) },
    };
  });
}
