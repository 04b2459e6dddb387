import type * as sdk from "@aws-sdk/client-dynamodb";
import type { ChangeMessageVisibilityCommandInput, SendMessageCommandInput } from "@aws-sdk/client-sqs";
import type { Credentials, HttpRequest } from "../attach/sdk.ts";
import { processWide } from "../process-wide.ts";

export type Attributes = Record<string, sdk.AttributeValue>;

export type Operation =
  | `${"Get" | "Put" | "Update" | "Delete" | "BatchGet" | "BatchWrite"}Item`
  | `Transact${"Get" | "Write"}Items`
  | "Query"
  | "Scan";
type Command<Name extends Operation> = InstanceType<(typeof sdk)[`${Name}Command`]>;
export type Input<Name extends Operation> = Command<Name>["input"];
export type Output<Name extends Operation> = Awaited<
  ReturnType<ReturnType<Command<Name>["resolveMiddleware"]>>
>["output"];

/** Fails as the SDK does: with the error's `name` and its `$metadata`. */
export interface DynamoPort {
  send<Name extends Operation>(operation: Name, input: Input<Name>, signal: AbortSignal): Promise<Output<Name>>;
  /** The request that a read of this table would be, and the client's credentials. Nothing is sent. */
  preview(tableName: string): Promise<{ request: HttpRequest; credentials: Credentials }>;
  close(): void;
}

/** The commands that the cache sends itself. A client that is also attached leaves them alone. */
export const ownCommands = processWide("ownCommands.1", new WeakSet<object>());

export interface QueuePort {
  send(input: SendMessageCommandInput, signal: AbortSignal): Promise<unknown>;
  postpone(input: ChangeMessageVisibilityCommandInput, signal: AbortSignal): Promise<unknown>;
  close(): void;
}

/** A client that is made when first used, since loading the AWS SDK takes longer than the rest of a cold start. */
export class LazyPort<Port extends { close(): void }> {
  readonly #connect: () => Promise<Port>;
  #port: Promise<Port> | undefined;

  constructor(connect: () => Promise<Port>) {
    this.#connect = connect;
  }

  get(): Promise<Port> {
    this.#port ??= this.#connect();
    return this.#port;
  }

  async close(): Promise<void> {
    (await this.#port)?.close();
  }
}
