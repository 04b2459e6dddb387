import { PutItemCommand } from "@aws-sdk/client-dynamodb";
import { marshall } from "@aws-sdk/util-dynamodb";
import { expect } from "vitest";
import { type CloudOptions, startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { newProduct } from "../../packages/demo/src/traffic/traffic.ts";

export const patiently = { timeout: 30_000 };

export type Site = Awaited<ReturnType<typeof openSite>>;

/** The local cloud with all its API containers started, as a client sees it. */
export async function openSite(containers: number, options: CloudOptions) {
  const cloud = await startCloud({ ...options, maxContainers: containers });
  const names = await cloud.functions.api.warm(containers);

  /** It carries the API key unless it has headers of its own. */
  async function send(container: string, path: string, request: RequestInit = {}) {
    const { headers: sent = { authorization: `Bearer ${cloud.apiKey}` } } = request;
    const response = await fetch(cloud.url + path, { ...request, headers: { ...sent, "x-container": container } });
    const { status, headers } = response;
    const text = await response.text();
    return { status, headers, tier: headers.get("x-cache"), name: text ? JSON.parse(text).name : undefined };
  }

  const read = (container: string, id: string) => send(container, `/products/${id}`);
  const readEverywhere = (id: string) => Promise.all(names.map((container) => read(container, id)));
  /** The different answers that the containers give. */
  const seen = async (id: string, what = "name") => [...new Set((await readEverywhere(id)).map((one) => one[what]))];

  return {
    ...cloud,
    names,
    send,
    read,
    seen,

    async write(container: string, id: string): Promise<string> {
      const product = newProduct();
      const { status } = await send(container, `/products/${id}`, { method: "PUT", body: JSON.stringify(product) });
      expect(status).toBeOneOf([200, 201]);
      return product.name;
    },

    async writeOutside(id: string): Promise<string> {
      const product = { id, ...newProduct() };
      await cloud.services.dynamo.send(new PutItemCommand({ TableName: cloud.productsTable, Item: marshall(product) }));
      return product.name;
    },

    /** Also waits out a breaker that an earlier fault, or a busy machine, has opened. */
    async cacheEverywhere(id: string): Promise<void> {
      await expect.poll(() => seen(`never-written-${crypto.randomUUID()}`, "tier"), patiently).toEqual(["filter"]);
      await expect.poll(() => seen(id, "tier"), patiently).toEqual(["memory"]);
    },
  };
}
