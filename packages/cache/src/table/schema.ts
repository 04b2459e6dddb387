import type { StandardSchemaV1 } from "@standard-schema/spec";
import { UnstaleError } from "../errors.ts";
import { andThen, type Eventually } from "../eventually.ts";

type Issue = StandardSchemaV1.Issue;

function keysOf({ path = [] }: Issue): PropertyKey[] {
  return path.map((step) => (typeof step === "object" ? step.key : step));
}

function pathOf(issue: Issue): string {
  return keysOf(issue).map(String).join(".") || "the item";
}

/**
 * The schema's output for an item on its way into the table, or out of it. `given` holds the attributes that a writer
 * has just given. The others are stored ones, which a schema's issues may quote, and which must stay out of logs.
 */
export function conform<Output>(
  schema: StandardSchemaV1<unknown, Output> | undefined,
  item: unknown,
  given?: object,
): Eventually<Output> {
  if (!schema) return item as Output;
  return andThen(schema["~standard"].validate(item), (result) => {
    if (!result.issues) return result.value;
    if (!given) {
      const paths = result.issues.map(pathOf).join(", ");
      throw new UnstaleError("INVALID_ITEM", `a stored item does not fit the schema at: ${paths}`);
    }
    const issues = given === item ? result.issues : result.issues.map((issue) => withoutStoredValues(issue, given));
    const problems = issues.map((issue) => `${pathOf(issue)}: ${issue.message}`);
    throw new UnstaleError("INVALID_ITEM", `the item does not fit the schema: ${problems.join("; ")}`, {
      cause: issues,
    });
  });
}

/** An issue of the whole item keeps its message, since nothing else would say which rule was broken. */
function withoutStoredValues(issue: Issue, given: object): Issue {
  const path = keysOf(issue);
  const isStored = path[0] !== undefined && !Object.hasOwn(given, path[0]);
  return { path, message: isStored ? "not valid as it is stored, and the update leaves it so" : issue.message };
}
