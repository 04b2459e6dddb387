import { randomBytes } from "node:crypto";
import { DeleteItemCommand, type DynamoDBClient, PutItemCommand } from "@aws-sdk/client-dynamodb";
import type { DescribedTable } from "../described-table.ts";
import type { Answer, Api } from "./api.ts";

export const STOCK = 4;

const NAME = "Smoke test, not for sale";

export interface Read extends Answer {
  readonly beganAt: number;
  /** 0 while there is no such product. */
  readonly version: number;
}

export interface Site {
  readonly api: Api;
  readonly dynamo: DynamoDBClient;
  readonly table: DescribedTable;
}

/**
 * A product that only this command writes, one write at a time, with the number of the write in its name. So a read is
 * stale if its number is below that of the last write that had returned when it began.
 */
export class TrialProduct {
  readonly id = `unstale-smoke-${randomBytes(6).toString("hex")}`;
  /** That of the last write that was sent. */
  version = 0;
  reads = 0;
  /** Each says what went wrong. */
  readonly staleReads: string[] = [];
  #promised = 0;
  readonly #site: Site;

  constructor(site: Site) {
    this.#site = site;
  }

  async read(): Promise<Read> {
    const [beganAt, promised] = [performance.now(), this.#promised];
    const answer = await this.#site.api.send("GET", this.id, { kind: "read", expected: [200, 404] });
    const version = Number(/\d+$/.exec(`${answer.body.name}`)?.[0] ?? 0);
    this.reads++;
    if (version < promised) {
      this.staleReads.push(`write ${promised} had returned, and a read got write ${version} from ${answer.tier}`);
    }
    return { ...answer, beganAt, version };
  }

  async write(): Promise<Answer> {
    const body = { name: `${NAME} ${++this.version}`, price: "1.00", stock: STOCK };
    const answer = await this.#site.api.send("PUT", this.id, { kind: "write", body, expected: [200, 201] });
    this.#promised = this.version;
    return answer;
  }

  /** Straight to the table. Nothing is promised until the stream has brought it, so it makes no read stale. */
  async writeOutside(): Promise<void> {
    const { dynamo, table } = this.#site;
    const Item = { id: { S: this.id }, name: { S: `${NAME} ${++this.version}` }, price: { N: "1" }, stock: { N: "0" } };
    await dynamo.send(new PutItemCommand({ TableName: table.name, Item }));
  }

  /** Through the API, which also ends its counter. If that is what is broken, the table will do. */
  async remove(): Promise<void> {
    if (this.version === 0) return;
    const { api, dynamo, table } = this.#site;
    await api
      .send("DELETE", this.id, { expected: [204] })
      .catch(() => dynamo.send(new DeleteItemCommand({ TableName: table.name, Key: { id: { S: this.id } } })));
  }
}
