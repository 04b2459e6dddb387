import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { type BuildOptions, build } from "esbuild";

interface Built {
  startedAt: number;
  inputs: string[];
  /** The text of each output, by its file's name. */
  files: Record<string, string>;
}

const repository = join(import.meta.dirname, "../../../..");
/** These decide what an import means, and esbuild does not count them among a build's inputs. */
const manifests = ["package.json", "tsconfig.json", "node_modules/.package-lock.json"];

/** Files are stamped by a coarse clock, which runs behind `Date.now()`. */
const STAMP_LAG_MS = 20;

/** By ctime, which also moves when an older file is put in a file's place. */
const isCurrent = ({ startedAt, inputs }: Built): boolean =>
  inputs.every((path) => (statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? Infinity) < startedAt - STAMP_LAG_MS);

/**
 * Builds in memory, or returns the last such build if none of its inputs has changed since. Building every function
 * takes several times as long as the rest of a start. The options are the key, so they must be plain data.
 */
export async function cachedBuild(options: Omit<BuildOptions, "plugins">): Promise<Built["files"]> {
  const key = createHash("sha256").update(JSON.stringify(options)).digest("hex");
  const path = join(repository, "node_modules/.cache/bundles", `${key}.json`);
  if (existsSync(path)) {
    const last: Built = JSON.parse(readFileSync(path, "utf8"));
    if (isCurrent(last)) return last.files;
  }

  const startedAt = Date.now();
  const { metafile, outputFiles } = await build({
    ...options,
    absWorkingDir: repository,
    outdir: "unwritten",
    write: false,
    metafile: true,
  });
  const inputs = [...manifests, ...Object.keys(metafile.inputs)].map((input) => resolve(repository, input));
  const files = Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text]));

  // Another process may be reading or writing the same entry.
  const draft = `${path}.${randomUUID()}`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(draft, JSON.stringify({ startedAt, inputs, files } satisfies Built));
  renameSync(draft, path);
  return files;
}
