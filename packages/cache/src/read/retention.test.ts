import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Retention } from "./retention.ts";

function memory(limits) {
  const removed = [];
  const retention = new Retention({ maxItems: 1e6, maxBytes: 1e9, ...limits }, (entry) => removed.push(entry));
  const add = (id, bytes = 1) => {
    const entry = { digest: String(id), bytes, lastUse: 0 };
    retention.add(entry);
    return entry;
  };
  /** Returns whether it was a hit. */
  const read = (id, bytes = 1) => {
    const held = retention.peek(String(id));
    if (held) retention.touch(held);
    else add(id, bytes);
    return held !== undefined;
  };
  return { retention, removed, add, read };
}

const range = (length, from = 0) => Array.from({ length }, (_, index) => from + index);

test("keeps to both limits, evicts only for room, and reports each entry once as it leaves", () => {
  const limits = fc.record({ maxItems: fc.integer({ min: 1, max: 12 }), maxBytes: fc.integer({ min: 1, max: 200 }) });
  const step = fc.record({
    action: fc.constantFrom("add", "touch"),
    id: fc.nat(20),
    bytes: fc.integer({ min: 1, max: 40 }),
  });
  const property = fc.property(limits, fc.array(step, { minLength: 150, maxLength: 200 }), (limits, steps) => {
    const { retention, removed, add } = memory(limits);
    const live = new Set();
    for (const { action, id, bytes } of steps) {
      const held = retention.peek(String(id));
      if (action === "add") {
        const fits =
          retention.items + (held ? 0 : 1) <= limits.maxItems &&
          retention.bytes + bytes - (held?.bytes ?? 0) <= limits.maxBytes;
        const entry = add(id, bytes);
        live.add(entry);
        expect(retention.peek(entry.digest)).toBe(bytes > limits.maxBytes ? undefined : entry);
        if (fits || bytes > limits.maxBytes)
          expect(removed.filter(({ digest }) => digest !== entry.digest)).toEqual([]);
      } else if (held) {
        retention.touch(held);
      }
      expect(removed.splice(0).every((entry) => live.delete(entry))).toBe(true);
      expect([...live].every((entry) => retention.peek(entry.digest) === entry)).toBe(true);
      const total = [...live].reduce((sum, entry) => sum + entry.bytes, 0);
      expect([retention.items, retention.bytes]).toEqual([live.size, total]);
      expect(live.size <= limits.maxItems && total <= limits.maxBytes).toBe(true);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test.each([
  ["items", { maxItems: 100 }, () => 1],
  ["bytes", { maxBytes: 10_000 }, (id) => 1 + ((id * 37) % 200)],
])("a scan leaves the hot entries in a memory bound by %s", (_, limits, bytesOf) => {
  const { read } = memory(limits);
  const hot = range(80);
  for (const id of [...hot, ...hot, ...range(5_000, 1_000)]) read(id, bytesOf(id));
  expect(hot.filter((id) => !read(id, bytesOf(id)))).toEqual([]);
});

test("a new hot set displaces one that was read far more often", () => {
  const { read } = memory({ maxItems: 100 });
  for (let round = 0; round < 500; round++) for (const id of range(100)) read(id);
  const hot = range(90, 1_000);
  for (let round = 0; round < 3; round++) for (const id of hot) read(id);
  expect(hot.filter((id) => !read(id))).toEqual([]);
});

test("a replacement takes over the lastUse of the entry that it replaces", () => {
  const { retention, add, read } = memory({ maxItems: 100 });
  for (const id of [...range(100), ...range(100)]) read(id);
  const replacement = add(7);
  for (const id of range(1_000, 1_000)) read(id);
  expect(retention.peek("7")).toBe(replacement);
});
