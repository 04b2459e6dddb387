import { AsyncLocalStorage } from "node:async_hooks";
import type { RedisServer } from "../../packages/local/src/redis/server.ts";
import { ownRoute } from "./attached.ts";
import type { Container } from "./container.ts";
import { MemoryTable, type OnChange } from "./dynamo.ts";
import { type Change, type Duty, History, stampOf } from "./history.ts";
import { Link } from "./network.ts";
import { CALM, type Scenario } from "./scenario.ts";
import { VirtualRedis } from "./virtual-redis.ts";
import type { World } from "./world.ts";

/** One call by an application, as the services see it. */
export interface Errand {
  /** What it has done to the table, even after it returned. */
  readonly changes: Change[];
  /** What the messages that it queues stand for. */
  readonly duties?: readonly Duty[];
}

export interface Message {
  readonly id: string;
  readonly body: string;
  readonly duties: readonly Duty[];
  visibleAt: number;
  receives: number;
}

export class OriginError extends Error {}

const OUTCOMES = /^(refresh|offer|claimed|busy|filtered|failed|unstorable|stored|refused|right|wrong|lagging|lost)\b/;
const REDIS_SERVERS = 3;

/** The services, and each container's ports to them. */
export class Cloud {
  readonly world: World;
  readonly scenario: Scenario;
  readonly history: History;
  readonly servers: readonly VirtualRedis[];
  /** The first of them. */
  readonly redis: VirtualRedis;
  readonly table: MemoryTable;
  readonly control: MemoryTable;
  readonly errand = new AsyncLocalStorage<Errand>();
  /** The table's stream. */
  readonly changes: Change[] = [];
  readonly messages = new Set<Message>();
  readonly downUntil = { redis: 0, redisForWriters: 0, origin: 0, queue: 0, stream: 0 };
  readonly serverDownUntil = Array<number>(REDIS_SERVERS).fill(0);
  /** The servers that `redisForWriters` is about. */
  cutFromWriters = [0, 1, 2];
  /** The end of a pause in the traffic. */
  quietUntil = 0;
  healed = false;
  readonly #links: Record<"redis" | "table" | "queue" | "origin", Link>;

