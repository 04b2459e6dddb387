import { ChangeMessageVisibilityCommand, SendMessageCommand, SQSClient } from "@aws-sdk/client-sqs";
import type { QueuePort } from "./ports.ts";

export function queuePort(given: SQSClient | undefined): QueuePort {
  const client = given ?? new SQSClient({ useQueueUrlAsEndpoint: false });
  return {
    send: (input, abortSignal) => client.send(new SendMessageCommand(input), { abortSignal }),
    postpone: (input, abortSignal) => client.send(new ChangeMessageVisibilityCommand(input), { abortSignal }),
    close: () => (given ? undefined : client.destroy()),
  };
}
