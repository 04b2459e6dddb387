/**
 * State that every copy of the library in a process must share, as when a bundle holds both its CommonJS build and its
 * ES modules. Change the name whenever the state's shape changes.
 */
export function processWide<State extends object>(name: string, initial: State): State {
  const holder = globalThis as Record<symbol, State | undefined>;
  const key = Symbol.for(`unstale.${name}`);
  holder[key] ??= initial;
  return holder[key];
}
