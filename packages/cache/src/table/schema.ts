import type { StandardSchemaV1 } from "@standard-schema/spec";
import { UnstaleError } from "../errors.ts";
import { andThen, type Eventually } from "../eventually.ts";

type Direction = "read" | "written";

function pathOf({ path = [] }: StandardSchemaV1.Issue): string {
  return path.map((step) => String(typeof step === "object" ? step.key : step)).join(".") || "the item";
}

/** The schema's output for an item on its way into the table, or out of it. */
export function conform<Output>(
  schema: StandardSchemaV1<unknown, Output> | undefined,
  item: unknown,
  direction: Direction,
): Eventually<Output> {
  if (!schema) return item as Output;
  return andThen(schema["~standard"].validate(item), (result) => outputOf(result, direction));
}

function outputOf<Output>(result: StandardSchemaV1.Result<Output>, direction: Direction): Output {
  if (!result.issues) return result.value;
  if (direction === "read") {
    // A schema's own messages may quote stored values, which must stay out of logs.
    throw new UnstaleError(
      "INVALID_ITEM",
      `a stored item does not fit the schema at: ${result.issues.map(pathOf).join(", ")}`,
    );
  }
  const problems = result.issues.map((issue) => `${pathOf(issue)}: ${issue.message}`);
  throw new UnstaleError("INVALID_ITEM", `the item does not fit the schema: ${problems.join("; ")}`, {
    cause: result.issues,
  });
}
