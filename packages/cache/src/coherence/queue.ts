import { batches } from "../batches.ts";
import type { Clock } from "../clock.ts";
import type { LazyPort, QueuePort } from "../dynamo/ports.ts";
import type { Settings } from "../settings.ts";
import type { Claim } from "./entry.ts";
import type { Invalidation } from "./invalidation.ts";

export const MESSAGE_FORMAT = 1;

/** A queue takes 262,144 bytes unless it was set to more. The rest is for what a message holds besides its lists. */
const MAX_LIST_BYTES = 250_000;

interface Refresh {
  readonly source: string;
  readonly ids: readonly string[];
  readonly claim: Claim;
}

/** Messages hold keys, tags and fingerprints, never values. */
export interface Message {
  readonly format: number;
  readonly namespace: string;
  readonly invalidate?: Invalidation;
  readonly refresh?: Refresh;
}

/** SQS refuses these two characters, and JSON leaves them as they are. */
function textOf(value: unknown): string {
  return JSON.stringify(value).replaceAll("\uFFFE", "\\ufffe").replaceAll("\uFFFF", "\\uffff");
}

function messageSized<T>(items: readonly T[]): T[][] {
  return batches(items, MAX_LIST_BYTES, (item) => Buffer.byteLength(`${textOf(item)},`));
}

/** The retry queue. Its methods report a failure and return false, since no caller can do more about it. */
export class Queue {
  readonly #url: string;
  readonly #port: LazyPort<QueuePort>;
  readonly #clock: Clock;
  readonly #settings: Settings;

  constructor(url: string, port: LazyPort<QueuePort>, clock: Clock, settings: Settings) {
    this.#url = url;
    this.#port = port;
    this.#clock = clock;
    this.#settings = settings;
  }

  /** Has the invalidation applied again after a delay. */
  sendInvalidation({ keys = [], tags = [], ...rest }: Invalidation): Promise<boolean> {
    const [first = [], ...others] = messageSized([...keys, ...tags]);
    const parts = [first, ...others].map((list) => ({
      invalidate: {
        ...(list === first && rest),
        keys: list.filter((one) => typeof one !== "string"),
        tags: list.filter((one) => typeof one === "string"),
      },
    }));
    return this.#send(parts, this.#settings.secondInvalidationSeconds);
  }

  sendRefresh(refresh: Refresh): Promise<boolean> {
    return this.#send(
      messageSized(refresh.ids).map((ids) => ({ refresh: { ...refresh, ids } })),
      0,
    );
  }

  postpone(receiptHandle: string, seconds: number): Promise<boolean> {
    const input = { QueueUrl: this.#url, ReceiptHandle: receiptHandle, VisibilityTimeout: seconds };
    return this.#try((port, signal) => port.postpone(input, signal));
  }

  async #send(parts: readonly Partial<Message>[], delaySeconds: number): Promise<boolean> {
    for (const part of parts) {
      const message: Message = { format: MESSAGE_FORMAT, namespace: this.#settings.namespace, ...part };
      const input = { QueueUrl: this.#url, MessageBody: textOf(message), DelaySeconds: delaySeconds };
      if (!(await this.#try((port, signal) => port.send(input, signal)))) return false;
    }
    return true;
  }

  async #try(call: (port: QueuePort, signal: AbortSignal) => Promise<unknown>): Promise<boolean> {
    try {
      const port = await this.#port.get();
      const controller = new AbortController();
      await this.#clock.within(this.#settings.tableTimeoutMs, call(port, controller.signal), controller);
      return true;
    } catch (error) {
      this.#settings.emit({ type: "error", during: "a call to the retry queue", error });
      return false;
    }
  }
}
