import { type Clock, DeadlineError } from "../clock.ts";
import { type Duration, positiveDuration } from "../duration.ts";
import { UnstaleError } from "../errors.ts";
import type { LoadScope } from "../read/load-scope.ts";
import type { Failure, Loaded } from "../read/origin.ts";
import { encodeValue } from "./codec.ts";

const MAX_KEY_CHARS = 8192;

export type Answer<T> = T | Promise<T>;

export interface LoadContext {
  /** Aborted when the load times out. */
  readonly signal: AbortSignal;
}

export function timeoutOf(timeout: Duration | undefined): number {
  return positiveDuration(timeout ?? "10s", "timeout");
}

export function checkKey(key: unknown): void {
  if (typeof key !== "string")
    throw new UnstaleError("INVALID_KEY", `a loader's key must be a string; got ${typeof key}`);
  if (key.length > MAX_KEY_CHARS || !key.isWellFormed()) {
    throw new UnstaleError(
      "INVALID_KEY",
      `a loader's key must be valid Unicode of at most ${MAX_KEY_CHARS} characters`,
    );
  }
}

/** Runs a user's load function in `scope`, under a deadline. `name` is for the error. */
export async function callLoad<T>(
  { name, timeoutMs, clock }: { readonly name: string; readonly timeoutMs: number; readonly clock: Clock },
  scope: LoadScope,
  work: (context: LoadContext) => Answer<T>,
): Promise<T> {
  const controller = new AbortController();
  try {
    return await clock.within(
      timeoutMs,
      scope.run(() => work(controller)),
      controller,
    );
  } catch (cause) {
    if (!(cause instanceof DeadlineError)) throw cause;
    scope.abandon();
    throw new UnstaleError("UNAVAILABLE", `${name} did not answer within its timeout of ${timeoutMs}ms`, { cause });
  }
}

/** One key's share of a load, which fails on its own. */
export async function loadedBy(scope: LoadScope, value: () => unknown): Promise<Loaded | Failure> {
  try {
    return { ...encodeValue(await value()), scope };
  } catch (error) {
    return { error };
  }
}
