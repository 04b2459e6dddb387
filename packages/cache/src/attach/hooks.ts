import { processWide } from "../process-wide.ts";
import type { CallOptions, Command, Context, HttpRequest, Reply, RequestHandler, Send, Stack } from "./sdk.ts";

// The cache stands behind a client's last middleware, where a request is final and a reply is still bytes. Whatever the
// middleware does, it has done to the request that the cache sees, and will do to the reply that the cache gives.
// No step or priority is sure to come last, so the cache is not itself a middleware.

/** One `client.send`. */
export interface Call {
  readonly command: Command;
  readonly context: Context;
  /** What its middleware would end in. */
  readonly send: Send;
  /** Takes the command through its middleware, which ends in `send`. */
  run(send: Send): Promise<unknown>;
}

/** For each call the SDK joins the client's stack to the command's, and resolves that. Each is now left to `run`. */
export function hookStack(stack: Stack, run: (call: Call) => Promise<unknown>): Stack {
  const { clone, concat, resolve } = stack;
  stack.clone = () => hookStack(clone.call(stack), run);
  stack.concat = (other) => hookStack(concat.call(stack, other), run);
  stack.resolve = (send, context) => (command) =>
    run({ command, context, send, run: (last) => resolve.call(stack, last, context)(command) });
  return stack;
}

type Answer = (options: CallOptions) => Promise<Reply>;

/** Two copies of the library would otherwise hook each other's hooks without end. */
const { diverted, hooks } = processWide("diversions.1", {
  diverted: new WeakMap<HttpRequest, Answer>(),
  hooks: new WeakSet<RequestHandler["handle"]>(),
});

/**
 * Has `answer` stand in for the handler when it is next given this request. Only a handler is told a call's abort
 * signal and timeout. Other clients may share it, and their requests pass.
 */
export function divert(handler: RequestHandler, request: HttpRequest, answer: Answer): void {
  // With two caches on one client, the second has its turn if the first sends the request on.
  if (!diverted.has(request)) diverted.set(request, answer);
  // Other code may have wrapped or replaced the hook, and would then hide the request from it.
  if (!hooks.has(handler.handle)) hookHandler(handler);
}

function hookHandler(handler: RequestHandler): void {
  const { handle } = handler;
  handler.handle = (request, options) => {
    const answer = diverted.get(request);
    diverted.delete(request);
    return answer ? answer(options ?? {}) : handle.call(handler, request, options);
  };
  hooks.add(handler.handle);
}
