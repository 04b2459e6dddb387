import type { AttributeValue, KeysAndAttributes } from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { isReservedWord } from "./reserved-words.ts";

// Every projection of an item is cut from its one cached entry. One that DynamoDB might refuse is left to DynamoDB.

const MAX_EXPRESSION_CHARS = 4096;
const MAX_NAME_BYTES = 255;
const MAX_DEPTH = 32;
const PART = /^(#\w+|[a-z]\w*)((?:\[(?:0|[1-9]\d{0,8})\])*)$/i;

export const PROJECTION_PARAMETERS = ["ProjectionExpression", "ExpressionAttributeNames", "AttributesToGet"] as const;

type Request = Pick<KeysAndAttributes, (typeof PROJECTION_PARAMETERS)[number]>;
type Step = string | number;
/** What is wanted of a map or a list. One without steps stands for the whole value. */
type Selection = Map<Step, Selection>;

function isName(name: unknown): name is string {
  return typeof name === "string" && name !== "" && Buffer.byteLength(name) <= MAX_NAME_BYTES;
}

function pathsInExpression(expression: string, names: Record<string, string> | undefined): Step[][] | undefined {
  if (expression.length > MAX_EXPRESSION_CHARS) return undefined;
  const unused = new Set(Object.keys(names ?? {}));
  if (names !== undefined && unused.size === 0) return undefined;
  const paths: Step[][] = [];
  for (const text of expression.split(",")) {
    const path: Step[] = [];
    if (/[^ -~\t\r\n]/.test(text)) return undefined;
    for (const part of text.trim().split(".")) {
      const [, word, indexes] = PART.exec(part) ?? [];
      if (!isName(word) || isReservedWord(word)) return undefined;
      const name = word.startsWith("#") ? names?.[word] : word;
      if (!isName(name)) return undefined;
      unused.delete(word);
      path.push(name, ...(indexes?.match(/\d+/g) ?? []).map(Number));
    }
    paths.push(path);
  }
  return unused.size === 0 ? paths : undefined;
}

function pathsIn({ ProjectionExpression, ExpressionAttributeNames, AttributesToGet }: Request): Step[][] | undefined {
  if (AttributesToGet === undefined) {
    if (typeof ProjectionExpression !== "string") return undefined;
    return pathsInExpression(ProjectionExpression, ExpressionAttributeNames);
  }
  const alone = ProjectionExpression === undefined && ExpressionAttributeNames === undefined;
  const valid = alone && Array.isArray(AttributesToGet) && AttributesToGet.length > 0 && AttributesToGet.every(isName);
  return valid ? AttributesToGet.map((name) => [name]) : undefined;
}

/** Undefined if one path lies within another, or if two disagree on whether a value is a map or a list. */
function selectionOf(paths: readonly Step[][]): Selection | undefined {
  const root: Selection = new Map();
  for (const path of paths) {
    if (path.length > MAX_DEPTH) return undefined;
    let selection = root;
    for (const [i, step] of path.entries()) {
      const [sibling = step] = selection.keys();
      const existing = selection.get(step);
      if (typeof sibling !== typeof step || (existing && (existing.size === 0 || i === path.length - 1)))
        return undefined;
      const inner: Selection = existing ?? new Map();
      selection.set(step, inner);
      selection = inner;
    }
  }
  return root;
}

function pickFields(fields: Attributes, selection: Selection): Attributes {
  const picked: [Step, AttributeValue][] = [];
  for (const [name, inner] of selection) {
    const value = typeof name === "string" && Object.hasOwn(fields, name) && pick(fields[name], inner);
    if (value) picked.push([name, value]);
  }
  return Object.fromEntries(picked);
}

/** As DynamoDB does, it closes the gaps in a list, and leaves out a map or list in which nothing was found. */
function pick(value: AttributeValue | undefined, selection: Selection): AttributeValue | undefined {
  if (selection.size === 0) return value;
  if (value?.M) {
    const M = pickFields(value.M, selection);
    return Object.keys(M).length > 0 ? { M } : undefined;
  }
  const L = value?.L?.flatMap((element, index) => {
    const inner = selection.get(index);
    return (inner && pick(element, inner)) ?? [];
  });
  return L?.length ? { L } : undefined;
}

/** What a request leaves of an item, or undefined if its projection is not certain to be valid. */
export function projectionOf(request: Request): ((item: Attributes) => Attributes) | undefined {
  if (PROJECTION_PARAMETERS.every((name) => request[name] === undefined)) return (item) => item;
  const paths = pathsIn(request);
  const selection = paths && selectionOf(paths);
  return selection && ((item) => pickFields(item, selection));
}
