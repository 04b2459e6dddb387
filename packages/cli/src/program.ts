import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { UnstaleError } from "../../cache/src/index.ts";
import { addCommands, type OnStage } from "./commands.ts";
import { explain, UsageError } from "./outcome.ts";
import { Stage } from "./stage.ts";
import { findTarget } from "./target.ts";
import { type Host, printable, Terminal } from "./terminal.ts";

const EXIT = { done: 0, failed: 1, usage: 2 } as const;

const EPILOGUE = `
Settings come from --stack; else from the environment, if UNSTALE_NAMESPACE is set; else from .local/stack.json or
.sst/outputs.json. A deployed stage also needs AWS credentials and UPSTASH_REDIS_REST_TOKEN.

Exit codes: 0 done, 1 failed or found a fault, 2 wrong usage or settings.`;

function isMisuse(error: unknown): boolean {
  if (error instanceof UnstaleError) return error.code === "INVALID_OPTION" || error.code === "INVALID_KEY";
  return error instanceof UsageError || error instanceof CommanderError;
}

/** Runs one command line, and returns its exit code. */
export async function run(args: readonly string[], host: Host): Promise<number> {
  const program = new Command("unstale")
    .description("Operates an unstale cache: the local stack, or a deployed stage.")
    .version(createRequire(import.meta.url)("../../../package.json").version)
    .option("--stack <file>", "a local stack's stack.json, or a deployed stage's .sst/outputs.json")
    .option("--json", "print the result, or the error, as JSON")
    .option("-y, --yes", "do not ask before a step that affects all readers or deletes something")
    .addHelpText("after", EPILOGUE)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: (text) => host.stdout.write(text), writeErr: (text) => host.stderr.write(text) })
    .exitOverride();
  const options = () => program.opts<{ stack?: string; json?: boolean; yes?: boolean }>();
  const printJson = (data: object) => host.stdout.write(`${JSON.stringify(data, null, 2)}\n`);
  let exitCode: number = EXIT.done;

  const onStage: OnStage =
    (command) =>
    async (...commandArgs) => {
      const { stack, json, yes = false } = options();
      const terminal = new Terminal(host, yes);
      const stage = new Stage(await findTarget(stack, host, terminal), terminal);
      try {
        const { data, lines, failed } = await command(stage, ...commandArgs).finally(() => terminal.endProgress());
        stage.tellOfTroubles();
        if (json) printJson(data);
        else host.stdout.write(`${lines.map(printable).join("\n")}\n`);
        if (failed) exitCode = EXIT.failed;
      } finally {
        stage.close();
      }
    };
  addCommands(program, onStage);

  try {
    await program.parseAsync(args, { from: "user" });
    return exitCode;
  } catch (error) {
    // Commander has printed its own errors, and ends help and the version by throwing too.
    if (!(error instanceof CommanderError)) host.stderr.write(`error: ${printable(explain(error))}\n`);
    else if (error.exitCode === 0) return EXIT.done;
    if (options().json) printJson({ error: explain(error).replace(/^error: /, "") });
    return isMisuse(error) ? EXIT.usage : EXIT.failed;
  }
}
