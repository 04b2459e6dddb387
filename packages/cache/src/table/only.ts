import { check } from "../checks.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import type { Emit } from "../events.ts";
import { plainKeyOf } from "./keys.ts";

// biome-ignore lint/suspicious/noExplicitAny: the caller knows the types of its keys, and should not have to assert them.
export type OnlyOption = (key: Record<string, any>) => boolean;

/** Says which items of a table are cached. The others are left alone. */
export class Only {
  readonly decide: OnlyOption;
  readonly #keyNames: readonly string[];
  readonly #emit: Emit;
  #toldOfFault = false;

  constructor(decide: OnlyOption, keyNames: readonly string[], emit: Emit) {
    check(typeof decide === "function", `only must be a function of an item's key; got ${typeof decide}`);
    this.decide = decide;
    this.#keyNames = keyNames;
    this.#emit = emit;
  }

  /**
   * Whether every item with these attributes is cached, or none is. A query knows only a part of the key, and is
   * decided if the function looks at nothing else. Undefined if it cannot be told: such items are not cached, and their
   * writes invalidate.
   */
  includes(attributes: Attributes): boolean | undefined {
    const key = plainKeyOf(attributes, this.#keyNames);
    const isWhole = this.#keyNames.every((name) => name in key);
    let lacking: string | undefined;
    const note = (name: string | symbol): string | symbol => {
      if (typeof name === "string" && !(name in key)) lacking ??= name;
      return name;
    };
    const observed = new Proxy(key, {
      get: (_, name) => Reflect.get(key, note(name)),
      has: (_, name) => Reflect.has(key, note(name)),
      ownKeys: () => {
        this.#keyNames.forEach(note);
        return Reflect.ownKeys(key);
      },
    });
    let fault: string | undefined;
    try {
      const answer: unknown = this.decide(observed);
      if (answer instanceof Promise) fault = "returned a promise";
      else if (lacking === undefined) return Boolean(answer);
      // A rejection must not go unhandled.
      Promise.resolve(answer).catch(() => undefined);
    } catch {
      fault = "threw";
    }
    if (isWhole) this.#tell(lacking === undefined ? fault : `read "${lacking}", which is not a key attribute`);
    return undefined;
  }

  #tell(fault: string | undefined): void {
    if (this.#toldOfFault) return;
    this.#toldOfFault = true;
    const message = `\`only\` ${fault}, so the item is not cached; it gets ${this.#keyNames.join(" and ")}, and must return true or false`;
    this.#emit({ type: "error", during: "deciding on an item", error: new UnstaleError("INVALID_OPTION", message) });
  }
}
