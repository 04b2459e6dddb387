import { combine, type Invalidation } from "../coherence/invalidation.ts";
import type { Invalidator } from "../coherence/invalidator.ts";
import { invalidationOf, invalidationOfAll } from "../table/changes.ts";
import type { Attempt } from "./attempt.ts";
import type { Verdict } from "./key-check.ts";
import { hasKeyValues } from "./key-values.ts";
import type { Reply } from "./sdk.ts";
import type { Change } from "./writes.ts";

type Outcome = "stored" | "refused" | "unknown";

interface Tried extends Change {
  readonly verdict?: Promise<Verdict> | undefined;
  readonly outcome: Outcome;
}

/** Undefined for a request that was refused and names no proper key, which must not clear a whole table. */
async function invalidationFor({ table, address, items, verdict, outcome }: Tried): Promise<Invalidation | undefined> {
  const { shape } = table;
  const keys = items.filter((item) => hasKeyValues(item, shape.keyNames));
  const checked = await verdict;
  // While DynamoDB is down, writes and checks both fail, and the cache is needed most.
  const unconfirmed = checked === "unknown" && outcome === "stored";
  if (unconfirmed) table.keyCheck.tellUnknown(address);
  if (unconfirmed || checked === "wrong" || keys.length < items.length) {
    return outcome === "refused" ? undefined : invalidationOfAll(shape);
  }
  return invalidationOf(
    checked === "right" ? shape : { ...shape, partitionNames: shape.keyNames },
    keys.map((key) => ({ key })),
  );
}

/** One call of a client. However often it tries a write, it invalidates and waits once, after the last attempt. */
export class InvalidatingCall {
  readonly #invalidator: Pick<Invalidator, "prepare" | "publish">;
  readonly #tried: Tried[] = [];
  #ended = false;
  #failure: unknown;

  constructor(invalidator: Pick<Invalidator, "prepare" | "publish">) {
    this.#invalidator = invalidator;
  }

  /** A stored write is invalidated before any middleware hears of it, since that may go on to read. */
  async send(attempt: Attempt, changes: readonly Change[]): Promise<Reply> {
    await this.#invalidator.prepare();
    const sending = attempt.send();
    const verdicts = changes.map(
      ({ table, address, items: [item] }) => item && table.keyCheck.verdict(attempt, address, item),
    );
    let outcome: Outcome = "unknown";
    try {
      const reply = await sending;
      const { statusCode } = reply.response;
      if (statusCode >= 400 && statusCode < 500) outcome = "refused";
      if (statusCode >= 300) return reply;
      await attempt.receive(reply);
      outcome = "stored";
      return reply;
    } finally {
      // A refused write invalidates its keys too, since a caller whose condition failed will want the newer item.
      this.#tried.push(...changes.map((change, i) => ({ ...change, verdict: verdicts[i], outcome })));
      // Middleware with a deadline of its own can end a call while its attempts go on.
      if (outcome === "stored" || this.#ended) await this.#invalidate();
    }
  }

  /** Middleware that answers a write itself may have sent it some other way, and with any keys. */
  answeredByMiddleware(changes: readonly Change[]): void {
    for (const change of changes) this.#tried.push({ ...change, items: [undefined], outcome: "stored" });
  }

  /** A failure is thrown only here, where the SDK can no longer take it for a reason to send the write again. */
  async end(): Promise<void> {
    this.#ended = true;
    if (this.#tried.length > 0) await this.#invalidate();
    if (this.#failure) throw this.#failure;
  }

  /** If neither Redis nor the control table can be told, the call must not return as if every reader would see it. */
  async #invalidate(): Promise<void> {
    const tried = this.#tried.splice(0);
    const attachments = tried.map(({ table }) => table.attachment);
    const invalidations = (await Promise.all(tried.map(invalidationFor))).filter((one) => one !== undefined);
    if (invalidations.length === 0) return;
    const invalidation = combine(invalidations);
    const stored = tried.some(({ outcome }) => outcome === "stored");
    await this.#invalidator
      .publish(invalidation, {
        wait: attachments.some(({ wait }) => wait),
        streamed: attachments.every(({ options }) => options.stream) && !invalidation.sources?.length,
        written: stored ? "yes" : "unknown",
      })
      .catch((error) => {
        // A write that failed has an error of its own.
        if (stored) this.#failure = error;
      });
  }
}
