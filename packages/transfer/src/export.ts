import { createHash } from "node:crypto";
import { createReadStream, existsSync, statSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { stringify } from "csv-stringify/sync";
import * as z from "zod";
import { messageOf } from "../../cache/src/admin/index.ts";
import { count, UsageError } from "../../cli/src/index.ts";
import { type Product, toItem, toProduct } from "../../functions/src/index.ts";
import { writeCell } from "./cells.ts";
import { checkRow } from "./check-row.ts";
import { Checkpoint, cannotResume } from "./checkpoint.ts";
import { identityOf, type Job, pace, productsTableOf, type Result } from "./job.ts";
import { NEEDED_TO_CREATE } from "./load-product.ts";
import { COLUMNS, describeFaults, type Format, formatOf, shown } from "./row.ts";

const MAX_PAGE_ITEMS = 1000;

interface ExportOptions {
  format?: Format;
  rate: number;
  resume?: boolean;
}

/** The partial file's length and digest when it held every product up to `after`. */
const Place = z.object({ after: z.string().optional(), exported: z.int(), bytes: z.int().min(0), digest: z.string() });

/** Writes beside the file and renames at the end, so that the file is either whole or as it was. */
export async function exportCatalog(job: Job, options: ExportOptions): Promise<Result> {
  const { stage, path, signal } = job;
  const { terminal } = stage;
  const format = formatOf(path, options.format);
  const tableName = productsTableOf(stage);
  const partialPath = `${path}.unstale-partial`;
  const checkpoint = new Checkpoint(path, { "the stack": identityOf(stage), "the format": format }, Place);
  const place: z.infer<typeof Place> = options.resume ? await checkpoint.load() : { exported: 0, bytes: 0, digest: "" };

  const existing = statSync(path, { throwIfNoEntry: false });
  if (existing && !existing.isFile()) throw new UsageError(`${path} is not a file.`);
  if (existing) await terminal.confirm(`${path} exists. Replace it?`);
  const restart = !options.resume && existsSync(partialPath);
  if (restart) await terminal.confirm(`An export to ${path} is unfinished, and --resume would go on. Start again?`);

  const hash = createHash("sha256");
  if (options.resume) {
    if (!existsSync(partialPath)) cannotResume(`${partialPath} is missing`);
    if (place.bytes > 0)
      for await (const chunk of createReadStream(partialPath, { end: place.bytes - 1 })) hash.update(chunk);
    if (hash.copy().digest("hex") !== place.digest) cannotResume(`${partialPath} has changed`);
  }
  const partial = await open(partialPath, "a", existing?.mode).catch((error) => {
    throw new UsageError(`Cannot write ${path}: ${messageOf(error)}`);
  });

  async function append(text: string): Promise<void> {
    await partial.appendFile(text);
    place.bytes += Buffer.byteLength(text);
    place.digest = hash.update(text).copy().digest("hex");
  }

  const pageItems = Math.min(Math.ceil(options.rate / 4), MAX_PAGE_ITEMS);
  const wait = pace(options.rate, signal);
  let stoppedBy: unknown;
  const progress = terminal.progress("Products exported");
  try {
    await partial.truncate(place.bytes);
    // Without the byte order mark, Excel reads UTF-8 as another encoding.
    if (!options.resume) await append(format === "jsonl" ? "" : `\ufeff${toTable([[...COLUMNS]], format)}`);
    do {
      await checkpoint.save(place);
      await wait(pageItems);
      signal.throwIfAborted();
      const { Items = [], LastEvaluatedKey } = await stage.dynamo.send(
        new ScanCommand({
          TableName: tableName,
          ConsistentRead: true,
          Limit: pageItems,
          ExclusiveStartKey: place.after === undefined ? undefined : { id: { S: place.after } },
        }),
      );
      const products = Items.map((item) => toProduct(toItem(item)));
      await append(toText(products, format));
      for (const warning of products.map(warningFor)) if (warning) terminal.say(warning);
      place.after = LastEvaluatedKey?.id?.S;
      place.exported += products.length;
      progress(place.exported);
    } while (place.after !== undefined);
    await partial.sync();
    if (!existing && existsSync(path)) throw new Error(`${path} was made by something else during the export`);
    await rename(partialPath, path);
    await checkpoint.remove();
  } catch (error) {
    stoppedBy = error;
  } finally {
    await partial.close();
  }
  const { exported } = place;
  const summary = `Exported ${count(exported, "product")} to ${stoppedBy ? partialPath : path}.`;
  return { summary, counts: { exported }, stoppedBy, resumable: true };
}

/** Null, so that importing the line also removes a field that was added since. */
function toJson(product: Product): Record<string, unknown> {
  return { ...product, category: product.category ?? null, description: product.description ?? null };
}

function toText(products: readonly Product[], format: Format): string {
  if (format === "jsonl") return products.map((product) => `${JSON.stringify(toJson(product))}\n`).join("");
  const rows = products.map((product) => COLUMNS.map((column) => writeCell(column, product[column])));
  return toTable(rows, format);
}

function toTable(rows: string[][], format: Format): string {
  const delimiter = format === "tsv" ? "\t" : ",";
  return stringify(rows, { delimiter, record_delimiter: "windows", quoted_match: /^\s|\s$|[;\t\r\n]/ });
}

/** Other programs can store what the API would not. Such an item is exported as it is. */
function warningFor(product: Product): string | undefined {
  const checked = checkRow({ values: toJson(product) });
  const absent = NEEDED_TO_CREATE.filter((field) => product[field] === undefined);
  const faults = "faults" in checked ? checked.faults : absent.map((field) => ({ field, detail: "is missing" }));
  if (faults.length === 0) return undefined;
  return `Warning: ${shown(product.id)} needs mending before it can be imported: ${describeFaults(faults)}`;
}
