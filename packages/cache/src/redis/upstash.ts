import { hash } from "node:crypto";
import type { Agent, ClientRequest, RequestOptions } from "node:http";
import { urlToHttpOptions } from "node:url";
import { Redis, type Requester } from "@upstash/redis";
import type { Deadline } from "./deadline.ts";
import { isUnknownScript, perScript, type RedisPort } from "./port.ts";

// Importing node:http as an ES module evaluates its lazy exports, which loads all of undici: half of a cold start.
const http = process.getBuiltinModule("node:http");

/** An older socket may have been dropped without notice while the container was frozen. */
const IDLE_SOCKET_MS = 50_000;
const RESET_CODES = new Set(["ECONNRESET", "EPIPE"]);

const shaOf = perScript((script) => hash("sha1", script));

/** Posts commands over kept-alive `node:http` sockets, for a fraction of the CPU and start-up time of `fetch`. */
class KeepAliveRequester implements Requester {
  /** For the command that comes next. The client hands it over in the same tick, and has no way to pass this along. */
  nextDeadline: Deadline | undefined;
  readonly #agent: Agent;
  readonly #options: RequestOptions;
  readonly #openEvent: "secureConnect" | "connect";
  readonly #underWay = new Set<ClientRequest>();
  #lastUsedAt = 0;

  constructor(url: URL, token: string) {
    const secure = url.protocol === "https:";
    const transport = secure ? process.getBuiltinModule("node:https") : http;
    this.#agent = new transport.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS });
    this.#openEvent = secure ? "secureConnect" : "connect";
    const { protocol, hostname, port, path } = urlToHttpOptions(url);
    // Upstash bills traffic, and reads the body as JSON whatever its content type.
    const headers = { authorization: `Bearer ${token}` };
    this.#options = { protocol, hostname, port, path, agent: this.#agent, method: "POST", headers };
  }

  /** The client parses whatever `result` is, so it gets the whole reply: text inside it then stays text. */
  async request<Result>({ body }: { body?: unknown }): Promise<{ result: Result }> {
    const deadline = this.nextDeadline;
    if (Date.now() - this.#lastUsedAt > IDLE_SOCKET_MS) this.#dropIdleSockets();
    this.#lastUsedAt = Date.now();
    const command = JSON.stringify(body);
    const reply = await this.#post(command, deadline).catch((error: NodeJS.ErrnoException) => {
      if (!RESET_CODES.has(error.code ?? "")) throw error;
      this.#dropIdleSockets();
      return this.#post(command, deadline);
    });
    return { result: reply as Result };
  }

  close(): void {
    // Without an error of their own, these would look like reset sockets and be sent again.
    for (const request of this.#underWay) request.destroy(new Error("the cache was closed"));
    this.#agent.destroy();
  }

  #dropIdleSockets(): void {
    for (const sockets of Object.values(this.#agent.freeSockets)) for (const socket of sockets ?? []) socket.destroy();
  }

  #post(command: string, deadline: Deadline | undefined): Promise<string> {
    return new Promise((resolve, reject) => {
      const request = http.request(this.#options, (response) => {
        const status = response.statusCode;
        const chunks: Buffer[] = [];
        response.on("data", (chunk: Buffer) => chunks.push(chunk));
        response.on("error", reject);
        response.on("end", () => {
          if (status === 200 || status === 400) resolve(Buffer.concat(chunks).toString());
          else reject(new Error(status === 401 ? "Upstash refused the token (HTTP 401)" : `HTTP ${status}`));
        });
      });
      this.#underWay.add(request);
      request.on("close", () => this.#underWay.delete(request));
      request.on("error", reject);
      if (deadline) this.#keepTo(deadline, request);
      // HTTP/1.1 keeps a connection open without being asked.
      request.removeHeader("connection");
      request.end(command);
    });
  }

  #keepTo(deadline: Deadline, request: ClientRequest): void {
    deadline.abandon = () => request.destroy(new Error("no reply"));
    if (request.reusedSocket) return;
    deadline.connecting();
    request.once("socket", (socket) => socket.once(this.#openEvent, () => deadline.connected()));
  }
}

export function upstash(url: URL, token: string): RedisPort {
  const requester = new KeepAliveRequester(url, token);
  const client = new Redis(requester);

  // Both commands run on the primary. Their read-only forms let a replica answer, which could be stale.
  const sender =
    (command: "eval" | "evalsha"): RedisPort["eval"] =>
    async (script, keys, args, deadline) => {
      requester.nextDeadline = deadline;
      const reply = await client[command]<string[], { result?: unknown; error?: string }>(script, [...keys], [...args]);
      if (reply.result === undefined) throw new Error(reply.error ?? "the reply holds no result");
      return reply.result;
    };
  const [sendText, evalSha] = [sender("eval"), sender("evalsha")];

  return {
    address: `${url.hostname}:${url.port}${url.pathname}`,
    eval: (script, keys, args, deadline) =>
      evalSha(shaOf(script), keys, args, deadline).catch((error: Error) => {
        if (!isUnknownScript(error)) throw error;
        return sendText(script, keys, args, deadline);
      }),
    evalSha,
    close: () => requester.close(),
  };
}
