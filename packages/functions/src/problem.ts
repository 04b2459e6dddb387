import { UnstaleError } from "unstale";

export interface FieldError {
  field: string;
  detail: string;
}

interface Particulars {
  errors?: FieldError[];
  headers?: Record<string, string>;
  written?: "yes" | "no" | "unknown";
  cause?: unknown;
}

/** A request that is not served, with the status and the words that the caller gets. */
export class Problem extends Error {
  readonly status: number;
  readonly particulars: Particulars;

  constructor(status: number, detail: string, particulars: Particulars = {}) {
    super(detail);
    this.status = status;
    this.particulars = particulars;
  }
}

export function invalid(...errors: FieldError[]): Problem {
  return new Problem(400, errors.map(({ field, detail }) => `${field} ${detail}`).join("; "), { errors });
}

export function conditionFailed(): Problem {
  return new Problem(412, "If-Match does not name the current ETag, or If-None-Match does");
}

export function hasCode(error: unknown, code: UnstaleError["code"]): error is UnstaleError {
  return error instanceof UnstaleError && error.code === code;
}

const PASSING_FAULTS: Partial<Record<UnstaleError["code"], string>> = {
  UNAVAILABLE: "The table is throttling or not answering",
  OVERLOADED: "Too many reads are reaching the table",
  CONTENDED: "Too many writes to this product are running at once",
  REDIS_UNAVAILABLE: "Redis is not answering",
  INVALIDATION_FAILED: "The caches could not be told of the change, so reads may lag for a while",
};

/** Other errors' messages name tables and hosts, so they go to the log and never to the caller. */
export function toProblem(cause: unknown): Problem {
  if (cause instanceof Problem) return cause;
  if (hasCode(cause, "CONDITION_FAILED")) return conditionFailed();
  if (hasCode(cause, "KEY_REUSED")) return new Problem(422, `Idempotency-Key: ${cause.message}`);
  const known = cause instanceof UnstaleError ? cause : undefined;
  const fault = known && PASSING_FAULTS[known.code];
  if (fault) return new Problem(503, fault, { cause, written: known.written, headers: { "retry-after": "1" } });
  return new Problem(500, "The request failed; the function's log has the cause", { cause, written: known?.written });
}

/** For the failure of a step before or after a write. `written` speaks of what the caller asked for. */
export function failWith(written: "yes" | "no"): (error: unknown) => never {
  return (error) => {
    const problem = toProblem(error);
    problem.particulars.written = written;
    throw problem;
  };
}
