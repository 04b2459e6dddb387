import type { IncomingMessage } from "node:http";
import { buildApp } from "fauxqs";
import { type AwsBody, AwsError, awsContentType, errorReply, parseAwsCall, region } from "./aws.ts";
import { type Call, Endpoint, type Reply } from "./endpoint.ts";

const faults = {
  error: new AwsError("InternalError", "Internal server error", {}, 500),
  throttle: new AwsError("RequestThrottled", "Rate exceeded", {}, 403),
  quota: new AwsError("OverLimit", "The queue is over a limit", {}, 403),
};

/** What a queue made by SST, Pulumi or Terraform takes unless it is set to more. */
const defaultAttributes = { MaximumMessageSize: "262144" };

/** SQS, served by fauxqs in this process. */
export class QueueFront extends Endpoint<AwsBody, keyof typeof faults> {
  /** Caps message delays and visibility timeouts, so that a test need not wait out a backoff. */
  maxWaitSeconds = Infinity;
  readonly #app = buildApp({ logger: false, defaultRegion: region });

  static async start(): Promise<QueueFront> {
    const queue = new QueueFront();
    await queue.listen(2 * 1024 * 1024, awsContentType);
    return queue;
  }

  /** Calls SQS as AWS's own services do: no fault applies, and nothing is counted. */
  async direct<Output>(operation: string, body: AwsBody): Promise<Output> {
    const reply = await this.#forward(operation, body);
    if (reply.status !== 200) throw new Error(`${operation} failed: ${reply.body}`);
    return JSON.parse(reply.body || "{}");
  }

  /** How many messages a queue holds, counting those that are delayed or being handled. */
  async depth(QueueUrl: string): Promise<number> {
    const AttributeNames = ["", "NotVisible", "Delayed"].map((state) => `ApproximateNumberOfMessages${state}`);
    const reply = await this.direct<{ Attributes: Record<string, string> }>("GetQueueAttributes", {
      QueueUrl,
      AttributeNames,
    });
    return Object.values(reply.Attributes).reduce((sum, count) => sum + Number(count), 0);
  }

  override heal(): void {
    super.heal();
    this.maxWaitSeconds = Infinity;
  }

  override async close(): Promise<void> {
    await super.close();
    await this.#app.close();
  }

  protected parse(request: IncomingMessage, text: string | undefined): Call<AwsBody> | Reply {
    return parseAwsCall(request, text);
  }

  protected async run({ operation, body }: Call<AwsBody>, fault: keyof typeof faults | undefined): Promise<Reply> {
    return fault ? errorReply(faults[fault]) : this.#forward(operation, body);
  }

  async #forward(operation: string, given: AwsBody): Promise<Reply> {
    const body =
      operation === "CreateQueue"
        ? { ...given, Attributes: { ...defaultAttributes, ...(given.Attributes as object) } }
        : given;
    const reply = await this.#app.inject({
      method: "POST",
      url: "/",
      headers: { host: "localhost", "content-type": awsContentType, "x-amz-target": `AmazonSQS.${operation}` },
      payload: JSON.stringify(body, (name, value) =>
        (name === "DelaySeconds" || name === "VisibilityTimeout") && typeof value === "number"
          ? Math.min(value, this.maxWaitSeconds)
          : value,
      ),
    });
    const queryError = reply.headers["x-amzn-query-error"];
    return {
      status: reply.statusCode,
      // Clients send to a queue's own URL, so it has to be this front's.
      body: operation.includes("Queue")
        ? reply.body.replaceAll(`http://sqs.${region}.localhost`, this.url)
        : reply.body,
      headers: queryError ? { "x-amzn-query-error": String(queryError) } : {},
    };
  }
}
