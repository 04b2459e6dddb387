import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { inventory } from "./inventory.ts";

/** Pulumi marks a value that it encrypts in its state by wrapping it in an object with this key. */
const SECRET_MARK = "4dabf18193072939515e22adb298388d";

/** Runs a bundled config against mocks. It sees `env` and nothing of this process's environment. */
export async function deploy(root: string, bundle: string, stage: string, env: Record<string, string>) {
  const program = join(import.meta.dirname, "deploy-to-mocks.ts");
  const { stdout } = await promisify(execFile)(process.execPath, [program, root, bundle, stage], {
    env: { ...env, AWS_EC2_METADATA_DISABLED: "true", NODE_COMPILE_CACHE: join(root, "compile-cache") },
  });
  const { resources, builds, outputs } = JSON.parse(stdout);

  const inClear = JSON.stringify(JSON.parse(stdout, (_, value) => (value?.[SECRET_MARK] ? "encrypted" : value)));

  return { ...inventory(resources), builds, outputs, inClear };
}

export type Deployment = Awaited<ReturnType<typeof deploy>>;
