import { cancellationCodes, type Dynamo, failureOf, tableError } from "../aws/dynamo.ts";
import type { Attributes } from "../aws/ports.ts";
import type { Clock } from "../clock.ts";
import { UnstaleError, type Written } from "../errors.ts";
import type { Guard } from "../locks/locks.ts";
import type { Runtime } from "../runtime.ts";
import { applied, type Plan, requestFor, withChecks } from "./requests.ts";
import type { Store } from "./store.ts";
import { descendsFrom, newWriteId, sameHistory, wasWrittenBy } from "./write-ids.ts";

export const MAX_WRITE_MS = 15_000;

/** What it takes to write to one table. */
export interface TableAccess {
  readonly store: Store;
  readonly dynamo: Dynamo;
  readonly clock: Clock;
  readonly runtime: Runtime;
}

export type Decide = (current: Attributes | undefined) => Promise<Plan>;

interface Attempt {
  readonly before: Attributes | undefined;
  readonly after: Attributes | undefined;
}

export interface Commit {
  readonly written: Written;
  /** The last write that was tried or, if none was applied, the item as last read. Missing if it could not be read. */
  readonly attempt: Attempt | undefined;
  /** Whether the table is known to have held exactly `attempt.after`. */
  readonly confirmed: boolean;
  /** Set unless `written` is "yes". */
  readonly error?: unknown;
}

/**
 * Writes one item exactly once: read it, decide, and write on condition that it is unchanged. After a conflict or a
 * lost reply it reads again, and the item's write ids say whether to stop or to try once more. With `guards` the
 * write is a transaction that checks their fences too. It never throws.
 */
export async function commit(
  access: TableAccess,
  id: string,
  decide: Decide,
  guards: readonly Guard[],
): Promise<Commit> {
  const { store, dynamo, runtime } = access;
  const key = store.keys.attributesOf(id);
  const writeId = newWriteId(runtime.token());
  const retries = dynamo.retries(MAX_WRITE_MS);
  let seen: Attempt | undefined;
  /** A write that may have been applied, or may yet be. */
  let doubtful: Attempt | undefined;
  let mayTry = true;
  let lastError: UnstaleError | undefined;
  let fencedOut = false;
  const checks = guards.map(({ check }) => check);

  try {
    for (;;) {
      const current = await store.read(id);
      seen = { before: current, after: current };
      if (doubtful) {
        const replaced = !descendsFrom(current, doubtful.before);
        // A delete leaves no id behind. If the item it aimed at is gone, that is as good as its own doing.
        const gone = replaced && descendsFrom(current, undefined);
        const done = doubtful.after ? wasWrittenBy(current, writeId) : gone;
        if (done) return { written: "yes", attempt: doubtful, confirmed: false };
        if (replaced) throw lastError ?? contended(store);
      }
      if (fencedOut) {
        // The doubtful write was not applied before its fence was cancelled, and now it never can be.
        doubtful = undefined;
        throw lastError;
      }
      if (!mayTry) throw lastError ?? contended(store);

      const plan = await decide(current).catch((error) => {
        // Once another write has followed, the doubtful one's condition can no longer hold. Until then it may land.
        if (doubtful && !sameHistory(current, doubtful.before)) doubtful = undefined;
        throw error;
      });
      const attempt = { before: current, after: applied(key, current, plan) };
      if (!current && !attempt.after && checks.length === 0) return { written: "yes", attempt, confirmed: true };
      // A transaction does not return the item that it replaced, so it insists on the one that was read.
      const guarded = plan.guarded || checks.length > 0;
      const request = requestFor(store.tableName, key, current, { ...plan, guarded }, writeId);
      const { operation, input } = checks.length > 0 ? withChecks(request, checks) : request;
      try {
        const reply = await dynamo.attempt(operation, input);
        // Others' writes leave the write ids alone, so the item may have changed since it was read.
        const before = ("Attributes" in reply && reply.Attributes) || current;
        return { written: "yes", attempt: { before, after: applied(key, before, plan) }, confirmed: true };
      } catch (error) {
        const refused = guards.find((_, i) => cancellationCodes(error)[i] === "ConditionalCheckFailed");
        if (refused) {
          lastError = refused.refuse();
          if (!doubtful) throw lastError;
          fencedOut = true;
          continue;
        }
        const { kind, mayHaveApplied } = failureOf(error);
        if (mayHaveApplied) doubtful = attempt;
        if (kind !== "conflict") lastError = tableError(operation, error);
        if (kind === "rejected") throw lastError;
        mayTry = await (kind === "conflict" ? retries.afterContention() : retries.afterFailure());
      }
    }
  } catch (error) {
    if (doubtful) return { written: "unknown", attempt: doubtful, confirmed: false, error };
    return { written: "no", attempt: seen, confirmed: true, error };
  }
}

function contended({ tableName }: Store): UnstaleError {
  return new UnstaleError("CONTENDED", `other writers kept changing this item of ${tableName} first`);
}
