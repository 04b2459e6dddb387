import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { compileFunction } from "node:vm";
import { build } from "esbuild";

const SOURCE = join(import.meta.dirname, "../../packages/cache/src");

/** Replaces a piece of one source file. In `find`, a space stands for any white space or none. */
export type Edit = readonly [file: string, find: string, replacement: string];

export type Library = Pick<typeof import("../../packages/cache/src/cache.ts"), "Cache"> &
  Pick<typeof import("../../packages/cache/src/settings.ts"), "resolveSettings"> &
  Pick<typeof import("../../packages/cache/src/dynamo/ports.ts"), "LazyPort"> & {
    /** What `Date.now` means to the library and to @upstash/ratelimit. */
    readonly date: { now: () => number };
  };

function rewrite(source: string, [file, find, replacement]: Edit): string {
  const escaped = find.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = new RegExp(escaped.replaceAll(" ", "\\s*"), "g");
  const matches = source.match(pattern)?.length ?? 0;
  if (matches !== 1) throw new Error(`a mutant must match once, but ${file} has ${matches} of: ${find}`);
  return source.replace(pattern, replacement);
}

/**
 * The library's own source with `edit` applied. Bundling also turns its lazy imports into plain calls, so that none
 * of them finishes at a time of its own.
 */
export async function loadLibrary(edit?: Edit): Promise<Library> {
  const editedPath = edit && join(SOURCE, edit[0]);
  const contents = edit && rewrite(await readFile(editedPath, "utf8"), edit);
  const { outputFiles } = await build({
    stdin: {
      contents: ["cache", "settings", "aws/ports"].map((name) => `export * from "./${name}.ts";`).join(""),
      resolveDir: SOURCE,
    },
    bundle: true,
    write: false,
    format: "cjs",
    platform: "node",
    logLevel: "silent",
    external: ["@aws-sdk/*", "@upstash/redis", "bloom-filters", "lru-cache"],
    supported: { "dynamic-import": false },
    define: { "Date.now": "simulatedDate.now" },
    plugins: [
      {
        name: "edits",
        setup: ({ onLoad }) =>
          onLoad({ filter: /\.ts$/ }, ({ path }) => (path === editedPath ? { contents, loader: "ts" } : undefined)),
      },
    ],
  });
  const module = { exports: {} };
  const date = { now: () => 0 };
  const parameters = ["module", "require", "simulatedDate"];
  compileFunction(outputFiles[0].text, parameters, { filename: "unstale" })(module, createRequire(SOURCE), date);
  return { ...module.exports, date } as Library;
}
