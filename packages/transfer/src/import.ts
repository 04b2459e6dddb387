import { pMapIterable } from "p-map";
import * as z from "zod";
import { messageOf } from "../../cache/src/admin/index.ts";
import { count, isLocal, MAX_CALLS_AT_ONCE, UsageError } from "../../cli/src/index.ts";
import { checkRow } from "./check-row.ts";
import { Checkpoint } from "./checkpoint.ts";
import type { GivenColumns } from "./csv/layout.ts";
import { openCsv } from "./csv/rows.ts";
import { identityOf, type Job, pace, productsTableOf, type Result } from "./job.ts";
import { jsonlRows } from "./jsonl-rows.ts";
import { type LoadProduct, type Outcome, previewOn } from "./load-product.ts";
import type { DecimalMark } from "./numbers.ts";
import { describeFaults, type Format, formatOf, listed, type Row, shown } from "./row.ts";
import { Snapshot } from "./snapshot.ts";
import { type Survey, survey } from "./survey.ts";
import { emptyTally, rowsIn, summarize, Tally } from "./tally.ts";
import { openWriter } from "./writer.ts";

/** How far the other rows may run ahead of a slow one. */
const MAX_ROWS_AHEAD = 512;
const SAVE_EVERY_MS = 1000;
const REPEATS_NAMED = 5;

interface ImportOptions {
  format?: Format;
  rate: number;
  resume?: boolean;
  dryRun?: boolean;
  encoding: string;
  decimal?: DecimalMark;
  column?: GivenColumns;
  cents?: boolean;
  overwriteStock?: boolean;
}

/** What became of every row up to the one that starts on `line`. */
const Place = z.object({ line: z.int(), tally: Tally });
type Place = z.infer<typeof Place>;

interface Input extends Survey {
  readonly digest: string;
  readonly cells: boolean;
  read(): AsyncIterable<Row>;
}

export async function importCatalog(job: Job, options: ImportOptions): Promise<Result> {
  const cells = formatOf(job.path, options.format) !== "jsonl";
  if (!cells && (options.column || options.cents)) throw new UsageError("--column and --cents are for CSV files.");
  const snapshot = await Snapshot.of(job.path);
  try {
    const note = (text: string) => job.stage.terminal.say(text);
    const text = () => snapshot.text(options.encoding);
    async function* textUntilStopped(): AsyncGenerator<string> {
      for await (const chunk of text()) {
        job.signal.throwIfAborted();
        yield chunk;
      }
    }
    const csv = cells ? await openCsv(textUntilStopped, options.column ?? {}, note) : undefined;
    const rowsOf = csv?.rowsOf ?? jsonlRows;
    const cents = options.cents ?? csv?.cents ?? false;
    const progress = job.stage.terminal.progress("Rows checked");
    const found = await survey(rowsOf(textUntilStopped()), { cells, decimal: options.decimal, cents, note, progress });
    return await load(job, { ...found, digest: snapshot.digest, cells, read: () => rowsOf(text()) }, options);
  } finally {
    await snapshot.close();
  }
}

async function load(job: Job, input: Input, options: ImportOptions): Promise<Result> {
  const { stage, path } = job;
  const { terminal } = stage;
  const { dryRun = false, overwriteStock = false } = options;
  const same = {
    "the file": input.digest,
    "the stack": identityOf(stage),
    "--encoding or --decimal": `${options.encoding} ${options.decimal}`,
    "--column, --cents or --overwrite-stock": JSON.stringify([options.column, options.cents, overwriteStock]),
  };
  const checkpoint = new Checkpoint(path, same, Place);
  const place = options.resume ? await checkpoint.load() : { line: 0, tally: emptyTally() };

  const destination = `${productsTableOf(stage)} of ${stage.name}`;
  if (!dryRun && !isLocal(stage.target)) {
    await terminal.confirm(`Import ${count(input.rows, "row")} into ${destination}?`);
  }
  const writer = dryRun ? undefined : await openWriter(stage, overwriteStock);
  const progress = terminal.progress(dryRun ? "Rows compared" : "Rows loaded", input.rows);
  if (place.line > 0)
    terminal.say(`Going on after line ${place.line}. Rows refused up to there: ${place.tally.refused}.`);

  let saving = !dryRun;
  async function save(): Promise<void> {
    if (!saving) return;
    await checkpoint.save(place).catch((error) => {
      saving = false;
      terminal.say(`Warning: progress is not being saved, so a later run starts from the top: ${messageOf(error)}`);
    });
  }

  await save();
  const loadProduct = writer?.loadProduct ?? previewOn(stage, overwriteStock);
  const stoppedBy = await loadRows(job, input, { place, rate: options.rate, loadProduct, progress, save });
  await writer?.finish();
  if (stoppedBy) await save();
  else if (saving) await checkpoint.remove();

  const { tally } = place;
  const summary = summarize(tally, dryRun ? undefined : destination);
  return { summary, counts: { ...tally, dryRun }, refused: tally.refused > 0, stoppedBy, resumable: saving };
}

interface Run {
  readonly place: Place;
  readonly rate: number;
  readonly loadProduct: LoadProduct;
  progress(done: number): void;
  save(): Promise<void>;
}

/** Moves `place` on in the file's order. Returns what stopped it, once the writes that had begun have ended. */
async function loadRows({ signal, stage }: Job, input: Input, { place, rate, loadProduct, progress, save }: Run) {
  const { terminal } = stage;
  const failure = new AbortController();
  const stop = AbortSignal.any([signal, failure.signal]);
  const wait = pace(rate, stop);
  const { line: from, tally } = place;

  async function* pending(): AsyncGenerator<Row> {
    for await (const row of input.read()) {
      if (stop.aborted) return;
      if (row.line > from) yield row;
    }
  }

  /** Undefined if the row is left for a later run. */
  async function settle(row: Row): Promise<Outcome | undefined> {
    if (row.skipped) return { kind: "skipped" };
    const checked = checkRow(row, input.cells ? input.notation : undefined);
    if ("faults" in checked) return { kind: "refused", cause: describeFaults(checked.faults) };
    const { lines = [row.line], differ } = input.repeats.get(checked.id) ?? {};
    if (differ) {
      const cause = `id ${shown(checked.id)} is on lines ${listed(lines, REPEATS_NAMED)}, which differ. Keep one`;
      return { kind: "refused", cause };
    }
    if (row.line !== lines[0]) return { kind: "repeated" };
    await wait(1);
    if (stop.aborted) return undefined;
    return loadProduct(checked).catch((error) => void failure.abort(error));
  }

  function record({ line, values }: Row, { kind, cause, stockKept, stockReplaced }: Outcome): void {
    tally[kind]++;
    if (cause) terminal.say(`line ${line}: ${cause}`);
    if (stockReplaced) tally.stockReplaced++;
    if (!stockKept) return;
    tally.stockKept++;
    terminal.say(`line ${line}: kept the stock of ${shown(values.id)}, which ${stockKept}`);
  }

  const settled = pMapIterable(pending(), async (row) => ({ row, outcome: await settle(row) }), {
    concurrency: MAX_CALLS_AT_ONCE,
    backpressure: MAX_ROWS_AHEAD,
  });
  let gap = false;
  let savedAt = performance.now();
  for await (const { row, outcome } of settled) {
    gap ||= !outcome;
    if (gap || !outcome) continue;
    place.line = row.line;
    record(row, outcome);
    progress(rowsIn(tally));
    if (performance.now() - savedAt < SAVE_EVERY_MS) continue;
    await save();
    savedAt = performance.now();
  }
  return rowsIn(tally) < input.rows ? stop.reason : undefined;
}
