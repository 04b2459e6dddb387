import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { compileFunction } from "node:vm";
import { build } from "esbuild";
import { collect } from "../../packages/cache/collect-lua.ts";
import { ownRoute } from "./attached.ts";
import { applyEdit, type Edit, librarySources, SOURCE } from "./edits.ts";

export type Library = Pick<typeof import("../../packages/cache/src/cache.ts"), "Cache"> &
  Pick<typeof import("../../packages/cache/src/engine.ts"), "cachingEngine"> &
  Pick<typeof import("../../packages/cache/src/settings.ts"), "resolveSettings"> &
  Pick<typeof import("../../packages/cache/src/dynamo/ports.ts"), "LazyPort"> & {
    /** What `Date.now` means to the library and to @upstash/ratelimit. */
    readonly date: { now: () => number };
  };

/** The file that the bundle takes in place of one of its own. */
function editedFile(edit: Edit): { path: string; contents: string } {
  const { path, contents } = applyEdit(edit);
  if (!path.endsWith(".lua")) return { path, contents };
  const read = (other: string) => (other === path ? contents : librarySources().get(other));
  return { path: join(dirname(path), "modules.ts"), contents: collect(dirname(path), read) };
}

/**
 * The library's own source with `edit` applied. Bundling also turns its lazy imports into plain calls, so that none
 * of them finishes at a time of its own.
 */
export async function loadLibrary(edit?: Edit): Promise<Library> {
  const { path: editedPath, contents } = edit ? editedFile(edit) : {};
  await ownRoute();
  const { outputFiles } = await build({
    stdin: {
      contents: ["cache", "engine", "settings", "dynamo/ports"].map((name) => `export * from "./${name}.ts";`).join(""),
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
