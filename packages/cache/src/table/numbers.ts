const NUMBER = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i;

/** The one plain spelling of a DynamoDB number, so that `1`, `1.0` and `1e0` agree. Undefined if it is not a number. */
export function canonicalNumber(text: string): string | undefined {
  const [, sign, whole = "", fraction = "", exponent = "0"] = NUMBER.exec(text) ?? [];
  const allDigits = whole + fraction;
  if (allDigits === "") return undefined;
  const first = allDigits.search(/[1-9]/);
  if (first < 0) return "0";
  let end = allDigits.length;
  while (allDigits[end - 1] === "0") end--;
  const digits = allDigits.slice(first, end);
  const point = whole.length + Number(exponent) - first;
  const minus = sign === "-" ? "-" : "";
  if (point <= 0) return `${minus}0.${"0".repeat(-point)}${digits}`;
  if (point >= digits.length) return minus + digits.padEnd(point, "0");
  return `${minus}${digits.slice(0, point)}.${digits.slice(point)}`;
}

/** Whether a double holds this number safely, and spells it the same way. */
export function isOrdinaryNumber(text: string): boolean {
  const number = Number(text);
  return Math.abs(number) <= Number.MAX_SAFE_INTEGER && String(number) === text;
}
