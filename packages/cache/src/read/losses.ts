import { isDeepStrictEqual } from "node:util";

const COPYABLE = /^(Object|Array|Date|Map|Set|(Big)?(Int|Uint|Float)\d+(Clamped)?Array)$/;
/** The usual ones, which need no closer look. */
const BY_PROTOTYPE = new Map<unknown, string>([Object, Array, Date, Map, Set].map((of) => [of.prototype, of.name]));

/** The built-in class of `value`, such as "Map". It goes by name, since a test runner's realm has classes of its own. */
export function builtInOf(value: object): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/** A test's fake clock puts a subclass in the place of `Date`. Some give each instance the real one as its `constructor`. */
function isOfFakeClock(date: object): boolean {
  const standsIn = Object.getPrototypeOf(date) === Date.prototype || Object.hasOwn(date, "constructor");
  return standsIn && Reflect.ownKeys(date).every((key) => key === "constructor");
}

/**
 * Describes `value` if a copy of its data would not be the same as it, as in "an array with extra fields". It does not
 * look at the values inside.
 */
export function lossIn(value: object): string | undefined {
  const prototype = Object.getPrototypeOf(value);
  let builtIn = BY_PROTOTYPE.get(prototype);
  if (!builtIn) {
    builtIn = builtInOf(value);
    if (builtIn === "Date" && isOfFakeClock(value)) return undefined;
    const className = prototype && Object.hasOwn(prototype, "constructor") ? prototype.constructor.name : undefined;
    const isOfBuiltIn = prototype === null ? builtIn === "Object" : className === builtIn;
    if (!COPYABLE.test(builtIn) || !(isOfBuiltIn || (className === "Buffer" && Buffer.isBuffer(value)))) {
      return className ? `an instance of ${className}` : "an object with a prototype of its own";
    }
  }
  if (ArrayBuffer.isView(value)) {
    // Listing its keys would make a string for each element.
    return isDeepStrictEqual(value, (value as Uint8Array).subarray()) ? undefined : "binary with extra fields";
  }
  if (Object.getOwnPropertySymbols(value).length > 0) return "an object with a symbol for a key";
  const keys = Object.getOwnPropertyNames(value);
  // An array's own keys are its indexes, then "length", then any others.
  if (builtIn === "Array" && keys.pop() !== "length") return "an array with extra fields";
  if (builtIn !== "Array" && builtIn !== "Object" && keys.length > 0) return `a ${builtIn} with extra fields`;
  for (const key of keys) {
    const field = Object.getOwnPropertyDescriptor(value, key) as PropertyDescriptor;
    if (!("value" in field)) return "an object with a getter or setter";
    if (!field.enumerable) return "an object with a field that is not enumerable";
  }
  return undefined;
}
