import middy from "@middy/core";
import type { APIGatewayProxyEventV2 as Event } from "aws-lambda";
import { cache } from "./cache.ts";
import { productPage } from "./shop.ts";

async function respond(event: Event) {
  const page = await productPage(event.pathParameters?.id ?? "");
  return { statusCode: page ? 200 : 404, body: JSON.stringify(page ?? null) };
}

export const handler = middy<Event>().handler(async (event) =>
  structuredClone(await cache.getOrSet(`middy:${event.rawPath}`, () => respond(event))),
);
