// What the routes accept and return. Each message follows the name of its field.
import * as z from "zod";
import { ID_PATTERN, ID_RULE } from "../catalog/product.ts";
import { parseInstant } from "../catalog/time.ts";
import { type FieldError, invalid } from "../problem.ts";
import { decodeCursor } from "./cursor.ts";

const MAX_ITEMS = 100;
const MAX_REPORTED_ERRORS = 10;
const PRICE_PATTERN = /^0*\d{1,8}(\.\d{1,2}0*)?$/;

/** Returns the parsed input, or throws a 400 that names each bad field. `name` stands for the input as a whole. */
export function parse<T>(schema: z.ZodType<T>, input: unknown, name: string): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const errors = result.error.issues.flatMap((issue): FieldError[] =>
    issue.code === "unrecognized_keys"
      ? issue.keys.map((key) => ({ field: key.slice(0, 64), detail: issue.message }))
      : [{ field: z.core.toDotPath(issue.path) || name, detail: issue.message }],
  );
  throw invalid(...errors.slice(0, MAX_REPORTED_ERRORS));
}

function rule(detail: string) {
  return { error: ({ input }: { input?: unknown }) => (input === undefined ? "is required" : detail) };
}

/** Refuses unknown fields, since a misspelt one would otherwise be dropped without a word. */
function fields<Shape extends z.ZodRawShape>(shape: Shape) {
  const unknown = `is not one of ${Object.keys(shape).join(", ")}`;
  return z.strictObject(shape, {
    error: ({ code }) => (code === "unrecognized_keys" ? unknown : "must be a JSON object"),
  });
}

function text(maxLength: number, base = z.string(rule("must be text"))) {
  return base
    .max(maxLength, `must be at most ${maxLength} characters`)
    .refine((value) => value.isWellFormed(), "holds half of a surrogate pair");
}

const trimmed = z.string(rule("must be text")).trim();

function wholeNumber(min: number, max: number) {
  const error = rule(`must be a whole number from ${min} to ${max}, without separators`);
  // "4.000" may mean four thousand.
  const digits = z
    .string()
    .trim()
    .regex(min < 0 ? /^[-+]?\d+(\.00?)?$/ : /^\d+(\.00?)?$/, error)
    .transform(Number);
  const number = z.number().min(min, error).max(max, error).refine(Number.isInteger, error).meta({ type: "integer" });
  return z.union([number, digits.pipe(number)], error);
}

/** Text that `read` turns into a value, or into undefined if it breaks the rule. */
function textOf<T>(read: (value: string) => T | undefined, detail: string) {
  return z.string().transform((value, context) => {
    const result = read(value);
    if (result === undefined) context.addIssue({ code: "custom", message: detail });
    return result ?? z.NEVER;
  });
}

export const Id = z.string().regex(ID_PATTERN, ID_RULE);

const GivenId = z
  .union([trimmed, z.int(ID_RULE).min(0, ID_RULE)], rule(ID_RULE))
  .transform(String)
  .pipe(Id)
  .describe(`The id ${ID_RULE}.`);

const PRICE_RULE = 'must be 0 to 99999999.99 with at most two decimals, written like 19.9 or "19.90"';

// Ten digits survive a double unchanged, so the table gets exactly the digits that were sent.
const Price = z
  .union([trimmed, z.number()], rule(PRICE_RULE))
  .refine((price) => PRICE_PATTERN.test(String(price)), PRICE_RULE)
  .transform((price) => Math.abs(Number(price)))
  .describe(`The price ${PRICE_RULE}.`);

const Category = text(100, trimmed);
const Ignored = z.unknown().optional().describe("Ignored, so that a product that was read can be sent back.");

export const NewProduct = fields({
  id: GivenId.nullish(),
  name: text(200, trimmed).min(1, "must not be empty"),
  price: Price,
  stock: wholeNumber(0, Number.MAX_SAFE_INTEGER),
  category: Category.transform((category) => category || null).nullish(),
  description: text(8000).nullish(),
  createTime: Ignored,
  updateTime: Ignored,
});

export const ProductChanges = NewProduct.partial();
export const ProductUpdate = ProductChanges.extend({ id: GivenId });

export const Product = z.object({
  id: Id,
  name: z.string(),
  price: z.string().meta({ examples: ["19.90"] }),
  stock: z.int(),
  category: z.string().optional(),
  description: z.string().optional(),
  createTime: z.string().optional().describe("Missing if the product was made outside the API."),
  updateTime: z.string().optional().describe("Missing for a moment after a write from outside the API."),
});

const MAX_SEGMENTS = 100;

export const StockChanges = fields({ stock: NewProduct.shape.stock, segments: wholeNumber(1, MAX_SEGMENTS) })
  .partial()
  .refine(({ stock, segments }) => stock !== undefined || segments !== undefined, "must name stock, segments or both");

export const StockAddition = fields({
  add: wholeNumber(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER).describe("Negative to take units away."),
});

export const Stock = z.object({ stock: z.int(), segments: z.int() });

const KEY_RULE = 'must be 1 to 255 printable ASCII characters other than "/" and "?", and more than dots';

/** It must be able to stand in a path. The IETF's draft puts it in quotes, which most clients leave out. */
export const IdempotencyKey = z
  .string(rule(KEY_RULE))
  .trim()
  .overwrite((key) => key.replace(/^"(.*)"$/, "$1").trim())
  .regex(/^(?!\.+$|.*[/?])[ -~]{1,255}$/, KEY_RULE)
  .describe(`The key ${KEY_RULE}. A new reservation's must not contain "#" either.`);

const TEN_YEARS_SECONDS = 3650 * 86_400;

export const NewReservation = fields({
  quantity: wholeNumber(1, Number.MAX_SAFE_INTEGER),
  expiresIn: wholeNumber(1, TEN_YEARS_SECONDS).nullish().describe("In seconds. Without it, it stands until released."),
});

export const Reservation = z.object({
  productId: Id,
  key: z.string(),
  quantity: z.int(),
  state: z.enum(["held", "confirmed", "released", "expired"]),
  expireTime: z.string().optional().describe("When it expires or did. A confirmed or released one has none."),
});

export const BatchQuery = fields({
  ids: z
    .string()
    .transform((ids) => (ids === "" ? [] : ids.replace(/,$/, "").split(",", MAX_ITEMS + 1)))
    .pipe(z.array(trimmed.pipe(Id)).max(MAX_ITEMS, `must name at most ${MAX_ITEMS} products`))
    .describe(`Up to ${MAX_ITEMS} ids, separated by commas. Takes no other parameter.`),
});

const INSTANT_RULE = "must be a real date, year first, or a time with its zone: 2027-01-31 or 2027-01-31T09:30:00Z";

export const ListQuery = fields({
  updatedSince: textOf(parseInstant, INSTANT_RULE).optional().describe(`Inclusive. It ${INSTANT_RULE}.`),
  category: Category.optional().describe("Letter case does not matter."),
  limit: wholeNumber(1, MAX_ITEMS).default(25),
  cursor: textOf(decodeCursor, "must be the cursor of an earlier page, unchanged").optional(),
});
