import {
  type AttributeValue,
  DescribeTableCommand,
  ResourceNotFoundException,
  type TableDescription,
} from "@aws-sdk/client-dynamodb";
import { base64, checkName, Keys, type KnownTable, messageOf } from "../../cache/src/admin/index.ts";
import { UsageError } from "./outcome.ts";
import type { Stage } from "./stage.ts";

export interface TableOption {
  readonly table?: string;
}

export interface KeyOptions extends TableOption {
  readonly file?: string;
}

function objectIn(text: string): Record<string, unknown> | undefined {
  try {
    return text.startsWith("{") ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/** A table as DynamoDB describes it, which is all that the command can know: the application's options are in code. */
export class DescribedTable implements KnownTable {
  readonly name: string;
  readonly keys: Keys;
  readonly streamed: boolean;
  readonly description: TableDescription;

  static async of(stage: Stage, { table = stage.target.table }: TableOption): Promise<DescribedTable> {
    if (table === undefined) throw new UsageError("Name the table with --table.");
    const TableName = checkName(table.trim(), "a table's name");
    try {
      const { Table: description = {} } = await stage.dynamo.send(new DescribeTableCommand({ TableName }));
      return new DescribedTable(TableName, description);
    } catch (error) {
      if (!(error instanceof ResourceNotFoundException)) throw error;
      throw new UsageError(`There is no table "${TableName}" in ${await stage.dynamo.config.region()}.`);
    }
  }

  private constructor(name: string, description: TableDescription) {
    const schema = description.KeySchema ?? [];
    const named = (role: string) => schema.flatMap((key) => (key.KeyType === role ? `${key.AttributeName}` : []));
    this.name = name;
    this.keys = new Keys([...named("HASH"), ...named("RANGE")]);
    this.description = description;
    this.streamed = description.StreamSpecification?.StreamEnabled === true;
  }

  /** Takes a partition key's value, or a JSON object of the key's attributes. */
  idOf(typed: string): string {
    const { names } = this.keys;
    const text = typed.trim();
    const values = objectIn(text) ?? (names.length === 1 ? { [names[0] as string]: text } : undefined);
    try {
      if (!values) throw new Error(`write it as JSON, as in '{${names.map((name) => `"${name}":"…"`)}}'`);
      const id = this.keys.idOfItem(
        Object.fromEntries(names.map((name) => [name, this.#attribute(name, values[name])])),
      );
      this.keys.check(id);
      return id;
    } catch (error) {
      throw new UsageError(`${JSON.stringify(text.slice(0, 80))} is not a key of ${this.name}: ${messageOf(error)}.`);
    }
  }

  /** As `idOf` takes it. */
  keyText(id: string): string {
    const attributes = Object.entries(this.keys.attributesOf(id));
    const values = attributes.map(([name, { S, N, B }]) => [name, S ?? N ?? base64(B ?? "")] as const);
    const only = values.length === 1 ? values[0]?.[1] : undefined;
    return only !== undefined && only === only.trim() && !objectIn(only)
      ? only
      : JSON.stringify(Object.fromEntries(values));
  }

  #attribute(name: string, value: unknown): AttributeValue {
    const type = this.description.AttributeDefinitions?.find((one) => one.AttributeName === name)?.AttributeType;
    if (value === undefined) throw new Error(`"${name}" is missing`);
    if (typeof value !== "string" && !Number.isSafeInteger(value)) {
      throw new Error(`"${name}" must be a string or a small whole number; put other numbers in quotes`);
    }
    const text = String(value);
    if (type !== "B") return type === "N" ? { N: text } : { S: text };
    const bytes = Buffer.from(text, "base64");
    if (base64(bytes) !== text) throw new Error(`"${name}" is binary, so write it in base64`);
    return { B: bytes };
  }
}

/** The keys on the command line, then those on the lines of `--file`. */
export async function typedKeys(stage: Stage, words: readonly string[], { file }: KeyOptions): Promise<string[]> {
  const lines = file === undefined ? [] : (await stage.terminal.read(file)).split(/[\r\n]+/);
  return [...words, ...lines.filter((line) => line.trim() !== "")];
}
