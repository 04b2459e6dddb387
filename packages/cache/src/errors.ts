import { isNativeError } from "node:util/types";

export type ErrorCode =
  | "INVALID_OPTION"
  | "INVALID_KEY"
  | "INVALID_ITEM"
  | "UNSUPPORTED_VALUE"
  | "CONDITION_FAILED"
  | "NOT_FOUND"
  | "CONTENDED"
  | "TABLE_REJECTED"
  | "UNAVAILABLE"
  | "OVERLOADED"
  | "REDIS_UNAVAILABLE"
  | "INVALIDATION_FAILED"
  | "KEY_REUSED"
  | "LOCK_BUSY"
  | "LOCK_LOST"
  | "LOCK_UPGRADE";

/** Whether a write that threw is in the table. */
export type Written = "yes" | "no" | "unknown";

export class UnstaleError extends Error {
  override readonly name = "UnstaleError";
  readonly code: ErrorCode;
  /** Set on the errors of writes. */
  readonly written: Written | undefined;

  constructor(code: ErrorCode, message: string, options: { cause?: unknown; written?: Written } = {}) {
    super(message, options);
    this.code = code;
    this.written = options.written;
  }

  /** Also true of an error from another copy of the library. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: a subclass inherits this method, and is judged as usual
    if (this !== UnstaleError) return Function.prototype[Symbol.hasInstance].call(this, value);
    return isNativeError(value) && value.name === "UnstaleError";
  }
}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses has a code and no message.
  return error instanceof Error ? error.message || String((error as NodeJS.ErrnoException).code) : String(error);
}

/** The same error, saying what became of the write. Errors of the caller's own code pass unchanged. */
export function asWriteError(error: unknown, written: Written): unknown {
  if (!(error instanceof UnstaleError) || error.written === written) return error;
  return new UnstaleError(error.code, error.message, { cause: error.cause, written });
}
