import type { UpdateItemInput } from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";

// Nothing is validated here: what an update would do matters only if DynamoDB takes it.

const VERB = /^(set|remove|add|delete)$/i;
const ENDS_OPERAND = /[\w)\]]$/;

/** What an update does to the attributes at the top of an item. */
export interface Effects {
  readonly set: Attributes;
  readonly remove: readonly string[];
  /** Those whose new value only DynamoDB knows. */
  readonly computed: ReadonlySet<string>;
  /** All three kinds. */
  readonly touched: ReadonlySet<string>;
}

export type Update = Pick<
  UpdateItemInput,
  "UpdateExpression" | "ExpressionAttributeNames" | "ExpressionAttributeValues" | "AttributeUpdates"
>;

/** `SET a = :a, b = b + :b` has two. */
interface Action {
  readonly verb: string;
  readonly tokens: string[];
}

function actionsIn(expression: string): Action[] {
  const actions: Action[] = [];
  let depth = 0;
  for (const token of expression.match(/[#:]?\w+|\S/g) ?? []) {
    const action = actions.at(-1);
    if (!action || (VERB.test(token) && ENDS_OPERAND.test(action.tokens.at(-1) ?? ""))) {
      actions.push({ verb: token.toUpperCase(), tokens: [] });
    } else if (token === "," && depth === 0) {
      actions.push({ verb: action.verb, tokens: [] });
    } else {
      if (token === "(") depth++;
      if (token === ")") depth--;
      action.tokens.push(token);
    }
  }
  return actions;
}

export function effectsOf(update: Update): Effects {
  const { UpdateExpression = "", ExpressionAttributeNames, ExpressionAttributeValues, AttributeUpdates } = update;
  const set = new Map<string, Attributes[string]>();
  const remove: string[] = [];
  const computed = new Set(Object.keys(AttributeUpdates ?? {}));
  for (const { verb, tokens } of actionsIn(UpdateExpression)) {
    const [path = "", sign, operand = ""] = tokens;
    const name = path.startsWith("#") ? (ExpressionAttributeNames?.[path] ?? path) : path;
    const isPlain = verb === "SET" && sign === "=" && tokens.length === 3 && operand.startsWith(":");
    const value = isPlain ? ExpressionAttributeValues?.[operand] : undefined;
    if (value) set.set(name, value);
    else if (verb === "REMOVE" && tokens.length === 1) remove.push(name);
    else computed.add(name);
  }
  return { set: Object.fromEntries(set), remove, computed, touched: new Set([...set.keys(), ...remove, ...computed]) };
}
