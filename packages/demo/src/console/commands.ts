import * as z from "zod";
import { NewProduct, Problem } from "../../../functions/src/index.ts";
import type { Command } from "./view.ts";

const schema: z.ZodType<Command> = z.discriminatedUnion("action", [
  z.object({ action: z.enum(["look", "cart", "stampede", "flood", "sale"]) }),
  z.object({ action: z.literal("rename"), name: NewProduct.shape.name }),
  z.object({ action: z.enum(["traffic", "outage", "baseline"]), on: z.boolean() }),
]);

export function parseCommand(body: Buffer): Command {
  try {
    return schema.parse(JSON.parse(body.toString()));
  } catch (error) {
    const issue = error instanceof z.ZodError ? error.issues[0] : undefined;
    throw new Problem(400, issue ? `${issue.path.join(".") || "body"} ${issue.message}` : "The body is not JSON.");
  }
}
