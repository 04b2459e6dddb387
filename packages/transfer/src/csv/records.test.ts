import { stringify } from "csv-stringify/sync";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { csvRecords } from "./records.ts";

async function recordsOf(text, chunkLength = 65_536) {
  async function* chunks() {
    for (let start = 0; start < text.length; start += chunkLength) yield text.slice(start, start + chunkLength);
  }
  const records = [];
  for await (const record of csvRecords(chunks(), [])) records.push(record);
  return records;
}

test("what a CSV writer wrote comes back cell for cell", async () => {
  const cell = fc.string({ unit: fc.constantFrom(...'",;\t\r\n a', "\r\n"), maxLength: 6 });
  const rows = fc.array(fc.tuple(cell, fc.constant("x"), cell), { maxLength: 6 });
  const dialect = [fc.constantFrom(",", ";", "\t"), fc.constantFrom("\n", "\r\n", "\r")] as const;
  const property = fc.asyncProperty(rows, ...dialect, async (body, delimiter, record_delimiter) => {
    const table = [["id", "name", "price"], ...body];
    const text = stringify(table, { delimiter, record_delimiter, quoted_match: /^\s|\s$|[\r\n]/ });
    expect((await recordsOf(text, 7)).map(({ cells }) => cells)).toEqual(table);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a quote that is never closed costs one row of a file that is larger than any row", async () => {
  const rows = Array.from({ length: 3000 }, (_, i) => `${i},${"x".repeat(1000)}`);
  const records = await recordsOf(["id,name", 'a,"Open', ...rows, 'b,"Two\r\nlines"', "c,Last"].join("\r\n"));
  expect(records.filter(({ fault }) => fault).map(({ line }) => line)).toEqual([2]);
  expect(records.slice(2, -2).map(({ cells }) => cells.join())).toEqual(rows);
  expect(records.at(-1)).toEqual({ line: 3005, cells: ["c", "Last"] });
});
