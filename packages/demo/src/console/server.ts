import type { IncomingMessage } from "node:http";
import { Problem } from "../../../functions/src/index.ts";
import { listen, type Stoppable } from "../../../local/src/hosting.ts";
import { type Asset, buildAssets } from "./assets.ts";
import type { Stack } from "./backstage.ts";
import { parseCommand } from "./commands.ts";
import { Session } from "./session.ts";

const MAX_COMMAND_BYTES = 4096;

const headers = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
};

/**
 * Serves the console on a free loopback port. Nothing is built or started until a browser asks, and it is all undone
 * once no page has asked for `idleMs`.
 */
export async function startConsole(stack: Stack, idleMs = 60_000): Promise<{ url: string } & Stoppable> {
  let assets: Promise<Map<string, Asset>> | undefined;
  let session: Session | undefined;
  let idle: NodeJS.Timeout | undefined;
  let closing: Promise<unknown> = Promise.resolve();
  let stopped = false;

  function closeSession(): void {
    clearTimeout(idle);
    if (session) closing = session.close().catch(console.error);
    session = undefined;
  }

  async function answer(request: IncomingMessage, body: Buffer | undefined): Promise<Asset> {
    const { host, origin } = request.headers;
    // A name that someone else controls can be made to point here, and its pages would count as this origin.
    if (host !== `127.0.0.1:${listener.port}` && host !== `localhost:${listener.port}`) {
      throw new Problem(403, `The console answers only at ${listener.url}`);
    }
    if (request.method === "GET") {
      assets ??= buildAssets();
      const asset = (await assets).get(request.url?.split("?")[0] ?? "");
      if (asset) return asset;
    }
    if (request.method !== "POST" || request.url !== "/commands") throw new Problem(404, "There is no such page.");
    // Even looking is a POST, because a browser always says which page sent one.
    if (origin !== `http://${host}`) throw new Problem(403, "Only the console's own page may send commands.");
    if (!body) throw new Problem(413, `A command has at most ${MAX_COMMAND_BYTES} bytes.`);
    const command = parseCommand(body);

    // The last session must have removed its products before the next one makes them.
    await closing;
    if (stopped) throw new Problem(503, "The console is stopping.");
    session ??= new Session(stack);
    clearTimeout(idle);
    idle = setTimeout(closeSession, idleMs);
    session.perform(command);
    return { type: "application/json", body: JSON.stringify(session.view()) };
  }

  const listener = await listen({ maxBytes: MAX_COMMAND_BYTES }, async (request, sent, response) => {
    const { type, body } = await answer(request, sent).catch((error: unknown) => {
      if (!(error instanceof Problem)) throw error;
      response.statusCode = error.status;
      return { type: "text/plain; charset=utf-8", body: error.message };
    });
    response.writeHead(response.statusCode, { ...headers, "content-type": type }).end(body);
  });

  return {
    url: listener.url,
    async stop() {
      stopped = true;
      closeSession();
      await Promise.all([listener.close(), closing]);
    },
  };
}
