import { execFile } from "node:child_process";
import { describe, expect, it, vi } from "vitest";
import { Clock } from "../../packages/cache/src/clock.ts";
import { eventually, services, useServices, watch } from "../library/world.ts";
import { briefTrust, controlItem, createOperator, createStage } from "./operator.ts";

useServices();

const a = { id: "a" };
const composite = { fields: { pk: "binary", sk: "number" }, primaryIndex: { hashKey: "pk", rangeKey: "sk" } };

/** Leaves the container and Redis with a value that the table no longer has. */
async function plant({ world, table }) {
  await world.outside.put({ ...a, v: "old-value" });
  const isCached = async () => expect(await table.read(a)).toMatchObject({ tier: "memory", value: { v: "old-value" } });
  await table.get(a);
  await eventually(isCached);
  await world.outside.put({ ...a, v: "new-value" });
  await eventually(isCached);
}

describe("settings", () => {
  it("runs as a program on a deployed stage's outputs, and on the environment alone", async () => {
    const stage = await createStage();
    const { UNSTALE_NAMESPACE, UNSTALE_CONTROL_TABLE, UPSTASH_REDIS_REST_URL, PRODUCTS_TABLE, AWS_REGION, ...secrets } =
      stage.stackEnv;
    stage.save("outputs.json", {
      region: AWS_REGION,
      namespace: UNSTALE_NAMESPACE,
      redisUrl: UPSTASH_REDIS_REST_URL,
      controlTable: UNSTALE_CONTROL_TABLE,
      productsTable: PRODUCTS_TABLE,
    });
    await plant(stage);
    const main = new URL("../../packages/cli/src/main.ts", import.meta.url).pathname;
    const spawn = (args, env) =>
      new Promise((resolve) => {
        execFile(
          process.execPath,
          [main, "inspect", "a", "--json", ...args],
          { env: { ...env, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE }, cwd: stage.folder },
          (error, out) => resolve([error?.code, JSON.parse(out).matches]),
        );
      });

    const runs = await Promise.all([spawn(["--stack", "outputs.json"], secrets), spawn([], stage.stackEnv)]);

    expect(runs).toEqual([
      [1, false],
      [1, false],
    ]);
  });

  it("does not guess between two stacks, and names what is missing", async () => {
    const { save, unstale } = createOperator();
    expect(await unstale("bypass")).toMatchObject({ code: 2, err: expect.stringContaining("UNSTALE_NAMESPACE") });
    save(".sst/outputs.json", { namespace: "n", redisUrl: services.bridge.url });
    expect((await unstale("invalidate --tag t")).err).toContain("Set UPSTASH_REDIS_REST_TOKEN");
    save(".local/stack.json", '{"token": secret');
    expect(await unstale("bypass")).toMatchObject({ code: 2, err: expect.stringContaining("two stacks") });
    expect((await unstale("bypass --stack .local/stack.json")).err).toMatch(/^error: \S+ is neither [^"]*$/);
  });

  it("warns of a namespace that Redis has never seen", async () => {
    const { unstale } = await createStage({ env: { UNSTALE_NAMESPACE: "mistyped" } });
    expect((await unstale("invalidate a")).err).toContain('never seen "mistyped"');
  });

  it("puts no longer term on record than the fleet's, and has no key watched", async () => {
    const { world, table, unstale } = await createStage();
    await watch(table, { id: "puts the lease of 80 ms on record" });
    const watches = async () => services.redis.command("ZRANGE", (await world.redisKeys("watches"))[0], 0, -1);
    const before = await watches();

    for (const line of ["warm a b", "warm a b", "inspect a", "audit", "invalidate a"]) {
      expect((await unstale(line)).code).toBe(0);
    }
    expect(await watches()).toEqual(before);
    await unstale("doctor");

    const terms = Object.keys(await controlItem(world)).filter((name) => name.startsWith("term:"));
    expect(new Set(terms.map((name) => name.replace(/:[0-9a-f]{8}:/, ":lease:")))).toEqual(
      new Set(["term:trust:60000", "term:lease:80"]),
    );
  });

  it("waits by the fleet's lease, though that is set in code", async () => {
    const stage = await createStage({ options: { lease: "600ms" } });
    await plant(stage);
    await watch(stage.table, a);
    await stage.unstale("invalidate a");
    expect((await stage.table.get(a)).v).toBe("new-value");
  });

  it.each([
    ["the control table that the containers lack", { options: { controlTable: false } }, "Unset UNSTALE_CONTROL_TABLE"],
    ["no control table where they have one", { env: { UNSTALE_CONTROL_TABLE: "" } }, '"unstale-control". Set'],
  ])("refuses %s", async (_what, settings, remedy) => {
    const { table, unstale } = await createStage(settings);
    await watch(table, a);
    expect(await unstale("inspect a")).toMatchObject({ code: 2, err: expect.stringContaining(remedy) });
    expect((await table.read(a)).tier).toBe("memory");
  });

  it("does nothing that it cannot check against the control table", async () => {
    const { unstale } = await createStage();
    services.table.cutOff("operator", "reset");
    expect(await unstale("invalidate --tag t")).toMatchObject({ code: 1, err: expect.stringContaining("GetItem") });
  });

  it("leaves the cache of another version alone, but can bypass it", async () => {
    const { world, unstale } = await createStage();
    const [head] = await world.redisKeys("head");
    await services.redis.command("SET", head, "a head of another format");

    expect(await unstale("invalidate a")).toMatchObject({ code: 2, err: expect.stringContaining("another version") });
    vi.spyOn(Clock.prototype, "sleep").mockResolvedValue();
    expect((await unstale("bypass on -y")).code).toBe(0);
    expect(await services.redis.command("GET", head)).toBe("a head of another format");
  });

  it.each([
    ["frobnicate", "unknown command"],
    ["inspect", "missing required argument"],
    ["inspect a --table nothing", 'no table "nothing"'],
    ["invalidate", "Name what to invalidate"],
    ["invalidate --file missing.txt", "Cannot read missing.txt"],
    ["invalidate a --tag --loader rates", "cannot be used with"],
    ["warm a --per-second 0", "whole number above 0"],
    ["audit --recheck-after 5", "a number with a unit"],
    ["bypass maybe", "on, off or status"],
    ["clear", "pass --yes"],
    ["dlq list", "UNSTALE_RETRY_QUEUE_URL"],
  ])("refuses `%s` with exit code 2", async (line, cause) => {
    const { unstale } = await createStage();
    expect(await unstale(`--json ${line}`)).toMatchObject({ code: 2, json: { error: expect.stringContaining(cause) } });
  });
});

describe("inspect", () => {
  it("tells a wrong entry, changes nothing, and prints values only when asked", async () => {
    const stage = await createStage();
    expect((await stage.unstale("inspect a --json")).json).toMatchObject({ cached: "nothing", matches: null });
    expect(await stage.world.redisKeys("entry:*")).toEqual([]);
    await plant(stage);

    const [plain, json, asked] = await Promise.all(
      ["", " --json", " --value"].map((more) => stage.unstale(`inspect a${more}`)),
    );

    expect(json).toMatchObject({ code: 1, json: { cached: "item", inTable: true, matches: false } });
    expect(plain.out + json.out).not.toContain("-value");
    expect(asked.out).toMatch(/old-value.*new-value/s);
  });

  it("reads keys by the table's types", async () => {
    const { table, unstale } = await createStage({ definition: composite });
    await table.get({ pk: Uint8Array.of(1, 2), sk: 10 });

    expect((await unstale(["inspect", ' {"sk": "1.0e1", "pk": "AQI="} ', "--json"])).json.cached).toBe("absent");
    expect((await unstale("inspect AQI=")).err).toContain("write it as JSON");
    expect((await unstale('inspect {"pk":"AQI="}')).err).toContain('"sk" is missing');
    expect((await unstale('inspect {"pk":"!","sk":1}')).err).toContain("base64");
    expect((await unstale('inspect {"pk":"AQI=","sk":"ten"}')).err).toContain("not a finite number");
    expect((await unstale('inspect {"pk":"AQI=","sk":12345678901234567890}')).err).toContain("in quotes");
  });
});

describe("invalidate and clear", () => {
  it("takes keys from a file as Windows saves it, and voids what the item's tags may cover", async () => {
    const stage = await createStage();
    const lists = stage.table.cache.loader({ name: "lists", load: () => 1, tags: ["derived"] });
    await lists.get("all");
    await plant(stage);

    const { json } = await stage.unstale("invalidate --json --file -", { input: "\uFEFFa \r\n\r\nb\r\na\r\n" });

    expect(json).toMatchObject({ keys: 2, through: "redis" });
    expect((await stage.table.get(a)).v).toBe("new-value");
    expect((await lists.read("all")).tier).toBe("origin");
  });

  it.each(["invalidate EUR --loader rates", "invalidate --tag money", "clear --loader rates -y"])(
    "`%s` reaches a loader",
    async (line) => {
      const { table, unstale } = await createStage();
      let version = 0;
      const rates = table.cache.loader({ name: "rates", load: () => ++version, tags: ["money"] });
      await rates.get("EUR");
      expect((await unstale(line)).code).toBe(0);
      expect(await rates.get("EUR")).toBe(2);
    },
  );

  it("goes through the outbox when the operator cannot reach Redis", async () => {
    const stage = await createStage(briefTrust);
    await plant(stage);
    services.bridge.cutOff("operator", "reset");

    expect((await stage.unstale("invalidate a --json")).json.through).toBe("outbox");
    expect((await stage.table.get(a)).v).toBe("new-value");
  });

  it("clears only after a yes", async () => {
    const stage = await createStage();
    await plant(stage);

    for (const input of ["n\n", "\n", ""]) expect((await stage.unstale("clear", { isTTY: true, input })).code).toBe(1);
    expect((await stage.table.get(a)).v).toBe("old-value");
    expect((await stage.unstale("clear", { isTTY: true, input: " Yes \n" })).code).toBe(0);
    expect((await stage.table.get(a)).v).toBe("new-value");
  });
});

describe("warm", () => {
  it("loads named and scanned keys for other containers, once, with a progress bar", async () => {
    const { world, table, unstale } = await createStage();
    for (const id of ["a", "b", "c"]) await world.outside.put({ id });

    const first = await unstale("warm z --scan 10 --json", { isTTY: true });
    const second = await unstale("warm --scan 2 --json");

    expect([first.json, second.json]).toMatchObject([
      { keys: 4, loaded: 4 },
      { keys: 2, loaded: 0 },
    ]);
    expect(first.err).toContain("Warming [");
    expect(second.err).toBe("");
    expect((await table.read(a)).tier).toBe("redis");
  });

  it("fails when Redis stores nothing", async () => {
    const { unstale } = await createStage();
    services.table.intercept(({ operation }) => {
      if (operation === "BatchGetItem") services.bridge.cutOff("operator", "reset");
    });
    expect(await unstale("warm a b")).toMatchObject({ code: 1, err: expect.stringContaining("Redis failed") });
  });
});

describe("filter rebuild", () => {
  it("keeps the rate of the code, so that the schedule finds nothing to do", async () => {
    const tableOptions = { stream: true, filter: { falsePositiveRate: 0.02 } };
    const { world, table, unstale } = await createStage({ tableOptions });
    expect(await unstale("filter rebuild")).toMatchObject({ code: 2, err: expect.stringContaining("--rate") });
    await table.get({ id: "other" });
    await table.rebuildFilter();
    await world.outside.put(a);
    expect(await unstale("inspect a --json")).toMatchObject({ code: 1, json: { cached: "filtered", inTable: true } });

    expect((await unstale("filter rebuild --rate 0.001")).code).toBe(2);
    expect((await unstale("filter rebuild --json")).json).toMatchObject({ outcome: "rebuilt", keys: 1, rate: 0.02 });

    expect((await table.rebuildFilter()).outcome).toBe("current");
    expect(await table.get(a)).toEqual(a);
  });
});

describe("audit", () => {
  it("names and repairs a wrong entry", async () => {
    const stage = await createStage();
    await plant(stage);

    const found = await stage.unstale("audit --all --recheck-after 1ms --json");

    expect(found).toMatchObject({ code: 1, json: { checked: 1, mismatches: 1, repaired: ["a"] } });
    expect((await stage.table.get(a)).v).toBe("new-value");
    expect(await stage.unstale("audit --json")).toMatchObject({ code: 0, json: { checked: 1, mismatches: 0 } });
  });
});

describe("bypass", () => {
  it("sends reads to the table, and brings nothing old back", async () => {
    const stage = await createStage(briefTrust);
    const { world, table, unstale } = stage;
    await plant(stage);

    expect((await unstale("bypass ON -y --json")).json).toEqual({ bypass: true, changed: true });
    for (const _ of [1, 2]) expect(await table.read(a)).toMatchObject({ tier: "origin", value: { v: "new-value" } });
    expect((await unstale("bypass --json")).json).toEqual({ bypass: true, changed: false });
    expect((await unstale("warm a")).code).toBe(1);
    await world.outside.put({ ...a, v: "newest" });

    await unstale("bypass off -y");
    expect((await table.get(a)).v).toBe("newest");
    await eventually(async () =>
      expect(await world.container("other").read(a)).toMatchObject({ tier: "redis", value: { v: "newest" } }),
    );
  });

  it("needs no Redis", async () => {
    const stage = await createStage({ ...briefTrust, env: { UPSTASH_REDIS_REST_TOKEN: "" } });
    await plant(stage);

    expect((await stage.unstale("bypass on -y")).code).toBe(0);
    expect((await stage.table.get(a)).v).toBe("new-value");
  });
});
