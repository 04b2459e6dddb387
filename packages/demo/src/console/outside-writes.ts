import type { DynamoDBRecord } from "aws-lambda";
import type { Checker, Value } from "../traffic/checker.ts";

/** The table's stream records after a sequence number. */
export type ReadStream = (after: string) => Promise<DynamoDBRecord[]>;

/**
 * Anyone may edit the console's products through the API or in the table. This finds those writes in the table's stream,
 * and tells the checker that they may be read. Nothing says when they returned, so no read is held to them.
 */
export class OutsideWrites {
  readonly #readStream: ReadStream;
  readonly #checker: Checker;
  readonly #idPart: string;
  /** The console's own writes that the stream has yet to show. */
  readonly #own = new Set<string>();
  #after = "";
  #catchingUp: Promise<void>;

  /** It heeds the products whose ids contain `idPart`, from now on. */
  constructor(readStream: ReadStream, checker: Checker, idPart: string) {
    this.#readStream = readStream;
    this.#checker = checker;
    this.#idPart = idPart;
    this.#catchingUp = this.#takeRecords().then(() => {});
  }

  /** Call it before each of the console's writes, which then rules out the outside writes that came before it. */
  async announceOwn(id: string, name: string): Promise<void> {
    await this.catchUp();
    this.#own.add(`${id} ${name}`);
  }

  catchUp(): Promise<void> {
    this.#catchingUp = this.#catchingUp.then(async () => {
      for (const { dynamodb } of await this.#takeRecords()) {
        const id = dynamodb?.Keys?.id?.S ?? "";
        const [before, after] = [dynamodb?.OldImage, dynamodb?.NewImage].map((image): Value => image?.name?.S);
        const isOwn = this.#own.delete(`${id} ${after}`);
        if (id.includes(this.#idPart) && !isOwn && before !== after) this.#checker.beginWrite(id, after).stored();
      }
    });
    return this.#catchingUp;
  }

  async #takeRecords(): Promise<DynamoDBRecord[]> {
    const records = await this.#readStream(this.#after);
    this.#after = records.at(-1)?.dynamodb?.SequenceNumber ?? this.#after;
    return records;
  }
}
