import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { build } from "esbuild";
import { expect, onTestFinished, test, vi } from "vitest";
import { cachedBuild } from "./cached-build.ts";

vi.mock("esbuild", { spy: true });

test("a build is used again until a file that it imports changes or goes", async () => {
  const folder = mkdtempSync(join(tmpdir(), "unstale-build-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [entry, imported] = [join(folder, "main.js"), join(folder, "word.js")];
  writeFileSync(entry, 'import "./word.js";');
  writeFileSync(imported, 'console.log("one");');
  const built = async () => (await cachedBuild({ entryPoints: [entry], bundle: true, logLevel: "silent" }))["main.js"];

  // A file from just before a build counts as changed.
  await sleep(50);
  await built();
  vi.mocked(build).mockClear();
  expect(await built()).toContain('"one"');
  expect(build).not.toHaveBeenCalled();

  writeFileSync(imported, 'console.log("two");');
  expect(await built()).toContain('"two"');
  rmSync(imported);
  await expect(built()).rejects.toThrow("word.js");
});
