import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { type Call, Endpoint, type Filter, type Reply } from "../endpoint.ts";
import { Scripts } from "./scripts.ts";
import type { RedisServer } from "./server.ts";

const maxBytes = 10 * 1024 * 1024;

/** These would block or change the one connection that all callers share. Upstash's REST API lacks them too. */
const unsupported =
  /^(MULTI|EXEC|DISCARD|(UN)?WATCH|[PS]?(UN)?SUBSCRIBE|MONITOR|SELECT|HELLO|AUTH|RESET|QUIT|CLIENT|CONFIG|SHUTDOWN|B[LR]POP|BRPOPLPUSH|BLMOVE|B[LZ]MPOP|BZPOPM(IN|AX))$/;

const refuse = (status: number, error: string): Reply => ({ status, body: JSON.stringify({ error }) });
const tooLarge = refuse(400, `ERR max request size exceeded. Limit: ${maxBytes} bytes`);
const unknownScript = refuse(400, "NOSCRIPT No matching script. Please use EVAL.");

const faults = {
  error: refuse(500, "Internal server error"),
  throttle: refuse(429, "ERR too many requests"),
  quota: refuse(400, "ERR max requests limit exceeded. Limit: 500000, Usage: 500000"),
};

/** A request's commands, each a name and its arguments. There is one unless it is a pipeline or a transaction. */
type Commands = string[][];

/** A command as stock Redis takes it, and the way back from its reply. */
interface Translation {
  name: string;
  args: string[];
  finish?: (reply: unknown) => unknown;
}

const isCommand = (value: unknown): value is unknown[] => Array.isArray(value) && typeof value[0] === "string";
const isBatch = (request: IncomingMessage): boolean => request.url === "/pipeline" || request.url === "/multi-exec";
const asText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

function encode(reply: unknown, base64: boolean): unknown {
  if (Array.isArray(reply)) return reply.map((element) => encode(element, base64));
  if (!Buffer.isBuffer(reply)) return reply instanceof Error ? reply.message : (reply ?? null);
  return reply.toString(base64 && !(reply.length === 2 && reply.toString() === "OK") ? "base64" : "utf8");
}

function describe({ message }: Error): string {
  return message.includes("OOM command not allowed") ? "ERR DB capacity quota exceeded" : message;
}

/** Upstash's REST API in front of a real Redis. */
export class RedisBridge extends Endpoint<Commands, keyof typeof faults> {
  readonly #redis: RedisServer;
  readonly #scripts = new Scripts();
  readonly #secret = randomUUID();

  private constructor(redis: RedisServer) {
    super();
    this.#redis = redis;
  }

  static async start(redis: RedisServer): Promise<RedisBridge> {
    const bridge = new RedisBridge(redis);
    await bridge.listen(maxBytes, "application/json");
    return bridge;
  }

  tokenFor(caller: string): string {
    return `${this.#secret}.${caller}`;
  }

  /** Commands as Upstash bills them: a script is one, plus one for each call that it makes. PING is free. */
  billedCommands(filter: string | Filter = {}): number {
    return this.total("billed", filter);
  }

  /** The text of the script that a command runs, whether it holds the text or its hash. */
  scriptOf([name = "", script = ""]: readonly string[]): string | undefined {
    if (!name.startsWith("EVAL")) return undefined;
    return name.includes("SHA") ? this.#scripts.sourceOf(script) : script;
  }

