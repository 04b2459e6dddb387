import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { DeleteItemCommand } from "@aws-sdk/client-dynamodb";
import { Problem } from "../../../functions/src/index.ts";
import type { Stoppable } from "../../../local/src/hosting.ts";
import { startBaseline } from "../traffic/baseline.ts";
import { keepDoing } from "../traffic/load.ts";
import { type Stack, watchBackstage } from "./backstage.ts";
import { addToCart, flood, rename, type Setup, sale, stampede } from "./experiments.ts";
import { figuresOf, Meter } from "./meter.ts";
import { consoleProducts, type Deployment, Shop } from "./shop.ts";
import { TimedSwitch } from "./timed-switch.ts";
import {
  type Backstage,
  type Command,
  type Experiment,
  type Mode,
  type Outcome,
  type Second,
  stepIsRunningStatus,
  type View,
} from "./view.ts";

const TRAFFIC_SECONDS = 120;
const OUTAGE_SECONDS = 20;
const HISTORY_SECONDS = 60;
const TROUBLE_SHOWN_MS = 10_000;

/** All that exists only while the page is open. Closing it leaves the stack as it was found. */
export class Session {
  readonly #stack: Stack;
  readonly #closed = new AbortController();
  readonly #id = randomUUID();
  /** Those whose products have been made. */
  readonly #shops = new Map<Mode, Shop>();
  readonly #running = new Set<Promise<unknown>>();
  readonly #checked: View["checked"] = { unstale: { reads: 0, stale: 0 }, "cache-aside": { reads: 0, stale: 0 } };
  readonly #traffic = new TimedSwitch(TRAFFIC_SECONDS, (off) => this.#track(this.#shop().browse(off)));
  readonly #outage = new TimedSwitch(OUTAGE_SECONDS, (off) => {
    for (const { bridge } of this.#stack.services.shards) off.addEventListener("abort", bridge.fail("reset"));
  });
  #baseline: (Deployment & Stoppable) | undefined;
  #mode: Mode = "unstale";
  #busy: View["busy"];
  readonly #outcomes: View["outcomes"] = { unstale: {}, "cache-aside": {} };
  /** It spans both caches, so that they can be compared. */
  #history: Second[] = Array(HISTORY_SECONDS).fill({ mode: "unstale", tiers: figuresOf([]) });
  #backstage: Backstage = { streamLagMs: null, streamBacklog: 0, outboxWrites: 0, queued: 0, deadLetters: 0 };
  #trouble = { text: "", until: 0 };

  constructor(stack: Stack) {
    this.#stack = stack;
    setMaxListeners(0, this.#closed.signal);
    const readBackstage = watchBackstage(stack);
    const tick = async () => {
      this.#closeSecond();
      this.#backstage = await readBackstage();
    };
    this.#track(keepDoing(1, this.#closed.signal, () => this.#track(tick())));
  }

  /** Starts what was asked for. The view shows how it goes. */
  perform(command: Command): void {
    if (this.#shops.size === 0 && !this.#busy) this.#occupy("opening", () => this.#switchTo("unstale"));
    if (command.action === "look") return;
    const shop = this.#shop();
    switch (command.action) {
      case "traffic":
        this.#traffic.set(command.on);
        break;
      case "outage":
        this.#outage.set(command.on);
        break;
      case "baseline":
        this.#occupy("baseline", () => this.#switchTo(command.on ? "cache-aside" : "unstale"));
        break;
      case "rename":
        this.#try("rename", (setup) => rename(setup, command.name));
        break;
      case "cart":
        this.#try("cart", addToCart);
        break;
      case "stampede":
        this.#try("stampede", stampede);
        break;
      case "flood":
        this.#try("flood", flood);
        break;
      case "sale":
        if (shop.mode !== "unstale") throw new Problem(400, "Cache-aside has no reservations. Switch back first.");
        this.#try("sale", sale);
        break;
    }
  }

  view(): View {
    for (const [mode, { traffic }] of this.#shops) {
      const { reads, stale, failed, throttled, examples } = traffic.takeReport();
      this.#checked[mode].reads += reads;
      this.#checked[mode].stale += stale;
      if (throttled || traffic.throttled)
        this.#report("The API's rate limit is holding the console back. Raise KEY_RATE_LIMIT.");
      if (failed) this.#report(examples.find((example) => example.includes(" failed: ")) ?? "A request failed.");
    }
    return {
      ...(this.#shops.get(this.#mode)?.meter ?? new Meter([])).view(),
      sessionId: this.#id,
      history: this.#history,
      mode: this.#mode,
      apiUrl: this.#stack.url,
      secondsLeft: { traffic: this.#traffic.secondsLeft, outage: this.#outage.secondsLeft },
      busy: this.#busy,
      outcomes: this.#outcomes,
      checked: this.#checked,
      backstage: this.#backstage,
      trouble: performance.now() < this.#trouble.until ? this.#trouble.text : undefined,
    };
  }

  async close(): Promise<void> {
    this.#closed.abort();
    this.#traffic.set(false);
    this.#outage.set(false);
    await Promise.all(this.#running);
    await this.#baseline?.stop();
    // Straight from the table, where no rate limit applies. The stream tells the cache.
    const { services, productsTable: TableName } = this.#stack;
    for (const id of consoleProducts) {
      await services.dynamo.send(new DeleteItemCommand({ TableName, Key: { id: { S: id } } }));
    }
  }

  /** A second in which the caches were switched shows only the later one. */
  #closeSecond(): void {
    const figures = new Map([...this.#shops].map(([mode, { meter }]) => [mode, meter.takeSecond()]));
    this.#history = [...this.#history.slice(1), { mode: this.#mode, tiers: figures.get(this.#mode) ?? figuresOf([]) }];
  }

  #shop(): Shop {
    const shop = this.#shops.get(this.#mode);
    if (!shop) throw new Problem(503, "The console has no products yet.");
    return shop;
  }

  /** Cache-aside runs beside the API, on products and containers of its own, so the API itself is never switched. */
  async #switchTo(mode: Mode): Promise<void> {
    if (!this.#shops.has(mode)) {
      if (mode === "cache-aside") this.#baseline ??= await startBaseline(this.#stack);
      const deployment = (mode === "cache-aside" && this.#baseline) || this.#stack;
      const { services, productsTable } = this.#stack;
      const readStream = (after: string) => services.table.streams.read(productsTable, after);
      const shop = new Shop(mode, deployment, readStream, this.#closed.signal);
      await shop.open();
      this.#shops.set(mode, shop);
    }
    this.#mode = mode;
    this.#traffic.set(this.#traffic.secondsLeft > 0);
    await this.#shop().readEverywhere(this.#shop().ids.featured);
  }

  #try(experiment: Experiment, run: (setup: Setup) => Promise<Outcome>): void {
    const startedAt = performance.now();
    const redisWasCut = () => this.#outage.wasOnSince(startedAt);
    const setup = { shop: this.#shop(), stack: this.#stack, closed: this.#closed.signal, redisWasCut };
    const outcomes = this.#outcomes[this.#mode];
    this.#occupy(experiment, async () => {
      outcomes[experiment] = undefined;
      outcomes[experiment] = await run(setup).catch(({ message }: Error) => ({ good: false, text: message }));
    });
  }

  #occupy(what: View["busy"], work: () => Promise<void>): void {
    if (this.#busy) throw new Problem(stepIsRunningStatus, "Wait for the step that is running to finish.");
    this.#busy = what;
    void this.#track(work()).then(() => {
      this.#busy = undefined;
    });
  }

  /** Closing waits for it, and the page hears if it fails. */
  #track(work: Promise<unknown>): Promise<unknown> {
    const tracked: Promise<unknown> = work
      .catch(({ message }: Error) => this.#report(message))
      .finally(() => this.#running.delete(tracked));
    this.#running.add(tracked);
    return tracked;
  }

  #report(text: string): void {
    this.#trouble = { text, until: performance.now() + TROUBLE_SHOWN_MS };
  }
}
