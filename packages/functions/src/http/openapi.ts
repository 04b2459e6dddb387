import * as z from "zod";
import {
  BatchQuery,
  Id,
  IdempotencyKey,
  ListQuery,
  NewProduct,
  NewReservation,
  Product,
  ProductChanges,
  ProductUpdate,
  Reservation,
  Stock,
  StockAddition,
  StockChanges,
} from "./schemas.ts";

const ProblemDocument = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string(),
  errors: z.array(z.object({ field: z.string(), detail: z.string() })).optional(),
  written: z.enum(["yes", "no", "unknown"]).optional().describe("Whether a failed write was stored."),
});

const Products = z.object({
  items: z.array(Product.nullable()).describe("Null stands for an id in `ids` that no product has."),
  cursor: z.string().nullable().optional().describe("Leads to the next page of a list. Null on the last."),
});

const schemas = {
  Product,
  Products,
  NewProduct,
  ProductChanges,
  ProductUpdate,
  Stock,
  StockChanges,
  StockAddition,
  NewReservation,
  Reservation,
  Problem: ProblemDocument,
};

const PROBLEMS = {
  400: "A field, parameter or id is invalid",
  401: "The API key is missing or wrong",
  403: "The API key may not do this",
  404: "No product has this id, or no reservation this key",
  409: "The id is taken, there is not enough stock, the reservation has ended, or the stock cannot be changed this way",
  412: "If-Match or If-None-Match does not hold",
  413: "The body is too large",
  422: "The Idempotency-Key was first used with another number",
  429: "The client is over its rate limit",
  503: "Try again after Retry-After",
};

type SchemaName = keyof typeof schemas;

function jsonSchema(schema: z.ZodType) {
  const { $schema: _dialect, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}

function content(name: SchemaName, type = "application/json") {
  return { content: { [type]: { schema: { $ref: `#/components/schemas/${name}` } } } };
}

function problems(...statuses: (keyof typeof PROBLEMS)[]) {
  const document = content("Problem", "application/problem+json");
  return Object.fromEntries(statuses.map((status) => [status, { description: PROBLEMS[status], ...document }]));
}

function parameters(place: "path" | "query" | "header", shape: Record<string, z.ZodType>) {
  return Object.entries(shape).map(([name, schema]) => ({
    name,
    in: place,
    required: place === "path",
    schema: jsonSchema(schema),
  }));
}

function header(description: string) {
  return { description, schema: { type: "string" } };
}

const ETag = header("Changes with the content");
const conditions = parameters("header", { "If-Match": z.string(), "If-None-Match": z.string() });
const changed = { 200: { description: "The changed product", headers: { ETag }, ...content("Product") } };
const created = {
  201: { description: "The new product", headers: { ETag, Location: header("Its path") }, ...content("Product") },
};
const saved = { ...changed, ...created, ...problems(409) };

const possiblyStale = {
  "x-possibly-stale": header("Present if the answer was given without knowing that it is current"),
};
const cached = {
  "x-cache": header("Who answered: memory, redis, table or filter"),
  "x-round-trip": header("true if the read had to ask Redis or the table"),
  ...possiblyStale,
};

function read(operationId: string, summary: string, result: SchemaName, { headers = {}, responses = {}, query = {} }) {
  return {
    operationId,
    summary,
    parameters: [...parameters("query", query), ...conditions],
    responses: {
      200: { description: summary, headers: { ETag, ...headers }, ...content(result) },
      304: { description: "If-None-Match names the current content" },
      ...problems(400, 412, 429, 503),
      ...responses,
    },
  };
}

function write(operationId: string, summary: string, responses: object, body?: SchemaName, headers: object[] = []) {
  return {
    operationId,
    summary,
    security: [{ apiKey: [] }],
    parameters: [...headers, ...conditions],
    ...(body && { requestBody: { required: true, ...content(body) } }),
    responses: { ...responses, ...problems(400, 401, 403, 412, 413, 429, 503) },
  };
}

function about(operationId: string, summary: string) {
  return { get: { operationId, summary, responses: { 200: { description: summary }, ...problems(429) } } };
}

const query = { ...BatchQuery.shape, ...ListQuery.shape };
const patched = { ...saved, ...problems(404) };
const stock = {
  200: { description: "What is left to sell", headers: { ETag }, ...content("Stock") },
  ...problems(404, 409),
};
const reservation = { description: "The reservation", headers: { ETag }, ...content("Reservation") };
const reserved = {
  201: { ...reservation, headers: { ETag, Location: header("Its path") } },
  ...problems(404, 409, 422),
};
const released = { 204: { description: "Given back, now or earlier" }, ...problems(404) };
const keyHeader = parameters("header", { "Idempotency-Key": IdempotencyKey }).map((key) => ({
  ...key,
  required: true,
}));

export const openApiDocument = {
  openapi: "3.1.0",
  info: { title: "Product catalog", version: "1" },
  paths: {
    "/products": {
      get: read("listProducts", "Products by id, or a page of them by update time", "Products", {
        headers: cached,
        query,
      }),
      post: write("createProduct", "Make a product", { ...created, ...problems(409) }, "NewProduct"),
    },
    "/products/update": {
      post: write("updateProduct", "Change the given fields of the product in the body", patched, "ProductUpdate"),
    },
    "/products/{id}": {
      parameters: parameters("path", { id: Id }),
      get: read("getProduct", "One product", "Product", { headers: cached, responses: problems(404) }),
      put: write("putProduct", "Make or replace a product", saved, "NewProduct"),
      patch: write("patchProduct", "Change the given fields", patched, "ProductChanges"),
      delete: write("deleteProduct", "Remove a product", { 204: { description: "Removed" }, ...problems(404) }),
    },
    "/products/{id}/stock": {
      parameters: parameters("path", { id: Id }),
      get: {
        ...read("getStock", "What is left to sell", "Stock", { headers: possiblyStale, responses: problems(404) }),
        description: "Without a key, stock in more than 20 segments may miss the reservations of the last 2 seconds.",
        security: [{}, { apiKey: [] }],
      },
      put: write("putStock", "Set the stock, its segments or both", stock, "StockChanges"),
      patch: write(
        "addStock",
        "Change the stock, once for each key",
        { ...stock, ...problems(422) },
        "StockAddition",
        keyHeader,
      ),
    },
    "/products/{id}/reservations": {
      parameters: parameters("path", { id: Id }),
      post: write("reserve", "Take a quantity, once for each key", reserved, "NewReservation", keyHeader),
    },
    "/products/{id}/reservations/{key}": {
      parameters: parameters("path", { id: Id, key: IdempotencyKey }),
      get: {
        ...read("getReservation", "One reservation", "Reservation", { responses: problems(401, 404) }),
        security: [{ apiKey: [] }],
      },
      delete: write("release", "Give a reservation's quantity back, once", released),
    },
    "/products/{id}/reservations/{key}/confirm": {
      parameters: parameters("path", { id: Id, key: IdempotencyKey }),
      post: write("confirm", "Stop a reservation from expiring", { 200: reservation, ...problems(404, 409) }),
    },
    "/health": about("getHealth", "The function is running"),
    "/openapi.json": about("getOpenApi", "This document"),
  },
  components: {
    schemas: Object.fromEntries(Object.entries(schemas).map(([name, schema]) => [name, jsonSchema(schema)])),
    securitySchemes: { apiKey: { type: "http", scheme: "bearer" } },
  },
};
