import { Readable } from "node:stream";
import { failureOf } from "../dynamo/dynamo.ts";
import { UnstaleError } from "../errors.ts";
import { base64 } from "../table/keys.ts";
import type { AuthScheme, Client, Context, Credentials, Fields, HttpRequest, Reply, Send } from "./sdk.ts";

/** Those that belong to one body, and the one that would have a reply compressed. */
const BODY_HEADERS = /^(content-length|x-amz-content-sha256|x-amz-target|accept-encoding)$/i;
const utf8 = new TextDecoder();

/** Where a request goes, and who signed it. */
export interface Route {
  /** With the region. */
  readonly endpoint: string;
  readonly accessKeyId: string | undefined;
}

function headerOf({ headers }: HttpRequest, name: string): string | undefined {
  return headers[name] ?? Object.entries(headers).find(([other]) => other.toLowerCase() === name)?.[1];
}

export function routeOf(request: HttpRequest): Route {
  const { protocol, hostname, port = "", path, query = {} } = request;
  const [, accessKeyId, region] =
    /Credential=([^/]+)\/\d+\/([^/]+)/.exec(headerOf(request, "authorization") ?? "") ?? [];
  const url = `${protocol}//${hostname}:${port}${path}?${JSON.stringify(query)}`;
  return { endpoint: `${url} ${headerOf(request, "host")} ${region}`, accessKeyId };
}

export function operationOf({ commandName }: Context): string | undefined {
  return commandName?.replace(/Command$/, "");
}

function binaryAsText(this: Fields, name: string, value: unknown): unknown {
  const original = this[name];
  return original instanceof Uint8Array ? base64(original) : value;
}

/** One request as it is about to leave a client. A call makes one for each of the SDK's tries. */
export class Attempt {
  readonly request: HttpRequest;
  /** Such as "GetItem". */
  readonly operation: string | undefined;
  /** What `call` has under way. */
  readonly calls = new Set<Promise<unknown>>();
  /** The outcome of one that failed as this request might have, and that the SDK would retry. */
  setback: Promise<Reply> | undefined;
  readonly #config: Client["config"];
  readonly #context: Context;
  readonly #send: Send;

  constructor({ config }: Pick<Client, "config">, context: Context, request: HttpRequest, send: Send) {
    this.request = request;
    this.operation = headerOf(request, "x-amz-target")?.split(".")[1] ?? operationOf(context);
    this.#config = config;
    this.#context = context;
    this.#send = send;
  }

  /** What the client signs with. Middleware may have signed the request again with others. */
  get credentials(): Credentials | undefined {
    return this.#context.__smithy_context?.selectedHttpAuthScheme?.identity;
  }

  /** In DynamoDB's JSON, where binary is base64. Throws if the body is anything else. */
  input(): never {
    const { body } = this.request;
    return JSON.parse(typeof body === "string" ? body : utf8.decode(body as Uint8Array)) as never;
  }

  send(): Promise<Reply> {
    return this.#send({ request: this.request });
  }

  /** Reads a reply to its end, which frees its socket. The reply can still be read again. */
  async receive({ response }: Reply): Promise<Uint8Array> {
    const { body } = response;
    const bytes = body instanceof Uint8Array ? body : await this.#config.streamCollector(body);
    response.body = this.#bodyOf(bytes);
    return bytes;
  }

  /** Undefined if the reply is not JSON, as when its caller asked for it to be compressed. */
  async jsonOf(reply: Reply): Promise<Fields | undefined> {
    const text = utf8.decode(await this.receive(reply));
    try {
      return JSON.parse(text);
    } catch {
      return undefined;
    }
  }

  /** A reply as DynamoDB would send it. */
  replyWith(json: string): Reply {
    const bytes = Buffer.from(json);
    const headers = { "content-type": "application/x-amz-json-1.0", "content-length": String(bytes.length) };
    return { response: { statusCode: 200, headers, body: this.#bodyOf(bytes) } };
  }

  /** Another request, by this one's route and under its call's abort signal and timeout. Throws if it cannot be signed. */
  async changedTo(input: object, operation = this.operation as string): Promise<Attempt> {
    const request = await this.#signed(operation, JSON.stringify(input, binaryAsText));
    return new Attempt({ config: this.#config }, this.#context, request, this.#send);
  }

  /** Sends such a request once, and gives its output. */
  async call<Output>(operation: string, input: object, send = (other: Attempt) => other.send()): Promise<Output> {
    const output = this.changedTo(input, operation).then((other) => this.#outputOf<Output>(send(other)));
    this.calls.add(output);
    try {
      return await output;
    } finally {
      this.calls.delete(output);
    }
  }

  async #outputOf<Output>(sending: Promise<Reply>): Promise<Output> {
    try {
      const reply = await sending;
      const output = JSON.parse(utf8.decode(await this.receive(reply)));
      const httpStatusCode = reply.response.statusCode;
      if (httpStatusCode === 200) return output;
      const name = String(output.__type).split("#").at(-1);
      throw Object.assign(new Error(`DynamoDB answered ${name}`), { name, $metadata: { httpStatusCode } });
    } catch (error) {
      const unanswered = await sending.then(({ response }) => response.statusCode !== 200).catch(() => true);
      if (unanswered && failureOf(error).kind === "transient") this.setback = sending;
      throw error;
    }
  }

  async #signed(operation: string, json: string): Promise<HttpRequest> {
    // A custom handler may know only the kind of body that its SDK makes.
    const body = typeof this.request.body === "string" ? json : Buffer.from(json);
    const headers = {
      ...Object.fromEntries(Object.entries(this.request.headers).filter(([name]) => !BODY_HEADERS.test(name))),
      "content-length": String(Buffer.byteLength(body)),
      "x-amz-target": `DynamoDB_20120810.${operation}`,
    };
    const scheme = this.#context.__smithy_context?.selectedHttpAuthScheme;
    const { signer, identity, httpAuthOption } = scheme as AuthScheme;
    const signed = await signer.sign({ ...this.request, headers, body }, identity, {
      ...httpAuthOption.signingProperties,
    });
    const [wanted, got] = [routeOf(this.request), routeOf(signed)];
    if (got.accessKeyId === wanted.accessKeyId && got.endpoint === wanted.endpoint) return signed;
    throw new UnstaleError("UNAVAILABLE", "the client's signer does not have the credentials that signed this request");
  }

  /** Middleware that reads a body expects the stream that Node's handler gives. The SDK itself also takes bytes. */
  #bodyOf(bytes: Uint8Array): unknown {
    if (!this.#config.requestHandler.metadata) return bytes;
    const stream = new Readable();
    stream.push(bytes);
    stream.push(null);
    return stream;
  }
}
