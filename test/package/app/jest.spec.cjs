const { createCache, UnstaleError } = require("unstale");
const { expected, use } = require("./use.cjs");

jest.setTimeout(60_000);
afterEach(() => jest.useRealTimers());

test("the cache works", async () => {
  expect(await use(createCache)).toEqual(expected);
});

test("it works under fake timers too", async () => {
  jest.useFakeTimers();
  expect(await use(createCache)).toEqual(expected);
});

test("a disabled cache loads each time, and sets no timer", async () => {
  jest.useFakeTimers();
  const cache = createCache({ enabled: false, onEvent: require("unstale/metrics").createMetrics().onEvent });
  const load = jest.fn(() => ({ timers: jest.getTimerCount(), at: new Date(5), bytes: Buffer.from("a") }));
  await cache.getOrSet("key", load);
  expect(await cache.getOrSet("key", load)).toEqual({ timers: 0, at: new Date(5), bytes: Buffer.from("a") });
  expect(load).toHaveBeenCalledTimes(2);
  await expect(cache.withLock("key", {}, load)).rejects.toBeInstanceOf(UnstaleError);
});
