import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from "vitest";
import { openSite, patiently, type Site } from "./site.ts";

let site: Site;
beforeAll(async () => {
  // The last test waits this timeout out.
  site = await openSite(3, { scheduleSeconds: 1, env: { RATE_LIMIT: "off", REDIS_TIMEOUT: "1500ms" } });
});
beforeEach(() => {
  site.services.queue.maxWaitSeconds = 1;
});
afterEach(() => {
  site.services.heal();
  site.stream.paused = site.retries.paused = false;
});
afterAll(() => site.stop());

test("a write is seen at once by containers that were frozen holding the old value, with no help from the stream", async () => {
  await site.cacheEverywhere("kettle");
  site.stream.paused = true;
  for (const writer of site.names) {
    const name = await site.write(writer, "kettle");
    expect(await site.seen("kettle")).toEqual([name]);
  }
  await site.send("api-1", "/products/kettle", { method: "DELETE" });
  expect(await site.seen("kettle", "status")).toEqual([404]);
});

test("an outside write reaches every container, also for an id that the filter was refusing", async () => {
  await site.cacheEverywhere("grinder");
  expect(await site.seen("teapot", "status")).toEqual([404]);
  for (const id of ["grinder", "teapot"]) {
    const name = await site.writeOutside(id);
    await expect.poll(() => site.seen(id), patiently).toEqual([name]);
  }
});

test("a process that imports the bundle with the stack's environment is one more container", async () => {
  await site.cacheEverywhere("flask");
  const event = {
    version: "2.0",
    rawPath: "/products/flask",
    rawQueryString: "",
    headers: { host: "localhost", authorization: `Bearer ${site.apiKey}` },
    requestContext: { domainName: "localhost", http: { method: "PATCH", sourceIp: "127.0.0.1" } },
    body: JSON.stringify({ name: "Steel flask" }),
  };
  const program = "const { handler } = await import(process.argv[1]); await handler(JSON.parse(process.argv[2]));";
  const args = ["--input-type=module", "--eval", program, site.apiBundle, JSON.stringify(event)];
  await promisify(execFile)(site.node, args, { env: site.env });
  expect(await site.seen("flask")).toEqual(["Steel flask"]);
});

test("the schedule builds the filter again after a flush, and no product is missed meanwhile", async () => {
  await site.services.redis.flush();
  const name = await site.write("api-1", "after-flush");
  expect(await site.seen("daypack", "status")).toEqual([200]);
  await expect.poll(() => site.seen(crypto.randomUUID(), "tier"), patiently).toEqual(["filter"]);
  expect([await site.seen("after-flush"), await site.seen("notebook", "status")]).toEqual([[name], [200]]);
});

test("a stream batch that Lambda gives up on is repaired by the retry function", async () => {
  const { services, stream } = site;
  await stream.drain();
  // An earlier write's second invalidation must not be what repairs it.
  await expect.poll(() => services.queue.depth(site.env.UNSTALE_RETRY_QUEUE_URL), patiently).toBe(0);
  await site.cacheEverywhere("skillet");
  stream.failing = true;
  const name = await site.writeOutside("skillet");
  await stream.drain();
  stream.failing = false;
  expect(await stream.backlog()).toEqual([]);
  await expect.poll(() => site.seen("skillet"), patiently).toEqual([name]);
});

test("while Redis hangs all is served, and the old value that it kept is not served afterwards", async () => {
  await site.cacheEverywhere("desk-lamp");
  site.stream.paused = site.retries.paused = true;
  site.services.bridge.fail("hang");
  const name = await site.write("api-1", "desk-lamp");
  expect(await site.seen("desk-lamp")).toEqual([name]);

  site.services.heal();
  await site.cacheEverywhere("fountain-pen");
  expect(await site.seen("desk-lamp")).toEqual([name]);
});
