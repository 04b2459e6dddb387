import { expect, test } from "vitest";
import { checkOptions } from "./checks.ts";

const known = { lease: true, trust: true, redisTimeout: true, tableTimeout: true };

test.each([
  ["leese", "lease"],
  ["TRUST", "trust"],
  ["table_timeout", "tableTimeout"],
  ["constructor", "trust"],
])("the unknown option %s is refused, and %s is named as the nearest", (name, nearest) => {
  expect(() => checkOptions({ lease: 1, [name]: 1 }, known, "createCache")).toThrow(
    expect.objectContaining({
      code: "INVALID_OPTION",
      message: `createCache has no option "${name}"; the nearest that it has is "${nearest}"`,
    }),
  );
});

test.each([[null], ["1s"], [false], [[]]])("%j is refused in place of options", (options) => {
  expect(() => checkOptions(options, known, "put")).toThrow("the options of put must be an object");
});
