import * as races from "../directed.ts";
import type { Scenario } from "../scenario.ts";
import { type Mutant, mutant, told } from "./mutant.ts";

const INDEXED: Partial<Scenario> = { attached: true, writes: ["attachedPut"] };
const REPORTS: Partial<Scenario> = { attached: true, reads: ["report"], spanMs: 1000 };
const PAGES = told(races.laggingIndex);

/** The guards of index queries, and of reads that bypass the cache. */
export const ATTACHED: Record<string, Mutant> = {
  "index-lag": mutant(['reply?.results[0] !== "current"', "false"], { ...INDEXED, indexLagMs: 2500 }, PAGES),
  "writer-not-told-of-index": mutant(
    ["and not knownIndexes[index]", "and false"],
    { ...INDEXED, toldOfIndex: 0.5 },
    PAGES,
  ),
  "index-partition-left": mutant(["images ?? [key]", "images?.slice(-1) ?? [key]"], INDEXED, PAGES),
  "index-partition-entered": mutant(["images ?? [key]", "images?.slice(0, 1) ?? [key]"], INDEXED, PAGES),
  "index-partition-unknown": mutant(
    ["if (!update) return knowsBefore ?", "if (!update) return true ?"],
    { ...INDEXED, writes: ["attachedBatch"] },
    PAGES,
  ),
  "bypassing-get": mutant(["key ? digestsOf(source, key) : anyWrite", "key ? [] : anyWrite"], REPORTS),
  "bypassing-scan": mutant(["key ? digestsOf(source, key) : anyWrite", "key ? digestsOf(source, key) : []"], REPORTS),
};
