/** What has no parts to freeze, or reaches each reader as its own copy. `toAttributeValue` marks a `NumberValue`. */
type Whole = string | number | bigint | boolean | Date | ArrayBufferView | { toAttributeValue(): unknown };

/** A value as readers get it: its objects and arrays are read-only at every depth. Maps and sets are copies. */
export type Frozen<Value> = Value extends Whole
  ? Value
  : Value extends readonly unknown[]
    ? FrozenList<Value>
    : Value extends ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
      ? CopyOf<Value>
      : Value extends object
        ? FrozenFields<Value>
        : Value;

type FrozenFields<Value> = { readonly [Name in keyof Value]: Frozen<Value[Name]> };

/** Only a tuple is mapped. Mapping an array that can contain itself, as a type for JSON does, would never end. */
type FrozenList<List extends readonly unknown[]> = List[number][] extends List
  ? readonly Frozen<List[number]>[]
  : FrozenFields<List>;

type CopyOf<Collection> =
  Collection extends ReadonlyMap<infer Key, infer Member>
    ? Map<Frozen<Key>, Frozen<Member>>
    : Collection extends ReadonlySet<infer Member>
      ? Set<Frozen<Member>>
      : never;

/** Where a value is handed in, one that was read will do as well. */
export type MaybeFrozen<Value> = Value | NoInfer<Frozen<Value>>;
