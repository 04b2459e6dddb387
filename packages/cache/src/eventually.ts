/** For work that seldom has to wait, and is done for each key of a batch, where an `await` would cost more than the work. */
export type Eventually<T> = T | Promise<T>;

/** Not `instanceof`, which would take another realm's promise for a value. */
export function isPending<T>(value: Eventually<T>): value is Promise<T> {
  return typeof (value as Promise<T> | undefined)?.then === "function";
}

export function andThen<T, Next>(value: Eventually<T>, next: (value: T) => Eventually<Next>): Eventually<Next> {
  return isPending(value) ? value.then(next) : next(value);
}
