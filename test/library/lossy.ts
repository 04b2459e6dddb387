const withField = (value) => Object.assign(value, { extra: 1 });

/** Values of which a copy of the data would lose something. */
export const lossy = [
  ...[[1], new Map(), new Set([1]), new Date(0), Buffer.of(1), Uint8Array.of(1)].map(withField),
  ...[Array, Map, Set, Date, Uint8Array].map((BuiltIn) => new (class Special extends BuiltIn {})()),
  ...[{}, []].map((value) => Object.assign(value, { [Symbol("key")]: 1 })),
  ...[{}, [1]].map((value) => Object.defineProperty(value, 0, { get: () => 1, enumerable: true })),
  Object.defineProperty({}, "hidden", { value: 1 }),
  Object.create(Object.assign(Object.create(null), { inherited: 1 })),
];
