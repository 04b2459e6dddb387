import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { type Listener, listen } from "./http.ts";

export interface Call<Body> {
  /** `GetItem`, `SendMessage`, `EVALSHA`. A request with several Redis commands is `PIPELINE` or `MULTI-EXEC`. */
  operation: string;
  body: Body;
  /** The container's name, or the one given to `envFor`. */
  caller: string;
  tables: string[];
}

export interface Filter {
  operation?: string;
  caller?: string;
  table?: string;
}

/** An operation's name, a filter or a predicate. */
export type Match<Body> = string | Filter | ((call: Call<Body>) => boolean);

/** `hang` and `reset` stop a call before it runs; `drop-reply` runs it and then resets the connection. */
type NetworkFault = "hang" | "reset" | "drop-reply";

type Verdict<Fault> = Fault | NetworkFault | undefined;
type Interceptor<Body, Fault> = (call: Call<Body>) => Verdict<Fault> | Promise<Verdict<Fault>>;

export interface Gate<Body> {
  reached: Promise<Call<Body>>;
  release(): void;
}

export interface Reply {
  status: number;
  body: string;
  headers?: Record<string, string>;
}

type Counted = Omit<Call<unknown>, "body">;

function matches(call: Counted, { operation, caller, table }: Filter): boolean {
  return (
    (operation === undefined || operation === call.operation) &&
    (caller === undefined || caller === call.caller) &&
    (table === undefined || call.tables.includes(table))
  );
}

function predicate<Body>(match: Match<Body>): (call: Call<Body>) => boolean {
  if (typeof match === "function") return match;
  return (call) => matches(call, typeof match === "string" ? { operation: match } : match);
}

/** A service on loopback whose calls can be counted, slowed, failed and held. `Fault` names its own error replies. */
export abstract class Endpoint<Body, Fault extends string> {
  /** Added to every round trip, before the call runs. */
  latencyMs = 0;
  url = "";
  #listener: Listener | undefined;
  readonly #interceptors = { before: new Set<Interceptor<Body, Fault>>(), after: new Set<Interceptor<Body, Fault>>() };
  readonly #gates = new Set<Gate<Body>>();
  readonly #hung = new Set<ServerResponse>();
  readonly #counts = new Map<string, Counted & { unit: string; amount: number }>();
  readonly #bytesRead = new WeakMap<Socket, number>();

  /** Reads a request, or refuses it. `text` is undefined when it is too large. */
  protected abstract parse(request: IncomingMessage, text: string | undefined): Call<Body> | Reply;
  protected abstract run(call: Call<Body>, fault: Fault | undefined, request: IncomingMessage): Promise<Reply>;

  /** Sees each call before it runs, and may delay it or name a fault. Returns the function that removes it. */
  intercept(interceptor: Interceptor<Body, Fault>): () => void {
    this.#interceptors.before.add(interceptor);
    return () => this.#interceptors.before.delete(interceptor);
  }

  /** Fails the matching calls: all of them, or the next `times`. Returns the function that ends the fault. */
  fail(fault: Fault | NetworkFault, match: Match<Body> = {}, { times = Infinity } = {}): () => void {
    const applies = predicate(match);
    let left = times;
    return this.intercept((call) => (applies(call) && left-- > 0 ? fault : undefined));
  }

  /** Holds the next matching call before it runs, or holds its reply after it ran. */
  hold(match: Match<Body> = {}, when: "before" | "after" = "before"): Gate<Body> {
    const applies = predicate(match);
    const reached = Promise.withResolvers<Call<Body>>();
    const released = Promise.withResolvers<undefined>();
    const interceptors = this.#interceptors[when];
    const stopAtGate = (call: Call<Body>) => {
      if (!applies(call)) return undefined;
      interceptors.delete(stopAtGate);
      reached.resolve(call);
      return released.promise;
    };
    const gate = {
      reached: reached.promise,
      release: () => {
        interceptors.delete(stopAtGate);
        this.#gates.delete(gate);
        released.resolve(undefined);
      },
    };
    interceptors.add(stopAtGate);
    this.#gates.add(gate);
    return gate;
  }

