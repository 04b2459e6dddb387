import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { bundling } from "../../packages/functions/src/deployment.ts";
import { bundle } from "../../packages/local/src/hosting.ts";

const repository = join(import.meta.dirname, "../..");

const git = (...args: string[]): Buffer =>
  execFileSync("git", args, { cwd: repository, maxBuffer: 2 ** 28, stdio: "pipe" });

/** Unpacks a commit's sources where they find this checkout's dependencies, and returns the folder. */
export function checkOut(revision: string): string {
  let commit: string;
  try {
    commit = String(git("rev-parse", "--verify", "--end-of-options", `${revision}^{commit}`)).trim();
  } catch {
    throw new Error(
      `This repository has no commit ${revision}. A shallow clone needs \`git fetch --unshallow\` first.`,
    );
  }
  const folder = join(repository, "node_modules/.cache/releases", commit);
  if (existsSync(folder)) return folder;
  const draft = `${folder}.draft`;
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true });
  execFileSync("tar", ["-x", "-C", draft], { input: git("archive", commit, "package.json", "packages") });
  renameSync(draft, folder);
  return folder;
}

export const CURRENT_COMMAND_LINE = join(repository, "packages/cli/src/main.ts");

/** Node runs no TypeScript under node_modules. The result lies as deep as its source, and so finds package.json. */
export function bundleCommandLine(checkout: string): Promise<string> {
  const cli = join(checkout, "packages/cli");
  return bundle(join(cli, "src/main.ts"), join(cli, "built"), { conditions: ["unstale-source"] });
}

/** Builds one of a checkout's handlers into `folder`, and returns the path of the result. */
export function bundleHandler(checkout: string, name: string, folder: string): Promise<string> {
  const options = { ...bundling, conditions: [...bundling.conditions], mainFields: [...bundling.mainFields] };
  return bundle(join(checkout, `packages/functions/src/handlers/${name}.ts`), folder, options);
}
