import "../long-deadlines.ts";
import { EventEmitter } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { GetItemCommand } from "@aws-sdk/client-dynamodb";
import { expect, onTestFinished } from "vitest";
import { run } from "../../packages/cli/src/program.ts";
import { startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { byId, createWorld, services } from "../library/world.ts";

/** An empty folder, and the command as it runs there. */
export function createOperator() {
  const folder = mkdtempSync(join(tmpdir(), "unstale-cli-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));

  function save(path: string, content: string | object) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), typeof content === "string" ? content : JSON.stringify(content));
  }

  const signals = new EventEmitter();

  /** With `isTTY`, a person types `input` at a terminal. */
  async function unstale(args: string | string[], { input = "", isTTY = false, env = {} } = {}) {
    const [stdout, stderr] = [new PassThrough(), Object.assign(new PassThrough(), { isTTY })];
    const stdin = Object.assign(Readable.from([Buffer.from(input)]), { isTTY });
    const words = typeof args === "string" ? args.split(" ") : args;
    const code = await run(words, {
      env,
      stdin,
      stdout,
      stderr,
      cwd: () => folder,
      on: signals.on.bind(signals),
      off: signals.off.bind(signals),
    });
    const [out, err] = await Promise.all([text(stdout.end()), text(stderr.end())]);
    return { code, out, err, json: words.includes("--json") ? JSON.parse(out) : undefined };
  }

  return { folder, save, unstale, signals };
}

/** For a stage in which something waits out trust. A pause can then end it, and send any one read to the table. */
export const briefTrust = { options: { trust: "500ms" } };

/** A table with a stream, a container that has used it, and an operator whose stack.json names them. */
export async function createStage({ definition = byId, tableOptions = {}, env = {}, options = {} } = {}) {
  const controlTable = services.env.UNSTALE_CONTROL_TABLE;
  const shared = { controlTable, lease: "80ms", trust: "1m", ...options };
  const world = await createWorld(shared, { ...definition, stream: "new-and-old-images" });
  const table = world.container("app", tableOptions);
  await table.cache.invalidateTag("first use", { wait: false });
  const operator = createOperator();
  const stackEnv = {
    ...services.envFor("operator"),
    UNSTALE_NAMESPACE: world.namespace,
    UNSTALE_RETRY_QUEUE_URL: "",
    PRODUCTS_TABLE: world.name,
    ...env,
  };
  operator.save(".local/stack.json", { env: stackEnv });
  return { world, table, stackEnv, ...operator };
}

/** The catalog with no products and no schedule. Its functions do not mistake a busy machine for an outage. */
export function startQuietCloud(options) {
  return startCloud({ scheduleSeconds: false, seed: false, env: { REDIS_TIMEOUT: "5s" }, ...options });
}

export async function controlItem({ namespace }) {
  const read = { TableName: services.env.UNSTALE_CONTROL_TABLE, Key: { id: { S: `${namespace}:outbox` } } };
  return (await services.dynamo.send(new GetItemCommand(read))).Item;
}

/** The doctor's exit code, and what it says of each check. */
export async function examine({ unstale }, more = "") {
  const { code, json } = await unstale(`doctor --json${more}`);
  return { code, ...Object.fromEntries(json.checks.map(({ name, status, detail }) => [name, `${status}: ${detail}`])) };
}

export const starting = (text) => expect.stringMatching(new RegExp(`^${text}`));

/** Has a Redis run other scripts than it was sent. */
export function alterScripts(alter, { bridge } = services) {
  bridge.intercept(({ body: [command] }) => {
    const script = bridge.scriptOf(command);
    const altered = alter(script, command[0]);
    if (altered !== script) command.splice(0, 2, "EVAL", altered);
  });
}
