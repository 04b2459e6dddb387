/** A variable that is blank counts as unset. */
export function fromEnvironment(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

/** Ends the error for a setting that is missing. */
export const OR_DISABLE =
  "; to run without a cache, as in a unit test, set UNSTALE_ENABLED=false or pass `enabled: false`";
