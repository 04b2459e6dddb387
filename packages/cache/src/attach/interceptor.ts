import { DeadlineError } from "../clock.ts";
import { ownCommands } from "../dynamo/ports.ts";
import { currentLoad, partOf } from "../read/load-scope.ts";
import type { Settings } from "../settings.ts";
import { Attempt, operationOf } from "./attempt.ts";
import { ClientTables } from "./client-tables.ts";
import { type Call, divert } from "./hooks.ts";
import { InvalidatingCall, type InvalidatingParts } from "./invalidating-call.ts";
import type { Places } from "./places.ts";
import { type Read, reads } from "./reads.ts";
import type { CallOptions, Client, Fields, Reply } from "./sdk.ts";
import { isIncomplete, mayRead, UncachedReads } from "./uncached-reads.ts";
import { changesIn, tellsOfItems } from "./writes.ts";

export interface InterceptorParts extends InvalidatingParts {
  readonly settings: Pick<Settings, "tableTimeoutMs" | "namespace">;
}

/** Sees each request that leaves one client. It answers the reads that it understands, and invalidates after writes. */
export class Interceptor {
  readonly tables = new ClientTables();
  readonly places: Places;
  readonly uncached: UncachedReads;
  readonly #parts: InterceptorParts;
  readonly #client: Client;

  constructor(parts: InterceptorParts, places: Places, client: Client) {
    this.places = places;
    this.uncached = new UncachedReads(this.tables, parts.settings.namespace);
    this.#parts = parts;
    this.#client = client;
  }

  async run({ command, context, send, run }: Call): Promise<unknown> {
    if (ownCommands.has(context.__smithy_context?.commandInstance as object)) return run(send);
    const call = new InvalidatingCall(this.#parts);
    const scope = currentLoad();
    const readsFor = mayRead(operationOf(context)) ? scope : undefined;
    if (readsFor) readsFor.readsUnderWay++;
    let attempts = 0;
    let sawAllReads = false;
    try {
      const result = await run(({ request }) => {
        attempts++;
        // Middleware that queues requests may send this one from another call's context.
        return partOf(scope, () => this.#intercept(new Attempt(this.#client, context, request, send), call));
      });
      if (attempts === 0) {
        const request = { operation: operationOf(context), input: () => command.input as never };
        call.answeredByMiddleware(changesIn(request, this.tables));
      }
      if (readsFor) sawAllReads = attempts > 0 && !isIncomplete((result as { output?: Fields }).output);
      return result;
    } finally {
      if (readsFor) readsFor.readsUnderWay--;
      // A load may carry on after a read that failed, but its value is then not the one that the data would give.
      if (readsFor && !sawAllReads) readsFor.storable = false;
      await call.end();
    }
  }

  #intercept(attempt: Attempt, call: InvalidatingCall): Promise<Reply> {
    const read = reads.get(attempt.operation);
    if (read) {
      divert(this.#client.config.requestHandler, attempt.request, (options) => this.#read(read, attempt, options));
      return attempt.send();
    }
    const scope = currentLoad();
    // The load's own write could not be told from a later one, so its value cannot follow that item.
    if (scope && tellsOfItems(attempt, this.tables)) scope.storable = false;
    const changes = changesIn(attempt, this.tables);
    return changes.length > 0 ? call.send(attempt, changes) : this.uncached.send(attempt);
  }

  /** Whatever keeps the cache from answering, be it a bad request or its own trouble, the caller's request settles it. */
  async #read(read: Read, attempt: Attempt, options: CallOptions): Promise<Reply> {
    if (options.abortSignal?.aborted) return attempt.send();
    const json = await this.#waitFor(read(attempt, this), attempt, options).catch(() => undefined);
    return json === undefined ? (attempt.setback ?? this.uncached.send(attempt)) : attempt.replyWith(json);
  }

  /** An attempt waits for its own load as a plain client would for a reply, and only briefly for anything else. */
  async #waitFor<T>(answer: Promise<T>, attempt: Attempt, options: CallOptions): Promise<T | undefined> {
    const { clock, settings } = this.#parts;
    const { abortSignal, requestTimeout = this.#client.config.requestHandler.httpHandlerConfigs?.().requestTimeout } =
      options;
    const patienceMs = Math.min(settings.tableTimeoutMs, requestTimeout || Number.POSITIVE_INFINITY);
    let stop = (): void => {};
    const settled = new Promise<T | undefined>((resolve, reject) => {
      stop = () => resolve(undefined);
      answer.then(resolve, reject);
    });
    abortSignal?.addEventListener?.("abort", stop);
    try {
      for (;;) {
        try {
          return await clock.within(patienceMs, settled);
        } catch (error) {
          if (!(error instanceof DeadlineError) || attempt.calls.size === 0) throw error;
        }
        await Promise.race([settled, Promise.allSettled(attempt.calls)]);
      }
    } finally {
      abortSignal?.removeEventListener?.("abort", stop);
    }
  }
}
