// A pattern that matches nothing would let every import through without a word, so each rule is shown a fault.
import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

const repository = join(import.meta.dirname, "..");

/** Each file, and what it imports. */
const refused = {
  "packages/cli/src/commands/a.ts": "../../../cache/src/coherence/shard.ts",
  "packages/cli/src/b.ts": "../../functions/src/index.ts",
  "packages/transfer/src/a.ts": "../../cli/src/stage.ts",
  "packages/functions/src/a.ts": "../../cache/src/admin/index.ts",
  "stacks/a.ts": "../packages/sst/src/alarms.ts",
  "packages/cache/src/a.ts": "../../cli/src/index.ts",
  "packages/cache/src/parts.ts": "unstale/local",
  "packages/cache/src/table/a.ts": "../locks/locks.ts",
  "packages/cache/src/read/a.ts": "../limiter/limiter.ts",
  "packages/cache/src/b.ts": "./counter/counter.ts",
  "packages/cache/src/read/hen.ts": "./egg.ts",
  "packages/cache/src/read/egg.ts": "./hen.ts",
};
const allowed = {
  "packages/cli/src/c.ts": "../../cache/src/admin/index.ts",
  "packages/transfer/src/b.ts": "../../cli/src/index.ts",
  "packages/cache/src/cache.ts": "./locks/locks.ts",
};

test("the linter refuses imports past an entry point and cycles, also of types", () => {
  const folder = mkdtempSync(join(tmpdir(), "unstale-lint-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  copyFileSync(join(repository, "biome.json"), join(folder, "biome.json"));
  for (const [path, source] of Object.entries({ ...refused, ...allowed })) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), `import type { A as B } from "${source}";\n\nexport type A = B[];\n`);
  }

  const biome = join(repository, "node_modules/.bin/biome");
  const { stdout } = spawnSync(biome, ["lint", "--vcs-enabled=false", "--reporter=json"], { cwd: folder });

  const faulted = JSON.parse(stdout.toString()).diagnostics.map(({ location }) => location.path);
  expect(faulted.sort()).toEqual(Object.keys(refused).sort());
});
