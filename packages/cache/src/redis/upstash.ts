import type { Agent, RequestOptions } from "node:http";
import { urlToHttpOptions } from "node:url";
import { Redis, type Requester } from "@upstash/redis";
import { perScript, type RedisPort } from "./port.ts";

// Importing node:http as an ES module evaluates its lazy exports, which loads all of undici: half of a cold start.
const http = process.getBuiltinModule("node:http");

/** An older socket may have been dropped without notice while the container was frozen. */
const IDLE_SOCKET_MS = 50_000;
/** Only frees the socket: the caller's own deadline comes much sooner. */
const ABANDONED_CALL_MS = 10_000;
const RESET_CODES = new Set(["ECONNRESET", "EPIPE"]);

const openingOf = perScript((script) => Buffer.from(`["eval",${JSON.stringify(script)},`));

/** An `eval` as JSON. Its script is most of it, and is escaped only once. */
function encode([, script, ...rest]: unknown[]): Buffer {
  return Buffer.concat([openingOf(script as string), Buffer.from(JSON.stringify(rest).slice(1))]);
}

/** Posts commands over kept-alive `node:http` sockets, for a fraction of the CPU and start-up time of `fetch`. */
class KeepAliveRequester implements Requester {
  readonly agent: Agent;
  readonly #options: RequestOptions;
  readonly #headers: readonly string[];
  #lastUsedAt = 0;

  constructor(url: URL, token: string) {
    const transport = url.protocol === "https:" ? process.getBuiltinModule("node:https") : http;
    this.agent = new transport.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS });
    const { protocol, hostname, port, path } = urlToHttpOptions(url);
    // Node copies these options three times a call, and checks each header that is not in a list.
    this.#options = {
      protocol,
      hostname,
      port,
      path,
      agent: this.agent,
      method: "POST",
      timeout: ABANDONED_CALL_MS,
    };
    this.#headers = ["host", url.host, "authorization", `Bearer ${token}`, "content-type", "application/json"];
  }

  /** The client parses whatever `result` is, so it gets the whole reply: text inside it then stays text. */
  async request<Result>({ body }: { body?: unknown }): Promise<{ result: Result }> {
    if (Date.now() - this.#lastUsedAt > IDLE_SOCKET_MS) this.#dropIdleSockets();
    this.#lastUsedAt = Date.now();
    const command = encode(body as unknown[]);
    const reply = await this.#post(command).catch((error: NodeJS.ErrnoException) => {
      if (!RESET_CODES.has(error.code ?? "")) throw error;
      this.#dropIdleSockets();
      return this.#post(command);
    });
    return { result: reply as Result };
  }

  #dropIdleSockets(): void {
    for (const sockets of Object.values(this.agent.freeSockets)) for (const socket of sockets ?? []) socket.destroy();
  }

  #post(command: Buffer): Promise<string> {
    return new Promise((resolve, reject) => {
      const headers = [...this.#headers, "content-length", String(command.length)];
      const request = http.request({ ...this.#options, headers }, (response) => {
        const status = response.statusCode;
        const chunks: Buffer[] = [];
        response.on("data", (chunk: Buffer) => chunks.push(chunk));
        response.on("error", reject);
        response.on("end", () => {
          if (status === 200 || status === 400) resolve(Buffer.concat(chunks).toString());
          else reject(new Error(status === 401 ? "Upstash refused the token (HTTP 401)" : `HTTP ${status}`));
        });
      });
      request.on("timeout", () => request.destroy(new Error("no reply")));
      request.on("error", reject);
      request.end(command);
    });
  }
}

export function upstash(url: URL, token: string): RedisPort {
  const requester = new KeepAliveRequester(url, token);
  const client = new Redis(requester);
  return {
    // EVAL is the one form that Upstash says runs on the primary. A replica's answer could be stale.
    async eval(script, keys, args) {
      const reply = await client.eval<string[], { result?: unknown; error?: string }>(script, [...keys], [...args]);
      if (reply.result === undefined) throw new Error(reply.error ?? "the reply holds no result");
      return reply.result;
    },
    close: () => requester.agent.destroy(),
  };
}
