import { checkFunction, checkOptions } from "../checks.ts";
import { UnstaleError } from "../errors.ts";
import type { ConditionOptions } from "./types.ts";

const PRINTABLE = /^[^\p{Cc}\p{Cs}]+$/u;

export function checkText(text: unknown, what: string): void {
  // A name and a key share a partition key of 2,048 bytes, where a quote takes two.
  if (typeof text === "string" && PRINTABLE.test(text) && Buffer.byteLength(text) <= 255) return;
  throw new UnstaleError("INVALID_KEY", `${what} must be 1 to 255 bytes of text without control characters`, {
    written: "no",
  });
}

export function checkCount(count: number, what: string, min: number, max = Number.MAX_SAFE_INTEGER): void {
  if (Number.isInteger(count) && count >= min && count <= max) return;
  throw new UnstaleError("INVALID_OPTION", `${what} must be a whole number from ${min} to ${max}; got ${count}`, {
    written: "no",
  });
}

export function checkConditionOptions(options: ConditionOptions<never>, call: string): void {
  checkOptions(options, { if: true }, call);
  checkFunction(options.if, "if");
}

export function meets<Current>(options: ConditionOptions<Current>, current: Current): boolean {
  return !options.if || options.if(current) === true;
}

export function conditionFailed(what: "counter" | "reservation"): UnstaleError {
  return new UnstaleError("CONDITION_FAILED", `the ${what} does not meet the write's condition`, { written: "no" });
}
