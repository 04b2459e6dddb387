import type { ConditionCheck } from "@aws-sdk/client-dynamodb";
import { type Dynamo, failureOf } from "../dynamo/dynamo.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import type { Mode } from "../lock-contract.ts";
import { supportTable } from "../wiring.ts";
import type { Hold } from "./hold.ts";

const MAX_DRAW_MS = 15_000;

/**
 * One lock's latest fence, in the control table. A fenced write is accepted only while that is its own. The item has no
 * TTL: numbers that started again would repeat one that a frozen holder may still have.
 */
export class FenceRecord {
  readonly #dynamo: Dynamo;
  readonly #item: { TableName: string; Key: Attributes };

  constructor(dynamo: Dynamo, table: string, id: string) {
    this.#dynamo = dynamo;
    this.#item = { TableName: table, Key: { [supportTable.partitionKey]: { S: id } } };
  }

  /**
   * Shuts out every earlier writer, and leaves the latest number in `hold.lastFence`, unless the hold is lost first.
   *
   * Late draw: A is granted the lock and stalls, its lock expires, B is granted it and draws, and then A draws. A plain
   * increment would give A the valid fence. So a draw raises only a value that was known while the lock was still held.
   */
  async draw(hold: Hold, mode: Mode): Promise<void> {
    let known = mode === "write" ? hold.lastFence : undefined;
    const retries = this.#dynamo.retries(MAX_DRAW_MS);
    while (known === undefined || !(await this.#raise(known, mode))) {
      if (known !== undefined && !(await retries.afterContention())) {
        throw new UnstaleError(
          "CONTENDED",
          "others kept drawing this lock's fence; do all containers use the same Redis?",
        );
      }
      const { Item } = await this.#dynamo.call("GetItem", { ...this.#item, ConsistentRead: true });
      known = Number(Item?.fence?.N ?? 0);
      if (mode === "read" && Item?.drawnFor?.S !== "write") return;
      if (!(await hold.renew())) return;
    }
    hold.lastFence = known + 1;
    // Had Redis lost the lock during the draw, a reader might have found no fence to cancel.
    if (mode === "write") await hold.renew();
  }

  /** Holds while no one has drawn since `number`. */
  conditionCheck(number: number): ConditionCheck {
    return {
      ...this.#item,
      ConditionExpression: "fence = :fence AND drawnFor = :write",
      ExpressionAttributeValues: { ":fence": { N: String(number) }, ":write": { S: "write" } },
    };
  }

  /** After a lost reply the repeat fails its condition, and the draw goes on to the next number. */
  async #raise(from: number, mode: Mode): Promise<boolean> {
    try {
      await this.#dynamo.call("UpdateItem", {
        ...this.#item,
        UpdateExpression: "SET fence = :to, drawnFor = :mode",
        ConditionExpression: from === 0 ? "attribute_not_exists(fence)" : "fence = :from",
        ExpressionAttributeValues: {
          ...(from > 0 && { ":from": { N: String(from) } }),
          ":to": { N: String(from + 1) },
          ":mode": { S: mode },
        },
      });
      return true;
    } catch (error) {
      if (failureOf((error as Error).cause ?? error).kind === "conflict") return false;
      throw error;
    }
  }
}