  protected parse(request: IncomingMessage, text: string | undefined): Call<Commands> | Reply {
    const prefix = `Bearer ${this.tokenFor("")}`;
    const { authorization = "" } = request.headers;
    if (!authorization.startsWith(prefix)) return refuse(401, "WRONGPASS invalid or missing auth token");
    if (request.method !== "POST" || !(request.url === "/" || isBatch(request))) {
      return refuse(405, "ERR POST a JSON array to /, /pipeline or /multi-exec");
    }
    if (text === undefined) return tooLarge;
    let commands: unknown;
    try {
      commands = isBatch(request) ? JSON.parse(text) : [JSON.parse(text)];
    } catch {
      return refuse(400, "ERR the body is not JSON");
    }
    if (!Array.isArray(commands) || commands.length === 0 || !commands.every(isCommand)) {
      return refuse(400, "ERR a command is a JSON array that starts with its name");
    }
    const body = commands.map(([name, ...args]) => [asText(name).toUpperCase(), ...args.map(asText)]);
    const refused = body.find(([name = ""]) => unsupported.test(name));
    if (refused) return refuse(400, `ERR ${refused[0]} is not available over REST`);
    const operation = (body.length === 1 ? body[0]?.[0] : request.url?.slice(1).toUpperCase()) ?? "";
    // Before any fault, gate or count, so that a test does not depend on whether an earlier one ran the same script.
    if (operation === "EVALSHA" && !isBatch(request) && this.scriptOf(body[0] ?? []) === undefined)
      return unknownScript;
    return { operation, body, caller: authorization.slice(prefix.length), tables: [] };
  }

  protected async run(
    call: Call<Commands>,
    fault: keyof typeof faults | undefined,
    request: IncomingMessage,
  ): Promise<Reply> {
    if (fault) return faults[fault];
    const commands = call.body.map((command) => this.#translate(command, call));
    let replies: unknown;
    try {
      replies = await (request.url === "/multi-exec"
        ? this.#transact(commands)
        : Promise.all(commands.map((command) => this.#send(command))));
    } catch {
      return refuse(503, "ERR the database is unavailable");
    }
    if (replies instanceof Error) return refuse(400, describe(replies));
    this.count("billed", call, commands.filter(({ name }) => name !== "PING").length);

    const base64 = request.headers["upstash-encoding"] === "base64";
    const results = (replies as unknown[]).map((raw, index) => {
      const finish = commands[index]?.finish;
      const reply = finish && !(raw instanceof Error) ? finish(raw) : raw;
      return reply instanceof Error ? { error: describe(reply) } : { result: encode(reply, base64) };
    });
    const body = JSON.stringify(isBatch(request) ? results : results[0]);
    if (Buffer.byteLength(body) > maxBytes) return tooLarge;
    return { status: !isBatch(request) && results[0]?.error ? 400 : 200, body };
  }

  /** Resolves with Redis's error as a value, and rejects only when Redis is gone. */
  #send({ name, args }: Translation): Promise<unknown> {
    return this.#redis.commandBytes(name, args).catch((error: Error) => {
      if (error.name === "ReplyError") return error;
      throw error;
    });
  }

  async #transact(commands: Translation[]): Promise<unknown> {
    const all = [{ name: "MULTI", args: [] }, ...commands, { name: "EXEC", args: [] }];
    const replies = await Promise.all(all.map((command) => this.#send(command)));
    return replies.find((reply) => reply instanceof Error) ?? replies.at(-1);
  }

  #translate([name = "", ...args]: string[], call: Call<Commands>): Translation {
    const [first = "", ...rest] = args;
    if (/^EVAL(SHA)?(_RO)?$/.test(name)) {
      const script = name.includes("SHA") ? this.#scripts.rewrittenSha(first) : this.#scripts.add(first).rewritten;
      const finish = (wrapped: unknown) => {
        const [innerCalls, reply] = wrapped as [number, unknown];
        this.count("billed", call, innerCalls);
        return reply;
      };
      return { name, args: [script, ...rest], finish };
    }
    if (name === "SCRIPT" && first.toUpperCase() === "LOAD" && rest[0] !== undefined) {
      const script = this.#scripts.add(rest[0]);
      return { name, args: [first, script.rewritten], finish: () => Buffer.from(script.sha) };
    }
    if (name === "SCRIPT" && first.toUpperCase() === "EXISTS") {
      return { name, args: [first, ...rest.map((sha) => this.#scripts.rewrittenSha(sha))] };
    }
    return { name, args };
  }
}
