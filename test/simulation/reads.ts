import { BatchGetItemCommand, GetItemCommand } from "@aws-sdk/client-dynamodb";
import type { App } from "./app.ts";
import { indexPage } from "./attached.ts";
import { type Cloud, OriginError } from "./cloud.ts";
import { stampOf } from "./history.ts";
import { mustServeEveryRequest, type Read } from "./scenario.ts";

export const CATEGORIES = ["x", "y", "z"];

/** Enough absent keys that a container fetches its own copy of the filter. */
const FLOOD = Array.from({ length: 101 }, (_, i) => `absent${i}`);

const DRIFTS_PER_ROUND = 28;

const EXPECTED_CODES = ["UNAVAILABLE", "OVERLOADED", "INVALIDATION_FAILED", "CONTENDED"];

/** A request may fail only for a reason that the run gave it. */
export function judgeFailure({ world, scenario }: Cloud, error): void {
  const fromSdk = error?.$metadata !== undefined || error?.message === "socket hang up";
  const expected = error instanceof OriginError || fromSdk || EXPECTED_CODES.includes(error?.code);
  if (!expected || mustServeEveryRequest(scenario)) world.fail(`failed request: ${error?.stack}`);
  world.count(`failure: ${error?.code ?? "the origin's own"}`);
}

/** Which keys the traffic is about: a few hot ones, and those around the next to be created. */
export class Keys {
  created = 0;
  readonly #cloud: Cloud;

  constructor(cloud: Cloud) {
    this.#cloud = cloud;
  }

  hot(): string {
    const { world, scenario } = this.#cloud;
    const drifts = scenario.driftMs && Math.floor(world.now / scenario.driftMs) % DRIFTS_PER_ROUND;
    return `k${drifts * scenario.keys + world.chance.below(scenario.keys)}`;
  }

  any(): string {
    const { world, scenario } = this.#cloud;
    if (!scenario.writes.includes("create") || world.chance.happens(0.5)) return this.hot();
    return `new${Math.max(0, this.created - world.chance.below(world.chance.pick([2, 2, 8])))}`;
  }
}

/** Reads `ids` of one table or loader, and has each answer judged. */
export async function checkedRead(cloud: Cloud, app: App, source: string, ids: readonly string[]): Promise<void> {
  const { world, history, scenario } = cloud;
  const startedAt = world.now;
  const versions = ids.map((id) => history.of(source, id));
  const floors = versions.map(({ floor }) => floor);
  const keys = source === "items" ? ids.map((id) => ({ id })) : ids;
  const view = app[source];
  // `get` has a fast path of its own, but does not say whether its answer is marked stale.
  const plain = keys.length === 1 && !scenario.staleIfError && world.chance.happens(0.2);
  const readings = plain
    ? [{ value: await view.get(keys[0]), tier: "get" }]
    : keys.length === 1
      ? [await view.read(keys[0])]
      : await view.readMany(keys);
  for (const [i, reading] of readings.entries()) {
    const stamp = reading.value?.stamp;
    world.trace?.(
      `${app.container.name}: ${versions[i].name} = ${stamp} (${reading.tier}, since ${startedAt.toFixed(1)})`,
    );
    if (reading.tier === "filter" && world.now === startedAt) world.count("answer: own copy of the filter");
    history.count(reading);
    history.judge(app.container.name, versions[i], floors[i], stamp, reading);
  }
}

/** Reads a value that lists what it was built from, and has each of those parts judged. */
export async function checkedParts(cloud: Cloud, { container }: App, read: () => Promise<object>): Promise<void> {
  const { world, history, scenario, changes } = cloud;
  const floors = history.floors();
  const startedAt = world.now;
  const reading = await read();
  const { parts } = reading.value;
  world.trace?.(`${container.name}: ${JSON.stringify(parts)} (${reading.tier}, since ${startedAt.toFixed(1)})`);
  history.count(reading);
  // A page of the global index may be as old as the index itself could be, and no older.
  const judgePage = (category: string, stamps: Record<string, number>) => {
    const indexed = changes.filter(({ at }) => at <= startedAt - scenario.indexLagMs);
    for (const id of Array.from({ length: scenario.keys }, (_, i) => `k${i}`)) {
      const versions = history.of("items", id);
      const floor = Math.min(floors.get(versions) ?? 0, indexed.filter((change) => change.id === id).length);
      if (id in stamps) history.judge(container.name, versions, floor, stamps[id], reading);
      else if (!reading.stale) history.judgeAbsenceFromPage(container.name, versions, floor, category);
    }
  };
  for (const [source, id, found] of parts) {
    const versions = history.of(source, id);
    if (source === "index") judgePage(id, found);
    else history.judge(container.name, versions, floors.get(versions) ?? 0, found, reading);
  }
}

