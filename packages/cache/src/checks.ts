import { UnstaleError } from "./errors.ts";

export function check(valid: unknown, message: string): asserts valid {
  if (!valid) throw new UnstaleError("INVALID_OPTION", message);
}

export function checkName(name: unknown, setting: string): string {
  check(
    typeof name === "string" && /^[\w.-]{1,255}$/.test(name),
    `${setting} must be 1 to 255 letters, digits, ".", "_" or "-"; got ${JSON.stringify(name)}`,
  );
  return name;
}

/** For an option that may be left out. `if: false` must not pass for no condition. */
export function checkFunction(value: unknown, option: string): void {
  check(value === undefined || typeof value === "function", `\`${option}\` must be a function; got ${typeof value}`);
}

export function positiveInteger(value: number, setting: string): number {
  check(Number.isSafeInteger(value) && value > 0, `${setting} must be a whole number above 0; got ${value}`);
  return value;
}

/** The names of a type's options, as `{ lease: true, trust: true }`. The compiler refuses one too few or too many. */
export type OptionNames<Options> = { readonly [Name in keyof Options]-?: true };

/** Refuses an option that would be ignored, such as a misspelt one. `what` names the call, as in "createCache". */
export function checkOptions<Options extends object>(
  options: Options,
  knownNames: NoInfer<OptionNames<Options>>,
  what: string,
): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw new UnstaleError("INVALID_OPTION", `the options of ${what} must be an object`);
  }
  for (const name in options) {
    if (Object.hasOwn(knownNames, name)) continue;
    const distanceTo = (known: string): number => editDistance(name.toLowerCase(), known.toLowerCase());
    const [nearest] = Object.keys(knownNames).sort((a, b) => distanceTo(a) - distanceTo(b));
    throw new UnstaleError(
      "INVALID_OPTION",
      `${what} has no option ${JSON.stringify(name)}; the nearest that it has is "${nearest}"`,
    );
  }
}

/** How many letters must be added, dropped or replaced to turn one word into the other. */
function editDistance(from: string, to: string): number {
  let above = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (const letter of from) {
    const row = [(above[0] as number) + 1];
    for (let column = 0; column < to.length; column++) {
      const replaced = (above[column] as number) + (letter === to[column] ? 0 : 1);
      row.push(Math.min(replaced, (above[column + 1] as number) + 1, (row[column] as number) + 1));
    }
    above = row;
  }
  return above[to.length] as number;
}
