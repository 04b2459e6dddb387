import pMap from "p-map";
import { idOf, idsOf } from "../harness/catalog.ts";
import { LIBRARIES, type Name } from "../harness/contenders.ts";
import { Fleet } from "../harness/fleet.ts";
import { isolated } from "../harness/isolated.ts";
import type { Link } from "../harness/link.ts";
import { inTurn, range } from "../harness/measure.ts";
import { figure, finding, goal, type Report } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";

const ABSENT_IDS = 10_000;
const MAX_TABLE_READS = 50;

export async function readAbsent(name: Name, link: Link, count: number) {
  await using fleet = new Fleet(name, link, { count, readOptions: { filter: true } });
  const [reader] = await fleet.open(1);
  if ("table" in reader) await reader.table.rebuildFilter();
  const absent = idsOf(ABSENT_IDS, count);
  const found = await pMap(absent, (id) => reader.get(id), { concurrency: 20 });
  const tableReads = fleet.catalog.keysRead;

  // A filter must not deny an old product, nor one that was created after it refused the id.
  await fleet.readAll(
    reader,
    range(100).map((i) => idOf((i * count) / 100)),
  );
  await fleet.staleAfterWrites(reader, absent.slice(-100));
  return { tableReads, stale: fleet.staleReads + found.filter(Boolean).length };
}

export async function run({ direct }: Stage): Promise<Report> {
  const ours = await inTurn([100_000, 1_000_000], async (count) => {
    const { tableReads, stale } = await isolated(import.meta.url, readAbsent, "unstale", direct, count);
    const work = `unstale, ${figure(count)} products`;
    return goal(work, `at most ${MAX_TABLE_READS}`, figure(tableReads), tableReads <= MAX_TABLE_READS, stale);
  });
  const theirs = await inTurn(LIBRARIES, async (name) => (await readAbsent(name, direct, 100_000)).tableReads);
  const best = finding("the best other library", figure(Math.min(...theirs)));
  return {
    tables: [{ title: `Table reads for ${figure(ABSENT_IDS)} different absent ids`, rows: [...ours, best] }],
  };
}
