import { pMapIterable } from "p-map";
import * as z from "zod";
import { messageOf } from "../../cache/src/errors.ts";
import { count } from "../../cli/src/outcome.ts";
import { MAX_CALLS_AT_ONCE } from "../../cli/src/stage.ts";
import { isLocal } from "../../cli/src/target.ts";
import { checkRow } from "./check-row.ts";
import { Checkpoint } from "./checkpoint.ts";
import { csvRows } from "./csv-rows.ts";
import { identityOf, type Job, pace, productsTableOf, type Result } from "./job.ts";
import { jsonlRows } from "./jsonl-rows.ts";
import { type LoadProduct, type Outcome, previewOn } from "./load-product.ts";
import type { DecimalMark } from "./numbers.ts";
import { describeFaults, type Format, formatOf, type Row, shown } from "./row.ts";
import { Snapshot } from "./snapshot.ts";
import { type Survey, survey } from "./survey.ts";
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
}

/** What became of every row up to the one that starts on `line`. */
const Place = z.object({
  line: z.int(),
  created: z.int(),
  updated: z.int(),
  unchanged: z.int(),
  repeated: z.int(),
  refused: z.int(),
});
type Place = z.infer<typeof Place>;

interface Input extends Survey {
  readonly digest: string;
  readonly cells: boolean;
  read(): AsyncIterable<Row>;
}

export async function importCatalog(job: Job, options: ImportOptions): Promise<Result> {
  const cells = formatOf(job.path, options.format) !== "jsonl";
  const snapshot = await Snapshot.of(job.path);
  const read = (note: (text: string) => void = () => {}) =>
    cells ? csvRows(snapshot.text(options.encoding), note) : jsonlRows(snapshot.text(options.encoding));
  try {
    const show = job.stage.terminal.progress("Rows checked");
    const note = (text: string) => job.stage.terminal.say(text);
    const progress = (rows: number) => {
      job.signal.throwIfAborted();
      show(rows);
    };
    const found = await survey(read(note), { cells, decimal: options.decimal, note, progress });
    return await load(job, { ...found, digest: snapshot.digest, cells, read }, options);
  } finally {
    await snapshot.close();
  }
}

async function load(job: Job, input: Input, options: ImportOptions): Promise<Result> {
  const { stage, path } = job;
  const { terminal } = stage;
  const { dryRun = false } = options;
  const same = {
    "the file": input.digest,
    "the stack": identityOf(stage),
    "--encoding or --decimal": `${options.encoding} ${options.decimal}`,
  };
  const checkpoint = new Checkpoint(path, same, Place);
  const start = { line: 0, created: 0, updated: 0, unchanged: 0, repeated: 0, refused: 0 };
  const place = options.resume ? await checkpoint.load() : start;

  const destination = `${productsTableOf(stage)} of ${stage.name}`;
  if (!dryRun && !isLocal(stage.target)) {
    await terminal.confirm(`Import ${count(input.rows, "row")} into ${destination}?`);
  }
  const writer = dryRun ? undefined : await openWriter(stage);
  const progress = terminal.progress(dryRun ? "Rows compared" : "Rows loaded", input.rows);
  if (place.line > 0) terminal.say(`Going on after line ${place.line}. Rows refused up to there: ${place.refused}.`);

  let saving = !dryRun;
  async function save(): Promise<void> {
    if (!saving) return;
    await checkpoint.save(place).catch((error) => {
      saving = false;
      terminal.say(`Warning: progress is not being saved, so a later run starts from the top: ${messageOf(error)}`);
    });
  }

  await save();
  const loadProduct = writer?.loadProduct ?? previewOn(stage);
  const stoppedBy = await loadRows(job, input, { place, rate: options.rate, loadProduct, progress, save });
  await writer?.finish();
  if (stoppedBy) await save();
  else if (saving) await checkpoint.remove();

  const { line: _line, ...counts } = place;
  const figures = Object.entries(counts).filter(([kind, amount]) => amount > 0 || kind !== "repeated");
  const tally = figures.map(([kind, amount]) => `${amount.toLocaleString("en")} ${kind}`).join(", ");
  const summary = dryRun ? `Dry run, nothing written. Would be: ${tally}.` : `${tally} in ${destination}.`;
  return { summary, counts: { ...counts, dryRun }, refused: place.refused > 0, stoppedBy, resumable: saving };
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
  const from = place.line;

  async function* pending(): AsyncGenerator<Row> {
    for await (const row of input.read()) {
      if (stop.aborted) return;
      if (row.line > from) yield row;
    }
  }

  /** Undefined if the row is left for a later run. */
  async function settle(row: Row): Promise<Outcome | { kind: "repeated" } | undefined> {
    const checked = checkRow(row, input.cells ? input.notation : undefined);
    if ("faults" in checked) return { kind: "refused", cause: describeFaults(checked.faults) };
    const { lines = [row.line], differ } = input.repeats.get(checked.id) ?? {};
    if (differ) {
      const named = `${lines.slice(0, REPEATS_NAMED).join(", ")}${lines.length > REPEATS_NAMED ? " and more" : ""}`;
      return { kind: "refused", cause: `id ${shown(checked.id)} is on lines ${named}, which differ. Keep one` };
    }
    if (row.line !== lines[0]) return { kind: "repeated" };
    await wait(1);
    if (stop.aborted) return undefined;
    return loadProduct(checked.id, checked.fields).catch((error) => void failure.abort(error));
  }

  const settled = pMapIterable(pending(), async (row) => ({ row, outcome: await settle(row) }), {
    concurrency: MAX_CALLS_AT_ONCE,
    backpressure: MAX_ROWS_AHEAD,
  });
  const done = () => place.created + place.updated + place.unchanged + place.repeated + place.refused;
  let gap = false;
  let savedAt = performance.now();
  for await (const { row, outcome } of settled) {
    gap ||= !outcome;
    if (gap || !outcome) continue;
    place.line = row.line;
    place[outcome.kind]++;
    if (outcome.kind === "refused") terminal.say(`line ${row.line}: ${outcome.cause}`);
    if ("stockKept" in outcome && outcome.stockKept) {
      terminal.say(`line ${row.line}: kept the stock of ${shown(row.values.id)}, which has reservations or segments`);
    }
    progress(done());
    if (performance.now() - savedAt < SAVE_EVERY_MS) continue;
    await save();
    savedAt = performance.now();
  }
  return done() < input.rows ? stop.reason : undefined;
}
