import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { PutItemCommand, ScanCommand } from "@aws-sdk/client-dynamodb";
import { marshall, unmarshall } from "@aws-sdk/util-dynamodb";
import { onTestFinished, vi } from "vitest";
import { Stage } from "../../packages/cli/src/stage.ts";
import { productsTable } from "../../packages/functions/src/deployment.ts";
import { run } from "../../packages/transfer/src/program.ts";

// The local table takes an import's many calls one by one, so on a busy machine the last would miss the usual deadline.
const { get: usualOptions } = Object.getOwnPropertyDescriptor(Stage.prototype, "optionsWithoutRedis");
vi.spyOn(Stage.prototype, "optionsWithoutRedis", "get").mockImplementation(function () {
  return { ...usualOptions.call(this), redisTimeout: "1m", tableTimeout: "1m" };
});

export const HEADER = "id,name,price,stock";

export const manyRows = (length) =>
  [HEADER, ...Array.from({ length }, (_, i) => `p${i},Product ${i},1.50,${i}`)].join("\n");

/** An empty folder, and the commands as they run there against a table, which is a new one unless it is given. */
export async function openDesk(services, given?: string) {
  const table = given ?? (await services.createTable(productsTable));
  const folder = mkdtempSync(join(tmpdir(), "unstale-transfer-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const env = { ...services.envFor("transfer"), PRODUCTS_TABLE: table };

  async function command(line: string, { signal = new AbortController().signal, more = {} } = {}) {
    const [stdout, stderr] = [new PassThrough(), new PassThrough()];
    const host = { env: { ...env, ...more }, stdin: Readable.from([]), stdout, stderr, cwd: () => folder };
    const code = await run([...line.split(" "), "--json"], host, signal);
    const [out, err] = await Promise.all([text(stdout.end()), text(stderr.end())]);
    return { code, err, ...(out && JSON.parse(out)) };
  }

  async function items() {
    const { Items } = await services.dynamo.send(new ScanCommand({ TableName: table }));
    return Items.map((item) => unmarshall(item)).sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  const save = (name, content) => writeFileSync(join(folder, name), content);
  return {
    folder,
    env,
    command,
    save,
    items,
    read: (name) => readFileSync(join(folder, name), "utf8"),
    files: () => readdirSync(folder).sort(),
    putOutside: (item) => services.dynamo.send(new PutItemCommand({ TableName: table, Item: marshall(item) })),
    /** Only the fields that a file carries. */
    products: async () =>
      (await items()).map(({ id, name, price, stock, category, description }) => ({
        id,
        name,
        price,
        stock,
        category,
        description,
      })),
    load(content, options = "", name = "in.csv") {
      save(name, content);
      return command(`import ${name} ${options}`.trim());
    },
  };
}
