import * as fc from "fast-check";
import { expect, test } from "vitest";
import { toDocument } from "./attributes.ts";
import { decodeItem, decodePlain, encodeItem } from "./payload.ts";

const name = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.constantFrom("__proto__", "constructor", "toJSON", "then", "S"),
);
const number = fc.oneof(
  fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
  fc.integer().map(String),
  fc.constantFrom("-0", "1.0", "0.0000001", "9007199254740991", "9007199254740993", "0.12345678901234567890123"),
);
const { fields } = fc.letrec((tie) => ({
  fields: fc.array(fc.tuple(name, tie("value")), { maxLength: 4 }).map(Object.fromEntries),
  value: fc.oneof(
    { maxDepth: 4 },
    name.map((S) => ({ S })),
    number.map((N) => ({ N })),
    fc.constantFrom({ BOOL: true }, { BOOL: false }, { NULL: true }, { SS: ["a"] }, { B: Uint8Array.of(0, 255) }),
    fc.array(tie("value"), { maxLength: 3 }).map((L) => ({ L })),
    tie("fields").map((M) => ({ M })),
  ),
}));

test("either form of payload gives back the same attributes and the same document", async () => {
  await toDocument({});
  const forms = { plain: 0, typed: 0 };
  const survives = fc.property(fields, (item) => {
    const { payload } = encodeItem(item);
    const plain = decodePlain(payload);
    forms[plain ? "plain" : "typed"]++;
    expect(decodeItem(payload)).toEqual(item);
    if (plain) expect(plain).toEqual(toDocument(item));
  });
  fc.assert(survives, { seed: 1, numRuns: 1000 });
  expect(Math.min(forms.plain, forms.typed)).toBeGreaterThan(200);
});
