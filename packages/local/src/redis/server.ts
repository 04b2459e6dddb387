import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { Redis } from "ioredis";
import { killChild, spawnTethered } from "../child.ts";
import { freePort } from "../http.ts";
import { findRedis } from "../requirements.ts";

function findProgram(): string {
  const found = findRedis();
  if (!found) throw new Error("PATH has no valkey-server, and no redis-server 7 or later. Install either.");
  return found;
}

/** A real Redis or Valkey process that keeps nothing on disk. */
export class RedisServer {
  port = 0;
  readonly #program = findProgram();
  #child: ChildProcess | undefined;
  #client: Redis | undefined;

  static async start(): Promise<RedisServer> {
    const server = new RedisServer();
    // Redis cannot pick its own port, and another process may take a free one first.
    for (let attempt = 1; ; attempt++) {
      server.port = await freePort();
      try {
        await server.restart();
        return server;
      } catch (error) {
        if (attempt === 3) throw error;
      }
    }
  }

  /** Runs a command directly: no fault applies to it, and it is not counted. */
  readonly command = async (name: string, ...args: (string | number | Buffer)[]): Promise<unknown> =>
    this.#connection().call(name.toUpperCase(), args);

  /** As `command`, with strings as bytes. Commands sent in one tick reach Redis with nothing between them. */
  async commandBytes(name: string, args: string[]): Promise<unknown> {
    return this.#connection().callBuffer(name, args);
  }

  /** Ends the process. Its data is lost, and the bridge answers 503 until `restart`. */
  async kill(): Promise<void> {
    this.#client?.disconnect();
    if (this.#child) await killChild(this.#child);
  }

  /** Starts an empty Redis on the same port. */
  async restart(): Promise<void> {
    await this.kill();
    const settings = { port: this.port, bind: "127.0.0.1", save: "", dbfilename: `${randomUUID()}.rdb` };
    const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
    const child = spawnTethered(this.#program, args, { stdio: ["ignore", "pipe", "inherit"] });
    this.#child = child;
    await new Promise<void>((resolve, reject) => {
      let log = "";
      child.stdout?.on("data", (chunk) => {
        log = log.slice(-2000) + chunk;
        if (log.includes("Ready to accept connections")) resolve();
      });
      child.once("error", reject).once("close", () => reject(new Error(`Redis did not start:\n${log}`)));
    });
    const options = { lazyConnect: true, enableOfflineQueue: false, retryStrategy: null, disconnectTimeout: 0 };
    // A lost connection is reported by the commands that fail.
    this.#client = new Redis(this.port, "127.0.0.1", options).on("error", () => {});
    await this.#client.connect();
  }

  /** Freezes the process. Commands wait, and run late after `resume`. */
  stop(): void {
    this.#child?.kill("SIGSTOP");
  }

  resume(): void {
    this.#child?.kill("SIGCONT");
  }

  async flush(): Promise<void> {
    await this.command("FLUSHALL");
  }

  /** Makes Redis refuse writes for lack of room, while reads and deletes go on. `fill(false)` makes room again. */
  async fill(full = true): Promise<void> {
    await this.command("CONFIG", "SET", "maxmemory", full ? 1 : 0);
  }

  #connection(): Redis {
    if (this.#client?.status !== "ready") throw new Error("Redis is not running");
    return this.#client;
  }
}
