import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

/** Launches `node --version` in a fresh clone, on a machine with Node 20, Valkey and the given shell scripts. */
function launch(scripts: Record<string, string>) {
  const root = mkdtempSync(join(tmpdir(), "unstale-launcher-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  cpSync(import.meta.dirname, join(root, "packages/local/launcher"), { recursive: true });
  cpSync(join(import.meta.dirname, "../run.js"), join(root, "packages/local/run.js"));
  writeFileSync(join(root, "package.json"), '{"type":"module"}');
  mkdirSync(join(root, "bin"));
  for (const [name, body] of Object.entries({ node: "echo v20.0.0", "valkey-server": "echo ' v=8'", ...scripts })) {
    writeFileSync(join(root, "bin", name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${body}\n`, { mode: 0o755 });
  }
  const env = { PATH: join(root, "bin") };
  return spawnSync(process.execPath, ["packages/local/run.js", "node", "--version"], {
    cwd: root,
    env,
    encoding: "utf8",
  });
}

const installs = (bin: string, version: string) =>
  `mkdir -p "${bin}"; printf '#!/bin/sh\\necho ${version}' > "${bin}/node"; chmod +x "${bin}/node"`;
const npm = installs("node_modules/node/bin", "v24-npm");

test("Node comes from conda-forge alone where there is a conda", () => {
  const micromamba = `echo "$*"; [ "$1" = create ] || exit 0; ${installs("$5/bin", "v24-conda")}`;
  const { stdout, stderr } = launch({ micromamba, npm });
  expect(stdout).toBe("v24-conda\n");
  expect(stderr).toContain("--override-channels -c conda-forge nodejs=24");
  expect(stderr).not.toContain("third party");
});

test("a third party's copy is the last resort, and is named as one", () => {
  expect(launch({ npm })).toMatchObject({ stdout: "v24-npm\n", stderr: expect.stringContaining("third party") });
});

test("when nothing works, the message gives a line to run", () => {
  expect(launch({ npm: "exit 1" })).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/Could not install Node 24.*\n\n {2}\w+ install/),
  });
});
