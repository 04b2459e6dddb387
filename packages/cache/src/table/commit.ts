import { type Clock, DeadlineError } from "../clock.ts";
import { cancellationCodes, type Dynamo, failureOf, tableError } from "../dynamo/dynamo.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError, type Written } from "../errors.ts";
import type { Guard } from "../lock-contract.ts";
import type { Runtime } from "../runtime.ts";
import { withoutWriteIds } from "./attributes.ts";
import { fingerprintItem } from "./payload.ts";
import { applied, asTransaction, type Plan, type Request, requestFor } from "./requests.ts";
import type { Store } from "./store.ts";
import { descendsFrom, hasWriteIds, newWriteId, sameHistory, wasDeletedSince, wasWrittenBy } from "./write-ids.ts";

export const MAX_WRITE_MS = 15_000;
/** Half of the time for which DynamoDB remembers a transaction's token. */
const REPEAT_WITHIN_MS = 300_000;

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
  readonly listed?: boolean | undefined;
}

export interface Commit {
  readonly written: Written;
  /** The last write that was tried or, if none was applied, the item as last read. Missing if it could not be read. */
  readonly attempt: Attempt | undefined;
  /** Whether the table is known to have held exactly `attempt.after`. */
  readonly confirmed: boolean;
  /** Always set unless `written` is "yes". */
  readonly error?: unknown;
}

/**
 * Writes one item exactly once: read it, decide, and write on condition that it is unchanged. After a conflict or a
 * lost reply it reads again, and the item's write ids say whether to stop or to try once more. It never throws.
 *
 * Lost create: A creates the item and its reply is lost, B deletes the item, and A finds no id to say that it was made.
 * So a create is a transaction, which DynamoDB applies once however often it is sent. So is a write with `guards`.
 */
export async function commit(
  access: TableAccess,
  id: string,
  decide: Decide,
  guards: readonly Guard[],
): Promise<Commit> {
  const { store, dynamo, clock, runtime } = access;
  const key = store.keys.attributesOf(id);
  const writeId = newWriteId(runtime.token());
  const retries = dynamo.retries(MAX_WRITE_MS);
  let seen: Attempt | undefined;
  /** A write that may have been applied, or may yet be. */
  let doubtful: Attempt | undefined;
  let lastError: UnstaleError | undefined;
  let [mayTry, timedOut] = [true, false];

  /** Returns the reply, or nothing if the item must be read again. */
  async function send({ operation, input }: Request, attempt: Attempt): Promise<object | undefined> {
    const repeatUntil = operation === "TransactWriteItems" ? clock.now() + REPEAT_WITHIN_MS : 0;
    const earlierDoubt = doubtful;
    for (;;) {
      try {
        return await dynamo.attempt(operation, input);
      } catch (error) {
        const refused = guards.find((_, i) => cancellationCodes(error)[i] === "ConditionalCheckFailed");
        if (refused) {
          // Had it been applied, its token would have made this repeat succeed. Without its fence it never can be.
          doubtful = earlierDoubt;
          throw refused.refuse();
        }
        const { kind, mayHaveApplied } = failureOf(error);
        if (mayHaveApplied) doubtful = attempt;
        timedOut ||= error instanceof DeadlineError;
        if (kind !== "conflict") lastError = tableError(operation, error);
        if (kind === "rejected") throw lastError;
        mayTry = await (kind === "conflict" ? retries.afterContention() : retries.afterFailure());
        if (!mayTry || kind === "conflict" || clock.now() >= repeatUntil) return undefined;
      }
    }
  }

  try {
    for (;;) {
      const current = await store.read(id);
      seen = { before: current, after: current };
      if (doubtful) {
        // A delete leaves no id behind. If the item it aimed at is gone, that is as good as its own doing.
        if (doubtful.after ? wasWrittenBy(current, writeId) : wasDeletedSince(current, doubtful.before)) {
          const error = await misjudgement(decide, doubtful, current);
          return { written: "yes", attempt: doubtful, confirmed: false, error };
        }
        // A call that timed out may yet arrive, and only write ids would stop it once a second one has been applied.
        if (!descendsFrom(current, doubtful.before) || (timedOut && !hasWriteIds(current))) throw lastError;
      }
      if (!mayTry) throw lastError ?? contended(store);

      const plan = await decide(current).catch((error) => {
        // Once another write has followed, the doubtful one's condition can no longer hold. Until then it may land.
        if (doubtful && !sameHistory(current, doubtful.before)) doubtful = undefined;
        throw error;
      });
      const attempt = { before: current, after: applied(current ?? key, plan), listed: plan.listed };
      const fenced = guards.length > 0;
      if (!current && !attempt.after && !fenced) return { written: "yes", attempt, confirmed: true };
      // A transaction does not return the item that it replaced, so it insists on as much as it can of the one read.
      const request = requestFor(store.tableName, key, current, { ...plan, whole: fenced }, writeId);
      const checks = guards.map(({ check }) => check);
      const reply = await send(fenced || !current ? asTransaction(request, checks, runtime.token()) : request, attempt);
      if (!reply) continue;
      // Others' writes leave the write ids alone, so the item may have changed since it was read.
      const before = ("Attributes" in reply && (reply.Attributes as Attributes)) || current;
      doubtful = attempt;
      const error = await misjudgement(decide, attempt, fenced && plan.listed ? await store.read(id) : before);
      return { written: "yes", attempt: { before, after: applied(before ?? key, plan) }, confirmed: true, error };
    }
  } catch (error) {
    if (doubtful) return { written: "unknown", attempt: doubtful, confirmed: false, error };
    return { written: "no", attempt: seen, confirmed: true, error };
  }
}

/**
 * No condition can guard a decision that went through the whole item against a new attribute. So if the table is
 * `found` to have had one, the decision is made again with it, and the caller is told if that ends otherwise.
 */
async function misjudgement(decide: Decide, attempt: Attempt, found: Attributes = {}): Promise<Error | undefined> {
  if (!attempt.listed) return undefined;
  const known = { ...attempt.before, ...attempt.after };
  const added = Object.entries(withoutWriteIds(found)).filter(([name]) => !Object.hasOwn(known, name));
  if (added.length === 0) return undefined;
  const [before, after] = [attempt.before, attempt.after].map((item) => ({ ...item, ...Object.fromEntries(added) }));
  const plan = await decide(before).catch(() => undefined);
  if (plan && fingerprintItem(applied(before as Attributes, plan)) === fingerprintItem(after)) return undefined;
  return new UnstaleError(
    "CONDITION_FAILED",
    `the update was stored, but another writer added "${added[0]?.[0]}" meanwhile, with which its function decides otherwise; read attributes from the item itself, not from a copy or a list`,
  );
}

function contended({ tableName }: Store): UnstaleError {
  return new UnstaleError("CONTENDED", `other writers kept changing this item of ${tableName} first`);
}