export function checkedIndexPage(cloud: Cloud, app: App, category: string): Promise<void> {
  return checkedParts(cloud, app, async () => ({
    value: { parts: [["index", category, await indexPage(app.db, category)]] },
    tier: "an index page",
  }));
}

/** Reads keys often enough in a row that the container asks to have them watched. */
export async function watch(view, keys: readonly unknown[]): Promise<void> {
  for (let reads = 0; reads < 20; reads++) {
    if ((await view.readMany(keys)).every(({ roundTrip }) => !roundTrip)) return;
  }
}

async function throughSdk({ db }: App, ids: readonly string[]) {
  const Keys = ids.map((id) => ({ id: { S: id } }));
  const items =
    ids.length === 1
      ? [(await db.send(new GetItemCommand({ TableName: "items", Key: Keys[0] }))).Item]
      : await db
          .send(new BatchGetItemCommand({ RequestItems: { items: { Keys } } }))
          .then(({ Responses, UnprocessedKeys }) => {
            if (UnprocessedKeys.items?.Keys.length) throw new OriginError("some keys were left unprocessed");
            return Responses.items;
          });
  const parts = ids.map((id) => ["items", id, stampOf(items.find((item) => item?.id.S === id))]);
  return { value: { parts }, tier: "an attached client" };
}

/** One request, which reads a few times in a row as a page would. */
export async function readRequest(cloud: Cloud, keys: Keys, app: App): Promise<void> {
  const { world, scenario } = cloud;
  const { chance } = world;
  const read = (source: string, ...ids: string[]) => checkedRead(cloud, app, source, ids);
  const get = () => read("items", keys.any());
  const parts = (reading: () => Promise<object>) => checkedParts(cloud, app, reading);
  const basket = () => `${keys.hot()}+${chance.pick(["k1", `new${keys.created}`])}`;
  const ingredient = () => {
    const kind = chance.pick(scenario.ingredients);
    const ids = { items: [keys.any()], reports: ["all", keys.hot()], index: CATEGORIES, lists: CATEGORIES };
    return `${kind}:${chance.pick(ids[kind] ?? [keys.hot()])}`;
  };
  const mix = () => (chance.happens(0.5) ? ingredient() : `${ingredient()}+${ingredient()}`);
  // A request comes back to one mix, which is then watched.
  let favourite: string | undefined;
  const ways: Record<Read, () => Promise<void>> = {
    get,
    getMany: () => read("items", keys.any(), keys.any(), keys.any()),
    flood: () => (scenario.filter && chance.happens(0.01) ? read("items", ...FLOOD) : get()),
    rate: () => (chance.happens(0.7) ? read("rates", keys.hot()) : read("rates", keys.hot(), keys.hot())),
    quote: () => read("quotes", keys.hot()),
    page: () => read("pages", keys.any()),
    basket: () => parts(() => app.baskets.read(basket())),
    // `getOrSet` does not say whether its answer is marked stale.
    total: () =>
      scenario.staleIfError ? get() : parts(async () => ({ value: await app.total(basket()), tier: "getOrSet" })),
    mix: () => {
      favourite ??= mix();
      return parts(() =>
        chance.happens(0.8) ? app.mixes.read(favourite) : app.menus.read(`${ingredient()} ${favourite}`),
      );
    },
    attachedGet: () => (app.db ? parts(() => throughSdk(app, [keys.any()])) : get()),
    attachedBatch: () => (app.db ? parts(() => throughSdk(app, [...new Set([keys.any(), keys.any()])])) : get()),
    indexPage: () => (app.db ? checkedIndexPage(cloud, app, chance.pick(CATEGORIES)) : get()),
    report: () => (app.db ? parts(() => app.reports.read(chance.pick(["all", keys.hot()]))) : get()),
    list: () => (scenario.invalidates ? read("lists", chance.pick(CATEGORIES)) : get()),
    async warm() {
      if (!chance.happens(0.03)) return get();
      await app.items.warm([{ id: keys.any() }, { id: keys.any() }], { perSecond: 10 });
      world.count("warmed");
    },
  };
  try {
    for (let left = chance.pick([1, 3, 20]); left > 0; left--) await ways[chance.pick(scenario.reads)]();
  } catch (error) {
    judgeFailure(cloud, error);
  }
}
