import { randomUUID } from "node:crypto";
import { type Context, Hono } from "hono";
import type * as z from "zod";
import type { Catalog } from "../../catalog/catalog.ts";
import { deleteProduct, type Precondition, saveProduct } from "../../catalog/product-writes.ts";
import { invalid, Problem, toProblem } from "../../problem.ts";
import { readJson } from "../body.ts";
import { checkWriteConditions } from "../conditions.ts";
import { readProduct } from "../read-product.ts";
import { representProduct } from "../representation.ts";
import { NewProduct, ProductChanges, ProductUpdate, parse } from "../schemas.ts";
import { pathId, type RouteEnv, toResponse, writeResponse } from "./route.ts";

export function productRoutes(catalog: Catalog): Hono<RouteEnv> {
  async function save(id: string, body: z.infer<typeof ProductChanges>, precondition: Precondition): Promise<Response> {
    const { id: givenId, createTime: _createTime, updateTime: _updateTime, ...fields } = body;
    if (givenId && givenId !== id) throw invalid({ field: "id", detail: "in the body differs from that in the path" });
    if (Object.keys(fields).length === 0) throw invalid({ field: "body", detail: "names no field to change" });
    const { item, created } = await saveProduct(catalog, id, fields, { precondition });
    return writeResponse(created ? 201 : 200, representProduct(item), created ? locationOf(id) : {});
  }

  return new Hono<RouteEnv>()
    .post("/products", async (c) => {
      const body = parse(NewProduct, await readJson(c.req), "body");
      const id = body.id ?? randomUUID();
      return save(id, body, (current) => {
        conditionsOf(c)(current);
        if (current) throw new Problem(409, `A product with the id "${id}" exists`);
      }).catch((error: unknown) => {
        // The caller may not know the id, and needs it to find out whether the product was stored.
        const problem = toProblem(error);
        problem.particulars.headers = { ...problem.particulars.headers, ...locationOf(id) };
        throw problem;
      });
    })
    .post("/products/update", async (c) => {
      const body = parse(ProductUpdate, await readJson(c.req), "body");
      return save(body.id, body, conditionsOf(c));
    })
    .get("/products/:id", async (c) => toResponse(await readProduct(catalog, pathId(c), c.env.event.headers)))
    .put("/products/:id", async (c) => {
      const id = pathId(c);
      const body = parse(NewProduct, await readJson(c.req), "body");
      return save(id, { category: null, description: null, ...body }, conditionsOf(c));
    })
    .patch("/products/:id", async (c) =>
      save(pathId(c), parse(ProductChanges, await readJson(c.req), "body"), conditionsOf(c)),
    )
    .delete("/products/:id", async (c) => {
      await deleteProduct(catalog, pathId(c), conditionsOf(c));
      return c.body(null, 204);
    });
}

function conditionsOf(c: Context<RouteEnv>): Precondition {
  return (current) => checkWriteConditions(c.env.event.headers, current && representProduct(current).etag);
}

function locationOf(id: string): { location: string } {
  return { location: `/products/${id}` };
}
