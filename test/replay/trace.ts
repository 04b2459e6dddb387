import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";

const MAX_BYTES = 256 * 2 ** 20;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

interface Trace {
  /** Each request's product, numbered by first appearance, so that any text can be an id. */
  requests: number[];
  products: number;
}

function textOf(path: string): string {
  const file = readFileSync(path);
  const bytes = file.subarray(0, 2).equals(GZIP_MAGIC) ? gunzipSync(file, { maxOutputLength: MAX_BYTES }) : file;
  if (bytes.length > MAX_BYTES) throw new Error("it is larger than 256 MB");
  return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
}

function parse(text: string): Trace {
  const numbers = new Map<string, number>();
  const requests: number[] = [];
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const id = line.trim();
    if (id === "") continue;
    if (/[\s\p{Cc}]/u.test(id)) throw new Error(`line ${index + 1} is not a single id`);
    if (!numbers.has(id)) numbers.set(id, numbers.size);
    requests.push(numbers.get(id));
  }
  if (requests.length === 0) throw new Error("it holds no ids");
  return { requests, products: numbers.size };
}

export function readTrace(path: string): Trace {
  try {
    return parse(textOf(path));
  } catch (error) {
    const cause = error.code?.startsWith("Z_") ? `its gzip data is damaged (${error.message})` : error.message;
    throw new Error(`Cannot replay ${path}: ${cause}.\nA trace is UTF-8 text with one id a line, plain or gzipped.`);
  }
}
