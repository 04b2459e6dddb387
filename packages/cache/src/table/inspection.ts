import type { Document } from "./attributes.ts";

/** Notes which attributes of an item a user's function looks at, absent ones too, so that a write can guard them. */
export class Inspection {
  readonly names = new Set<string>();
  /** Whether it went through all of them. No condition can ask that an item has gained no attribute. */
  listed = false;

  async run<T>(item: Document | undefined, look: (item: never) => T): Promise<Awaited<T>> {
    if (!item) return await look(item as never);
    const note = (name: string | symbol): string | symbol => {
      if (typeof name === "string") this.names.add(name);
      return name;
    };
    const list = (): (string | symbol)[] => {
      this.listed = true;
      return Reflect.ownKeys(item).map(note);
    };
    const observed = new Proxy(item, {
      get: (_, name) => Reflect.get(item, note(name)),
      has: (_, name) => Reflect.has(item, note(name)),
      getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(item, note(name)),
      ownKeys: list,
    });
    try {
      return await look(observed as never);
    } catch (error) {
      // `structuredClone` refuses a proxy, and would have gone through every attribute.
      if ((error as Error | undefined)?.name !== "DataCloneError") throw error;
      list();
      return await look(item as never);
    }
  }
}
