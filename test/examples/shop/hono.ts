import { Hono, type MiddlewareHandler } from "hono";
import { cache } from "./cache.ts";
import { productPage } from "./shop.ts";

const cached: MiddlewareHandler = async (c, next) => {
  const { body, ...init } = await cache.getOrSet(`hono:${c.req.path}`, async () => {
    await next();
    if (c.res.status >= 500) throw c.error ?? new Error("the route failed");
    return { body: await c.res.text(), status: c.res.status, headers: [...c.res.headers] };
  });
  c.res = new Response(body, init);
};

export const app = new Hono().get("/products/:id", cached, async (c) => {
  const page = await productPage(c.req.param("id"));
  return page ? c.json(page) : c.notFound();
});
