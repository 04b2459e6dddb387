import { basename, extname, join } from "node:path";
import { build } from "esbuild";

export interface Asset {
  type: string;
  body: string;
}

const types: Record<string, string> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".svg": "image/svg+xml",
};

/** Builds the page in memory, charts included, and returns its files by their path. */
export async function buildAssets(): Promise<Map<string, Asset>> {
  const page = join(import.meta.dirname, "page");
  const { outputFiles } = await build({
    entryPoints: ["index.html", "main.ts", "style.css", "icon.svg"].map((file) => join(page, file)),
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: join(page, "built"),
    write: false,
    bundle: true,
    minify: true,
    format: "esm",
    logLevel: "silent",
  });
  return new Map(
    outputFiles.map(({ path, text }) => [
      `/${basename(path).replace("index.html", "")}`,
      { type: `${types[extname(path)]}; charset=utf-8`, body: text },
    ]),
  );
}
