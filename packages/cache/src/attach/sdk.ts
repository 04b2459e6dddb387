// The parts of an AWS SDK client that attaching relies on. Types only, so that none of the SDK is loaded.

export type Fields = Record<string, unknown>;

export interface HttpRequest {
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number | undefined;
  readonly path: string;
  readonly query?: object | undefined;
  readonly headers: Record<string, string>;
  readonly body?: unknown;
}

export interface Reply {
  readonly response: { readonly statusCode: number; readonly headers: Record<string, string>; body: unknown };
}

/** What ends a middleware stack: it hands a request to the request handler, with the options of its call. */
export type Send = (call: { readonly request: HttpRequest }) => Promise<Reply>;

export interface Command {
  readonly input: unknown;
}

export interface Context {
  readonly commandName?: string;
  readonly __smithy_context?: {
    readonly commandInstance?: object;
    readonly selectedHttpAuthScheme?: AuthScheme;
  };
}

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly expiration?: Date;
}

export interface AuthScheme {
  readonly identity: Credentials;
  readonly httpAuthOption: { readonly signingProperties?: Fields };
  readonly signer: { sign(request: HttpRequest, identity: unknown, properties: Fields): Promise<HttpRequest> };
}

export interface Stack {
  clone(): Stack;
  concat(other: Stack): Stack;
  resolve(send: Send, context: Context): (command: Command) => Promise<unknown>;
}

/** The second argument of `client.send`. */
export interface CallOptions {
  /** The SDK's own, older kind of signal has no listeners. */
  readonly abortSignal?: Pick<AbortSignal, "aborted"> & Partial<AbortSignal>;
  readonly requestTimeout?: number;
}

export interface RequestHandler {
  /** Only the handlers that use Node's own HTTP have it. */
  readonly metadata?: object;
  handle(request: HttpRequest, options?: CallOptions): Promise<Reply>;
  httpHandlerConfigs?(): { readonly requestTimeout?: number };
}

export interface Client {
  readonly config: {
    readonly serviceId?: string;
    readonly requestHandler: RequestHandler;
    streamCollector(body: unknown): Promise<Uint8Array>;
  };
  readonly middlewareStack: Stack;
}
