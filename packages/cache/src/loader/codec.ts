import { isArrayBuffer } from "node:util/types";
import { DevalueError, defaultStringifyOperations, parse, stringify } from "devalue";
import { ABSENT, type Encoded, fingerprintOf } from "../coherence/entry.ts";
import { messageOf, UnstaleError } from "../errors.ts";
import type { Eventually } from "../eventually.ts";
import { lossIn } from "../read/losses.ts";
import { isNumberValue, withSdk } from "../table/attributes.ts";

/** A table gives a long decimal as the SDK's `NumberValue`, whose one field is its text. */
function decimalIn(value: unknown): string | undefined {
  const isBare =
    typeof value === "object" && value !== null && isNumberValue(value) && Object.keys(value).join() === "value";
  return isBare ? value.toAttributeValue().N : undefined;
}

const reducers = {
  NumberValue: decimalIn,
  // devalue would keep the data of such a value and drop the rest. It refuses a function, and then says where that was.
  Refused(value: unknown) {
    // devalue also passes the buffer of each typed array.
    const loss = typeof value === "object" && value !== null && !isArrayBuffer(value) && lossIn(value);
    return loss && Object.assign(() => {}, { loss });
  },
  // Left alone, a Buffer would come back as a plain Uint8Array.
  Buffer: (value: unknown) => Buffer.isBuffer(value) && [value.toString("base64")],
};
const revivers = { Buffer: ([base64]: [string]) => Buffer.from(base64, "base64") };

/** Left alone, a view would take its whole buffer to Redis, with whatever else is in that. */
const operations = {
  viewInfo: (view: Uint8Array) => defaultStringifyOperations.viewInfo(view.slice()),
};

export function encodeValue(value: unknown): Encoded {
  if (value === undefined) return ABSENT;
  try {
    const payload = stringify(value, reducers, { operations });
    return { payload, fingerprint: fingerprintOf(payload) };
  } catch (error) {
    // No `cause`: it holds the value.
    const { path = "", value: culprit } = error instanceof DevalueError ? error : {};
    const reason = culprit?.loss ? `it is ${culprit.loss}` : messageOf(error);
    throw new UnstaleError("UNSUPPORTED_VALUE", `value${path} cannot be cached: ${reason}`);
  }
}

export function decodeValue<Value>(payload: string): Eventually<Value> {
  if (!payload.includes('["NumberValue",')) return parse(payload, revivers);
  return withSdk(({ NumberValueImpl }) => parse(payload, { ...revivers, NumberValue: NumberValueImpl.from }));
}