  /** Makes the service unreachable for one container. Returns the function that reconnects it. */
  cutOff(caller: string, how: "hang" | "reset" = "hang"): () => void {
    return this.fail(how, { caller });
  }

  /** Closes idle connections, as happens to a container that stays frozen for long. */
  dropIdleConnections(): void {
    this.#listener?.server.closeIdleConnections();
  }

  /** Ends every fault, gate and delay. Calls that were hanging are reset. */
  heal(): void {
    this.latencyMs = 0;
    this.#interceptors.before.clear();
    for (const gate of this.#gates) gate.release();
    for (const response of this.#hung) response.destroy();
  }

  /** Round trips received, failed ones included. */
  calls(filter: string | Filter = {}): number {
    return this.total("calls", filter);
  }

  /** The bytes of those calls and of their replies, HTTP headers included. */
  bytes(filter: string | Filter = {}): { received: number; sent: number } {
    return { received: this.total("received", filter), sent: this.total("sent", filter) };
  }

  resetCounts(): void {
    this.#counts.clear();
  }

  async close(): Promise<void> {
    await this.#listener?.close();
    this.heal();
  }

  protected count(unit: string, { operation, caller, tables }: Counted, amount: number): void {
    const key = `${unit} ${operation} ${caller} ${tables}`;
    const row = this.#counts.get(key);
    if (row) row.amount += amount;
    else this.#counts.set(key, { unit, operation, caller, tables, amount });
  }

  protected total(unit: string, filter: string | Filter): number {
    const wanted = typeof filter === "string" ? { operation: filter } : filter;
    let sum = 0;
    for (const row of this.#counts.values()) if (row.unit === unit && matches(row, wanted)) sum += row.amount;
    return sum;
  }

  protected async listen(maxBytes: number, contentType: string): Promise<void> {
    this.#listener = await listen({ maxBytes }, async (request, body, response) => {
      const { socket } = request;
      const received = socket.bytesRead - (this.#bytesRead.get(socket) ?? 0);
      this.#bytesRead.set(socket, socket.bytesRead);
      const parsed = this.parse(request, body?.toString());
      if (!("status" in parsed)) this.count("received", parsed, received);
      const reply = "status" in parsed ? parsed : await this.#answer(parsed, request);
      if (reply === "hang") {
        this.#hung.add(response);
        response.once("close", () => this.#hung.delete(response));
      } else if (reply === "reset") {
        if (!request.socket.destroyed) request.socket.resetAndDestroy();
      } else {
        const length = Buffer.byteLength(reply.body);
        const writtenBefore = socket.bytesWritten;
        // No client needs these, and they would be counted.
        for (const header of ["date", "connection"]) response.removeHeader(header);
        response.writeHead(reply.status, { "content-type": contentType, "content-length": length, ...reply.headers });
        response.end(reply.body);
        if (!("status" in parsed) && !socket.destroyed) this.count("sent", parsed, socket.bytesWritten - writtenBefore);
      }
    });
    this.url = this.#listener.url;
  }

  async #answer(call: Call<Body>, request: IncomingMessage): Promise<Reply | "hang" | "reset"> {
    this.count("calls", call, 1);
    if (this.latencyMs > 0) await sleep(this.latencyMs);
    const fault = await this.#consult("before", call);
    if (fault === "hang") return "hang";
    if (fault === "reset") return "reset";
    const reply = await this.run(call, fault === "drop-reply" ? undefined : fault, request);
    await this.#consult("after", call);
    return fault === "drop-reply" ? "reset" : reply;
  }

  async #consult(when: "before" | "after", call: Call<Body>): Promise<Verdict<Fault>> {
    for (const interceptor of this.#interceptors[when]) {
      const fault = await interceptor(call);
      if (fault) return fault;
    }
    return undefined;
  }
}
