// Writes each folder of Lua sources out as a `modules.ts`, so that users' bundlers need no plugin: `npm run lua`.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const luaFolders: readonly string[] = readdirSync(join(import.meta.dirname, "src"), {
  recursive: true,
  withFileTypes: true,
})
  .filter((entry) => entry.isDirectory() && entry.name === "lua")
  .map(({ parentPath, name }) => join(parentPath, name));

/** The text of a folder's `modules.ts`. Comments and indentation are left out, since every cold start would load them. */
export function collect(folder: string, read = (path: string): string => readFileSync(path, "utf8")): string {
  const files = readdirSync(folder).filter((file) => file.endsWith(".lua"));
  const members = files.sort().map((file) => {
    const lines = read(join(folder, file))
      .split("\n")
      .map((line) => line.trim());
    const code = lines.filter((line) => line !== "" && !line.startsWith("--")).join("\n");
    return `  ${JSON.stringify(file.slice(0, -".lua".length))}: ${JSON.stringify(code)},\n`;
  });
  return `// Made from the .lua files beside it by \`npm run lua\`. Do not edit.\nexport const modules: Readonly<Record<string, string>> = {\n${members.join("")}};\n`;
}

if (import.meta.main) for (const folder of luaFolders) writeFileSync(join(folder, "modules.ts"), collect(folder));
