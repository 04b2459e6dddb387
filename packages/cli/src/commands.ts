import { Argument, type Command, InvalidArgumentError, Option } from "commander";
import { auditDefaults, messageOf, positiveDuration } from "../../cache/src/admin/index.ts";
import { audit } from "./commands/audit.ts";
import { bypass } from "./commands/bypass.ts";
import { deleteLetters, listLetters, redriveLetters } from "./commands/dlq.ts";
import { doctor } from "./commands/doctor.ts";
import { rebuildFilter } from "./commands/filter.ts";
import { inspect } from "./commands/inspect.ts";
import { clear, invalidate } from "./commands/invalidate.ts";
import { smoke } from "./commands/smoke.ts";
import { warm } from "./commands/warm.ts";
import type { Outcome } from "./outcome.ts";
import type { Stage } from "./stage.ts";

/** Makes a Commander action, which gets the arguments and then the options, of a command that needs a stage too. */
export type OnStage = <Args extends unknown[]>(
  command: (stage: Stage, ...args: Args) => Promise<Outcome>,
) => (...args: Args) => Promise<void>;

const MAX_READERS = 100;

function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text.trim())) return Number(text);
  throw new InvalidArgumentError("It must be a whole number above 0, in digits only.");
}

function readerCount(text: string): number {
  const readers = wholeNumber(text);
  if (readers >= 2 && readers <= MAX_READERS) return readers;
  throw new InvalidArgumentError(`It must be from 2 to ${MAX_READERS}.`);
}

function share(text: string): number {
  if (Number(text) > 0 && Number(text) < 1) return Number(text);
  throw new InvalidArgumentError("It must be a number such as 0.001.");
}

function duration(text: string): string {
  try {
    positiveDuration(text, "It");
    return text.trim();
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

function bypassState(text: string): string {
  const state = text.trim().toLowerCase();
  if (["on", "off", "status"].includes(state)) return state;
  throw new InvalidArgumentError("It must be on, off or status.");
}

const KEY = `a partition key's value, or JSON such as '{"pk":"a","sk":1}'`;
const table = () => new Option("-t, --table <name>", "the DynamoDB table (default: the stack's products table)");
const loader = () => new Option("--loader <name>", "a loader, in place of a table").conflicts("table");
const file = () => new Option("-f, --file <path>", "more keys, one on each line; - for standard input");

export function addCommands(program: Command, onStage: OnStage): void {
  program
    .command("doctor")
    .description("check the settings, the services and their wiring, and try the promise on the real Redis")
    .addOption(table())
    .option("--wait <duration>", "how long the retry handler may take over a test message", duration, "30s")
    .action(onStage(doctor));

  program
    .command("smoke")
    .description("try the promise end to end on a stage of the catalog, with test products that it then deletes")
    .option("--readers <count>", "how many clients read at once", readerCount, 6)
    .option("--writes <count>", "how many writes they read around", wholeNumber, 20)
    .option("--wait <duration>", "how long a stream or the retry queue may take", duration, "30s")
    .action(onStage(smoke));

  program
    .command("inspect")
    .description("show what Redis holds for a key, and whether the table agrees")
    .argument("<key>", KEY)
    .addOption(table())
    .option("--value", "also print the cached item and the table's")
    .action(onStage(inspect));

  program
    .command("invalidate")
    .description("drop keys or tags from every tier of every container")
    .argument("[keys...]", KEY)
    .addOption(table())
    .addOption(loader())
    .addOption(new Option("--tag", "they are tags, not keys").conflicts(["table", "loader"]))
    .addOption(file())
    .action(onStage(invalidate));

  program
    .command("clear")
    .description("invalidate all of a table or loader")
    .addOption(table())
    .addOption(loader())
    .action(onStage(clear));

  program
    .command("warm")
    .description("load keys into Redis at a bounded rate")
    .argument("[keys...]", KEY)
    .addOption(table())
    .addOption(file())
    .option("--scan <count>", "also the first keys that a scan of the table finds", wholeNumber)
    .option("--per-second <count>", "keys a second", wholeNumber, 1000)
    .option("--ttl <duration>", "the entries' life, if the table's options set one (default: 5m)", duration)
    .action(onStage(warm));

  program
    .command("filter")
    .description("rebuild a table's Bloom filter")
    .command("rebuild")
    .description("scan the table and replace its Bloom filter, while reads and writes go on")
    .addOption(table())
    .option("--rate <rate>", "the table's falsePositiveRate, for when Redis has no filter to take it from", share)
    .action(onStage(rebuildFilter));

  const dlq = program.command("dlq").description("list, redrive or delete dead letters");
  dlq
    .command("list")
    .description("show the dead letters, and leave them in the queue")
    .option("--limit <count>", "the most to show", wholeNumber, 100)
    .action(onStage(listLetters));
  dlq.command("redrive").description("send back all that the retry handler can redo").action(onStage(redriveLetters));
  dlq
    .command("delete")
    .description("delete dead letters that have been dealt with")
    .argument("<ids...>", "as `dlq list` shows them")
    .action(onStage(deleteLetters));

  program
    .command("audit")
    .description("compare cached entries with the table, and invalidate those that stay wrong")
    .addOption(table())
    .option("--sample <count>", "about how many entries to compare", wholeNumber, auditDefaults.sample)
    .addOption(new Option("--all", "compare every entry").conflicts("sample"))
    .option("--recheck-after <duration>", "how long a difference may last", duration, auditDefaults.recheckAfter)
    .action(onStage(audit));

  program
    .command("bypass")
    .description("send every read to the table, without a deployment and even with Redis down")
    .addArgument(new Argument("[state]", "on, off or status").argParser(bypassState).default("status"))
    .action(onStage(bypass));
}
