/** A variable that is blank counts as unset. */
export function fromEnvironment(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}
