import { hash } from "node:crypto";
import type { DynamoPort, LazyPort } from "../dynamo/ports.ts";
import { fromEnvironment } from "../environment.ts";
import type { Runtime } from "../runtime.ts";
import type { Settings } from "../settings.ts";
import { type Attempt, routeOf } from "./attempt.ts";
import type { Credentials } from "./sdk.ts";

// A name may mean another table in each region, account and endpoint. The home table is the one that the cache's own
// client reaches, and its entries have the ids that `cache.table` uses. Those of any other have its place before them.

/** An item's id never starts like this: after its "[" comes S, N or B. */
const AWAY = "[@";
const PLACE_CHARS = 34;

/** How long before they expire the SDK asks for credentials again, and does so for every request. */
const REFRESH_MS = 300_000;
const RECHECK_MS = 1000;

export function withoutPlace(id: string): string {
  return id.startsWith(AWAY) ? id.slice(PLACE_CHARS) : id;
}

export interface PlacesParts {
  readonly runtime: Pick<Runtime, "wallMs">;
  readonly settings: Pick<Settings, "controlTable" | "emit">;
}

interface PlacedTable {
  readonly name: string;
  readonly attachment: { readonly address: string; readonly anyCredentials: boolean };
}

interface Home {
  readonly endpoint: string;
  /** Missing while those of the cache's own client may be a tenant's. */
  readonly credentials: Credentials | undefined;
}

/** Says whose entries a request may be answered from. */
export class Places {
  readonly #parts: PlacesParts;
  readonly #port: LazyPort<DynamoPort>;
  #home: Promise<Home> | undefined;
  #homeUntil = 0;
  #ownCredentials: Credentials | undefined;
  #toldOfForeign = false;

  constructor(parts: PlacesParts, port: LazyPort<DynamoPort>) {
    this.#parts = parts;
    this.#port = port;
  }

  /** What the ids start with, or undefined if the request's credentials get no cached reads. */
  async of({ name, attachment }: PlacedTable, { request, credentials }: Attempt): Promise<string | undefined> {
    const { address, anyCredentials } = attachment;
    const { endpoint, accessKeyId } = routeOf(request);
    if (accessKeyId === undefined) return undefined;
    if (!this.#home || this.#parts.runtime.wallMs() >= this.#homeUntil) this.#home = this.#findHome();
    const home = await this.#home;
    // Nobody checks the signature of a hit, and an access key's id is no secret: every presigned URL shows one.
    const secret = credentials?.accessKeyId === accessKeyId ? credentials.secretAccessKey : undefined;
    const own = accessKeyId === home.credentials?.accessKeyId && secret === home.credentials.secretAccessKey;
    if (own && endpoint === home.endpoint && address === name) return "";
    if (own || anyCredentials || accessKeyId === fromEnvironment("AWS_ACCESS_KEY_ID")) {
      // Each container has an own key of its own, all in one account. Of any other key, not even the account is known.
      const place = JSON.stringify([endpoint, address, own || [accessKeyId, secret]]);
      return (AWAY + hash("sha256", place)).slice(0, PLACE_CHARS);
    }
    if (!this.#toldOfForeign) this.#parts.settings.emit({ type: "foreign-credentials", table: name });
    this.#toldOfForeign = true;
    return undefined;
  }

  async #findHome(): Promise<Home> {
    const { runtime, settings } = this.#parts;
    this.#homeUntil = runtime.wallMs() + RECHECK_MS;
    const { request, credentials } = await (await this.#port.get()).preview(settings.controlTable as string);
    const { endpoint, accessKeyId } = routeOf(request);
    const refreshAt = (credentials.expiration?.getTime() ?? Number.POSITIVE_INFINITY) - REFRESH_MS;
    // Credentials that are asked for on every request, or that middleware put in, may be one tenant's.
    if (refreshAt > runtime.wallMs()) {
      this.#homeUntil = refreshAt;
      if (accessKeyId === credentials.accessKeyId) this.#ownCredentials = credentials;
    }
    return { endpoint, credentials: this.#ownCredentials };
  }
}