  constructor(world: World, scenario: Scenario, server: RedisServer) {
    this.world = world;
    this.scenario = scenario;
    this.history = new History(world);
    this.servers = Array.from({ length: REDIS_SERVERS }, (_, database) => new VirtualRedis(server, world, database));
    [this.redis] = this.servers;
    this.table = new MemoryTable(world, "items");
    // The items that a run begins with are in the index already. No cache has heard of them.
    this.table.indexed = () => this.#itemsAsOf(Math.max(0, world.now - world.chance.upTo(scenario.indexLagMs)));
    this.control = new MemoryTable(world, "control");
    this.#links = {
      redis: new Link(world, "redis", scenario.redisWeather),
      // The library turns off the SDK's retries, so no call to a table is repeated behind its back.
      table: new Link(world, "dynamo", { ...scenario.tableWeather, repeat: 0 }),
      queue: new Link(world, "queue", scenario.tableWeather),
      origin: new Link(world, "origin", { ...scenario.tableWeather, loss: 0, repeat: 0 }),
    };
  }

  async heal(): Promise<void> {
    this.healed = true;
    for (const link of Object.values(this.#links)) link.weather = CALM;
    for (const service of Object.keys(this.downUntil)) this.downUntil[service] = 0;
    this.table.throttledUntil = this.control.throttledUntil = 0;
    await this.world.instantly(() => this.redis.fill(false));
  }

  /** Notes the table's changes as the work of `errand`. */
  recorder(errand: Errand | undefined): OnChange {
    return (id, before, after) => {
      const change = this.history.change(id, before, after);
      this.world.trace?.(`table: ${id} goes from ${stampOf(before)} to ${stampOf(after)}`);
      this.changes.push(change);
      errand?.changes.push(change);
    };
  }

  enqueue(body: string, delayMs: number, duties: readonly Duty[] = []): void {
    const id = String(this.history.newStamp());
    this.messages.add({ id, body, duties, visibleAt: this.world.now + delayMs, receives: 0 });
  }

  /** A loader's call to an origin of its own. The answer is taken at once, and may be long on its way. */
  async askOrigin<T>(from: Container, read: () => T): Promise<T> {
    const { world, scenario } = this;
    const answer = await this.#links.origin.call(from, () => {
      const fails =
        world.now < this.downUntil.origin || (!this.healed && world.chance.happens(scenario.originFailures));
      if (fails) throw new OriginError("the origin failed");
      return read();
    });
    await new Promise<void>((resolve) => from.runtime.after(world.chance.upTo(scenario.originMs), resolve));
    return answer;
  }

  redisPort(from: Container, server = 0) {
    const { world } = this;
    const onlyWrites = /^(writer|stream)/.test(from.name);
    const observe = this.#observer();
    const run = async (script: string, keys: readonly string[], args: readonly string[]) => {
      world.count("redis calls");
      try {
        const reply = await this.servers[server].eval(script, keys, args);
        world.trace?.(
          `redis${server}: ${from.name} ${`${keys.slice(1)} ${args}`.slice(0, 500)} -> ${`${reply}`.slice(0, 400)}`,
        );
        return reply;
      } catch (error) {
        if (/OOM/.test(`${error}`)) world.count("redis: refused as full");
        else world.fail(`a script failed: ${error}`);
        throw error;
      }
    };
    return {
      address: `redis${server}`,
      eval: (script: string, keys: readonly string[], args: readonly string[]) => {
        const { redis, redisForWriters } = this.downUntil;
        const asWriter = onlyWrites && this.cutFromWriters.includes(server) ? redisForWriters : 0;
        if (this.healed || world.now >= Math.max(from.cutOffUntil, this.serverDownUntil[server], redis, asWriter)) {
          return this.#links.redis.call(from, () => run(script, keys, args)).then(observe);
        }
        const hangs = world.chance.happens(0.5);
        return new Promise<never>((_, reject) => hangs || from.runtime.after(1, () => reject(new Error("refused"))));
      },
      // This Redis keeps no script under the hash of its text.
      evalSha: () => Promise.reject(new Error("NOSCRIPT")),
      close() {},
    };
  }

  dynamoPort(from: Container) {
    return {
      send: (operation: string, input) => {
        const isControl = input.TableName === "control";
        if (isControl && from.lacksControl) return Promise.reject(new Error("socket hang up"));
        const onChange = isControl ? () => {} : this.recorder(this.errand.getStore());
        const table = isControl ? this.control : this.table;
        return this.#links.table
          .call(from, () => table.serve(operation, input, onChange))
          .then((output) => {
            if (isControl) this.#observeControl(from, input, output.Item ?? output.Attributes);
            return output;
          });
      },
      preview: ownRoute,
      close() {},
    };
  }

  queuePort(from: Container) {
    const call = (serve: () => void) =>
      this.#links.queue.call(from, () => {
        if (this.world.now < this.downUntil.queue) throw new Error("the queue is down");
        serve();
      });
    return {
      send: ({ MessageBody, DelaySeconds }) => {
        const duties = this.errand.getStore()?.duties;
        return call(() => this.enqueue(MessageBody, 1000 * DelaySeconds, duties));
      },
      postpone: ({ ReceiptHandle, VisibilityTimeout }) =>
        call(() => {
          const message = [...this.messages].find(({ id }) => id === ReceiptHandle);
          if (message) message.visibleAt = this.world.now + 1000 * VisibilityTimeout;
        }),
      close() {},
    };
  }

  #itemsAsOf(time: number) {
    const items = new Map(this.table.items);
    for (const { id, before } of this.changes.filter(({ at }) => at > time).reverse()) items.set(id, before);
    return [...items.values()].filter((item) => item !== undefined);
  }

  #observeControl(from: Container, input, item = {}): void {
    const { world } = this;
    world.trace?.(
      `control: ${from.name} ${input.UpdateExpression ? "left" : "read"} ${JSON.stringify(item).replace(/"|\{"\w+":|\}/g, "")}`,
    );
    for (const name of Object.keys(item)) {
      const [state] = /^(lapsed|lapses|keys|sources|tidied|takingOver)/.exec(name) ?? [];
      if (state && input.UpdateExpression) world.count(`control item: ${state}`);
    }
  }

  /** Counts the protocol's rare turns, as one container's replies show them. No verdict depends on this. */
  #observer() {
    const { world } = this;
    let newest = { epoch: "", proofCount: 0 };
    return (reply: unknown) => {
      const [, result] = reply ?? [];
      if (!Array.isArray(result) || !Array.isArray(result[0])) return reply;
      const [results, , , hotSet, cursor, log] = result;
      if (hotSet.length > 2) world.count("reply: hot entries");
      for (const word of new Set(results.map((one) => OUTCOMES.exec(one)?.[0])))
        if (word) world.count(`reply: ${word}`);
      if (!cursor) return reply;
      const [epoch, , , proofCount] = cursor.split(" ");
      if (epoch !== newest.epoch && newest.epoch) world.count("reply: new epoch");
      if (epoch === newest.epoch && log === "gap") world.count("reply: gap in the log");
      if (epoch === newest.epoch && Number(proofCount) < newest.proofCount) world.count("reply: late");
      else newest = { epoch, proofCount: Number(proofCount) };
      if (log.length > 64 * 24) world.count("reply: older pages of the log");
      return reply;
    };
  }
}
