import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { collect, luaFolders } from "./collect-lua.ts";

test.each(luaFolders)("`npm run lua` has been run since %s was changed", (folder) => {
  expect(readFileSync(join(folder, "modules.ts"), "utf8")).toBe(collect(folder));
});
