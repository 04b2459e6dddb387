import { laggingIndex } from "./directed.ts";
import type { Edit } from "./edits.ts";
import type { Scenario } from "./scenario.ts";

const INDEXED: Partial<Scenario> = { attached: true, writes: ["attachedPut"] };
const REPORTS: Partial<Scenario> = { attached: true, reads: ["report"], spanMs: 1000 };
const PAGES = { story: laggingIndex };

/** The guards of index queries, and of reads that bypass the cache. */
export const attachMutants = <Mutant>(mutant: (edit: Edit, focus: Partial<Scenario>, rest?: object) => Mutant) => ({
  "index-lag": mutant(['reply?.results[0] !== "settled"', "false"], { ...INDEXED, indexLagMs: 2500 }, PAGES),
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
});
