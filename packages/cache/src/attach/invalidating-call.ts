import { combine, type Invalidation } from "../coherence/invalidation.ts";
import type { Invalidator } from "../coherence/invalidator.ts";
import { failureOf } from "../dynamo/dynamo.ts";
import { changesNothing, invalidationOf, invalidationOfAll } from "../table/changes.ts";
import { hasKeyValues } from "../table/key-values.ts";
import type { Attempt } from "./attempt.ts";
import { Images, type ImagesParts } from "./images.ts";
import type { Verdict } from "./key-check.ts";
import type { Reply } from "./sdk.ts";
import type { Change, ItemWrite } from "./writes.ts";

export interface InvalidatingParts extends ImagesParts {
  readonly invalidator: Pick<Invalidator, "prepare" | "publish">;
}

type Outcome = "stored" | "refused" | "unknown";

interface Tried extends Change {
  readonly verdict?: Promise<Verdict> | undefined;
  readonly images?: Images | undefined;
  readonly outcome: Outcome;
}

/** `over` says that some attempt of the call was stored. */
async function invalidationFor(tried: Tried, over: boolean): Promise<Invalidation> {
  const { table, address, writes, verdict, images, outcome } = tried;
  const { shape } = table;
  const keyed = writes.filter((write): write is ItemWrite => hasKeyValues(write?.item, shape.keyNames));
  const checked = await verdict;
  // While DynamoDB is down, writes and checks both fail, and the cache is needed most.
  const unconfirmed = checked === "unknown" && outcome === "stored";
  if (unconfirmed) table.keyCheck.tellUnknown(address);
  if (unconfirmed || checked === "wrong" || keyed.length < writes.length || !images) {
    // A request that was refused and names no proper key must not clear a whole table.
    return outcome === "refused" ? {} : invalidationOfAll(shape);
  }
  const ordered = checked === "right" ? shape : { ...shape, partitionNames: shape.keyNames };
  // A refused write invalidates its keys too, since a caller whose condition failed will want the newer item.
  const unchanged = keyed.map(({ item, leftAlone }) => ({ key: item, images: [], leftAlone }));
  try {
    return await invalidationOf(ordered, outcome === "refused" ? unchanged : await images.changesOf(keyed, over));
  } catch {
    // A request whose reply was lost may be malformed in any way.
    return invalidationOfAll(shape);
  }
}

/** One call of a client. However often it tries a write, it invalidates and waits once, after the last attempt. */
export class InvalidatingCall {
  readonly #parts: InvalidatingParts;
  readonly #tried: Tried[] = [];
  #ended = false;
  #failure: unknown;

  constructor(parts: InvalidatingParts) {
    this.#parts = parts;
  }

  /**
   * A stored write is invalidated before any middleware hears of it, since that may go on to read. Each attempt has
   * images of its own: the item that a second one replaced may be the first one's.
   */
  async send(attempt: Attempt, changes: readonly Change[]): Promise<Reply> {
    const cached = changes.map(({ writes }) => writes.filter((write) => !write?.leftAlone));
    if (cached.some((writes) => writes.length > 0)) await this.#parts.invalidator.prepare();
    const images = changes.map((change) => new Images(this.#parts, attempt, change));
    const sending = Images.send(attempt, images);
    const verdicts = changes.map(({ table, address }, i) => {
      const item = cached[i]?.[0]?.item;
      return item && table.keyCheck.verdict(attempt, address, item);
    });
    let outcome: Outcome = "unknown";
    try {
      const reply = await sending;
      const { statusCode } = reply.response;
      if (statusCode >= 400 && statusCode < 500) outcome = "refused";
      if (statusCode >= 300) return reply;
      await attempt.receive(reply);
      outcome = "stored";
      return reply;
    } catch (error) {
      if (!failureOf(error).mayHaveApplied) outcome = "refused";
      throw error;
    } finally {
      this.#tried.push(
        ...changes.map((change, i) => ({ ...change, verdict: verdicts[i], images: images[i], outcome })),
      );
      // Middleware with a deadline of its own can end a call while its attempts go on.
      if (outcome === "stored" || this.#ended) await this.#invalidate();
    }
  }

  /** Middleware that answers a write itself may have sent it some other way, and with any keys. */
  answeredByMiddleware(changes: readonly Change[]): void {
    for (const change of changes) this.#tried.push({ ...change, writes: [undefined], outcome: "stored" });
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
    const stored = tried.some(({ outcome }) => outcome === "stored");
    const invalidation = combine(await Promise.all(tried.map((one) => invalidationFor(one, stored))));
    if (changesNothing(invalidation)) return;
    await this.#parts.invalidator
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
