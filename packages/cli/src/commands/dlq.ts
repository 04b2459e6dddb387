// StartMessageMoveTask moves all or nothing, and refuses what Lambda put in the queue directly. These commands receive
// each message, and delete it only after they have sent it on, so one that is interrupted loses nothing.
import {
  ChangeMessageVisibilityCommand,
  DeleteMessageCommand,
  ReceiveMessageCommand,
  SendMessageCommand,
} from "@aws-sdk/client-sqs";
import pMap from "p-map";
import { allEnded } from "../all-ended.ts";
import { type DeadLetter, describeLetter } from "../dead-letter.ts";
import { columns, count, type Outcome } from "../outcome.ts";
import { deadLetterQueueUrl, queueAttributes, retryQueueUrl } from "../queues.ts";
import type { Stage } from "../stage.ts";

/** SQS cannot be read without hiding what is read. If the command dies, the messages are back after this. */
const HIDDEN_SECONDS = 120;
const CALLS_AT_ONCE = 10;

interface Visit {
  readonly what: string;
  /** Returns true to have the message deleted. */
  readonly take: (letter: DeadLetter) => boolean | Promise<boolean>;
  readonly limit?: number;
}

/** Shows each message to `take` once. What arrives meanwhile may be left for next time, so that a failing one cannot loop. */
async function visit(stage: Stage, { what, take, limit = Number.POSITIVE_INFINITY }: Visit) {
  const { sqs, target, terminal } = stage;
  const QueueUrl = await deadLetterQueueUrl(stage);
  const depth = Number((await queueAttributes(stage, QueueUrl)).ApproximateNumberOfMessages);
  const progress = terminal.progress(what, Math.min(depth, limit));
  const taken: DeadLetter[] = [];
  const left = new Map<string, DeadLetter>();
  const receipts = new Map<string, string | undefined>();
  // The depth is approximate, so there is room for more than it says.
  const most = Math.min(limit, 2 * depth + 100);
  try {
    for (let seen = 0; seen < most; seen = taken.length + left.size) {
      const { Messages = [] } = await sqs.send(
        new ReceiveMessageCommand({
          QueueUrl,
          MaxNumberOfMessages: Math.min(10, most - seen),
          VisibilityTimeout: HIDDEN_SECONDS,
          // Without a wait, SQS asks only some of its servers.
          WaitTimeSeconds: 1,
          MessageSystemAttributeNames: ["All"],
        }),
      );
      for (const { MessageId, ReceiptHandle } of Messages) receipts.set(`${MessageId}`, ReceiptHandle);
      const unseen = Messages.filter(({ MessageId }) => !left.has(`${MessageId}`));
      if (unseen.length === 0) break;
      const taking = unseen.map(async (message) => {
        const letter = describeLetter(message, target);
        if (!(await take(letter))) return left.set(letter.id, letter);
        await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle: message.ReceiptHandle }));
        receipts.delete(letter.id);
        return taken.push(letter);
      });
      await allEnded(taking);
      progress(taken.length + left.size);
    }
  } finally {
    const release = (ReceiptHandle: string | undefined) =>
      sqs.send(new ChangeMessageVisibilityCommand({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 })).catch(() => {});
    await pMap(receipts.values(), release, { concurrency: CALLS_AT_ONCE });
  }
  return { depth, taken, left: [...left.values()].sort((a, b) => a.sentAt.localeCompare(b.sentAt)) };
}

function rows(letters: readonly DeadLetter[]): string[] {
  if (letters.length === 0) return [];
  const cells = letters.map(({ id, sentAt, kind, redrivable, summary }) => [
    id,
    sentAt,
    kind,
    redrivable ? "yes" : "no",
    summary,
  ]);
  return columns([["ID", "SENT", "KIND", "REDRIVE", "WHAT"], ...cells]);
}

export async function listLetters(stage: Stage, { limit }: { limit: number }): Promise<Outcome> {
  const { depth, left } = await visit(stage, { what: "Reading", take: () => false, limit });
  const total = Math.max(depth, left.length);
  const shown = total > left.length ? `; ${left.length} shown` : "";
  return { data: { total, messages: left }, lines: [...rows(left), `${count(total, "dead letter")}${shown}.`] };
}

export async function redriveLetters(stage: Stage): Promise<Outcome> {
  const QueueUrl = retryQueueUrl(stage);
  const { taken, left } = await visit(stage, {
    what: "Redriving",
    async take({ redrivable, body }) {
      if (redrivable) await stage.sqs.send(new SendMessageCommand({ QueueUrl, MessageBody: body }));
      return redrivable;
    },
  });
  const lines = [`Sent ${count(taken.length, "message")} back to the retry queue.`];
  if (left.length > 0) {
    lines.push(`Left ${left.length} that the retry handler cannot redo. Deal with each, then use \`dlq delete\`:`);
  }
  return { data: { redriven: taken.length, left }, lines: [...lines, ...rows(left)], failed: left.length > 0 };
}

export async function deleteLetters(stage: Stage, typed: readonly string[]): Promise<Outcome> {
  const ids = new Set(typed.map((id) => id.trim().toLowerCase()));
  await stage.terminal.confirm(`Delete ${count(ids.size, "dead letter")} of ${stage.name} for good?`);
  const { taken } = await visit(stage, { what: "Searching", take: ({ id }) => ids.delete(id) });
  const missing = [...ids];
  return {
    data: { deleted: taken, missing },
    lines: [`Deleted ${count(taken.length, "message")}.`, ...missing.map((id) => `There is no message ${id}.`)],
    failed: missing.length > 0,
  };
}
