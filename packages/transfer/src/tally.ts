import * as z from "zod";

/** What became of the rows so far. Each row is of one of the first six kinds. */
export const Tally = z.object({
  created: z.int(),
  updated: z.int(),
  unchanged: z.int(),
  repeated: z.int(),
  skipped: z.int(),
  refused: z.int(),
  /** The rows whose stock differed from the product's. */
  stockReplaced: z.int(),
  stockKept: z.int(),
});
export type Tally = z.infer<typeof Tally>;

export function emptyTally(): Tally {
  return { created: 0, updated: 0, unchanged: 0, repeated: 0, skipped: 0, refused: 0, stockReplaced: 0, stockKept: 0 };
}

export function rowsIn({ created, updated, unchanged, repeated, skipped, refused }: Tally): number {
  return created + updated + unchanged + repeated + skipped + refused;
}

/** `destination` is left out for a dry run. */
export function summarize({ stockReplaced, stockKept, ...kinds }: Tally, destination?: string): string {
  const figure = (amount: number, what: string) => `${amount.toLocaleString("en")} ${what}`;
  const rows = Object.entries(kinds)
    .filter(([kind, amount]) => amount > 0 || (kind !== "repeated" && kind !== "skipped"))
    .map(([kind, amount]) => figure(amount, kind))
    .join(", ");
  const stock = ` Stock that differed: ${figure(stockReplaced, "replaced")}, ${figure(stockKept, "kept")}.`;
  const summary = destination ? `${rows} in ${destination}.` : `Dry run, nothing written. Would be: ${rows}.`;
  return stockReplaced + stockKept > 0 ? summary + stock : summary;
}
