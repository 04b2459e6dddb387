import { execFile } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

/** What npm and vitest tell the programs that they start, and a user's shell would not have. */
const OWN_VARIABLES = /^(NODE_OPTIONS|VITEST.*|npm_(package|lifecycle)_.*|npm_config_(local_prefix|user_agent))$/;

/** Resolves to the command's stdout. */
export async function run(cwd: string, [command, ...args]: string[], variables = {}): Promise<string> {
  const inherited = Object.entries(process.env).filter(([name]) => !OWN_VARIABLES.test(name));
  const env = { ...Object.fromEntries(inherited), ...variables };
  const { stdout } = await promisify(execFile)(command, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout.trim();
}

/** A user's project outside the repository, with the files of `app/`. */
export function createApp(folder: string, variables: () => Record<string, string>) {
  cpSync(join(import.meta.dirname, "app"), folder, { recursive: true });
  return {
    folder,
    run: (...command: string[]) => run(folder, command, variables()),
    /** Calls a file's `handler` in a new process, and gives the result as Node prints it. */
    invoke(file: string, node = process.execPath) {
      const call = `import(${JSON.stringify(join(folder, file))})
        .then((module) => (module.handler ?? module.default.handler)())
        .then((result) => console.log(result))`;
      return this.run(node, "-e", call);
    },
  };
}
