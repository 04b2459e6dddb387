import { resolve } from "node:path";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { explain, findTarget, type Host, printable, Stage, Terminal, UsageError } from "../../cli/src/index.ts";
import { FIELDS, type GivenColumns } from "./csv/layout.ts";
import { exportCatalog } from "./export.ts";
import { importCatalog } from "./import.ts";
import type { Job, Result } from "./job.ts";
import { DECIMAL_MARKS } from "./numbers.ts";
import { FORMATS } from "./row.ts";

const EXIT = { done: 0, refused: 1, unusable: 2, stopped: 3 } as const;

const EPILOGUE = `
Exit codes: 0 done; 1 done but for the rows named; 2 could not start, and changed nothing; 3 stopped part of the way.`;

function rate(text: string): number {
  if (/^[1-9]\d{0,5}$/.test(text.trim())) return Number(text);
  throw new InvalidArgumentError("It must be 1 to 999999, in digits only.");
}

function encoding(label: string): string {
  try {
    return new TextDecoder(label).encoding;
  } catch {
    throw new InvalidArgumentError("It must be a name such as utf-8, utf-16le, windows-1252 or shift_jis.");
  }
}

function column(text: string, earlier: GivenColumns = {}): GivenColumns {
  const [, name = "", heading = ""] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  const field = FIELDS.find((known) => known === name.trim().toLowerCase());
  if (!field) throw new InvalidArgumentError(`It must be like price="Net price", for one of ${FIELDS.join(", ")}.`);
  if (field in earlier) throw new InvalidArgumentError(`The column for ${field} is already named.`);
  return { ...earlier, [field]: heading.trim().replace(/^"(.*)"$/s, "$1") };
}

function choice(flags: string, description: string, choices: readonly string[]): Option {
  return new Option(flags, description).choices(choices).argParser((text) => {
    const word = text.trim().toLowerCase();
    if (choices.includes(word)) return word;
    throw new InvalidArgumentError(`It must be one of ${choices.join(", ")}.`);
  });
}

/** npm keeps the options that come before `--`, so `npm run import a.csv --dry-run` would import in earnest. */
function checkNpmKeptNone(command: Command, env: Host["env"]): void {
  const kept = command.options.find(
    (option) => !/^(yes|json)$/.test(option.name()) && env[`npm_config_${option.name().replace("-", "_")}`],
  );
  if (!kept) return;
  throw new UsageError(`npm kept ${kept.long} for itself. Write: npm run ${command.name()} -- <file> ${kept.flags}`);
}

/** Runs `import …` or `export …`, and returns the exit code. */
export async function run(args: readonly string[], host: Host, signal: AbortSignal): Promise<number> {
  const program = new Command("npm run")
    .configureOutput({ writeOut: (text) => host.stdout.write(text), writeErr: (text) => host.stderr.write(text) })
    .exitOverride();
  let exitCode: number = EXIT.done;

  function add<Options>(name: string, perSecond: number, work: (job: Job, options: Options) => Promise<Result>) {
    return program
      .command(name)
      .usage("-- <file> [options]")
      .argument("<file>", "a .csv, .tsv or .jsonl file")
      .addOption(choice("--format <name>", "for a file with another extension", FORMATS))
      .option("--rate <rows>", "the most rows in a second", rate, perSecond)
      .option("--resume", "go on from where an earlier run stopped")
      .option("--stack <file>", "a local stack's stack.json, or a deployed stage's .sst/outputs.json")
      .option("--json", "print the counts as JSON")
      .option("-y, --yes", "do not ask before replacing a file or importing into a deployed stage")
      .addHelpText("after", EPILOGUE)
      .action(async (file: string, options, command: Command) => {
        const underNpm = host.env.npm_lifecycle_event === name;
        if (underNpm) checkNpmKeptNone(command, host.env);
        // npm runs a script in the repository's root, wherever it was typed.
        const typedIn = (underNpm && host.env.INIT_CWD) || host.cwd();
        const terminal = new Terminal(host, options.yes ?? false);
        const target = await findTarget(options.stack && resolve(typedIn, options.stack), host, terminal);
        const stage = new Stage(target, terminal);
        try {
          const result = await work({ stage, path: resolve(typedIn, file), signal }, options);
          const { summary, counts, refused, stoppedBy, resumable } = result;
          terminal.endProgress();
          if (stoppedBy) terminal.say(`Stopped: ${explain(stoppedBy)}`);
          if (stoppedBy && resumable) terminal.say("Run the same command with --resume to go on.");
          host.stdout.write(
            `${options.json ? JSON.stringify({ ...counts, finished: !stoppedBy }) : printable(summary)}\n`,
          );
          if (stoppedBy || refused) exitCode = stoppedBy ? EXIT.stopped : EXIT.refused;
        } finally {
          terminal.endProgress();
          stage.close();
        }
      });
  }

  add("export", 2000, exportCatalog).description("Writes every product to a file.");
  add("import", 500, importCatalog)
    .description("Creates and updates products from a file. It deletes none.")
    .option("--dry-run", "report what would happen, and write nothing")
    .option("--column <field=heading>", 'the column of a field, as in price="Net price"; may be repeated', column)
    .option("--cents", "the prices are in cents")
    .option("--overwrite-stock", "write the file's stock even where the product's is newer")
    .option("--encoding <name>", "the file's encoding", encoding, "utf-8")
    .addOption(choice("--decimal <mark>", "the decimal mark of a CSV file's numbers", DECIMAL_MARKS));

  try {
    await program.parseAsync(args, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.unusable;
    host.stderr.write(`error: ${printable(explain(error))}\n`);
    return EXIT.unusable;
  }
}
