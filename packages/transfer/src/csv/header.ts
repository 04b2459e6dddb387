import { UsageError } from "../../../cli/src/index.ts";
import { LINE_END } from "../row.ts";
import { ID_ROLES, plain, ranksOf } from "./headings.ts";

const DELIMITERS = [",", ";", "\t", "|"];
const MAX_TITLE_LINES = 50;

interface Start {
  readonly delimiter: string;
  /** The header's line, and its offset in the text. */
  readonly line: number;
  readonly offset: number;
}

/** How much a line looks like a header when it is split in one way. */
interface Fit {
  readonly cells: number;
  readonly known: number;
  readonly hasId: boolean;
}

/**
 * The header is the first line that names an id and another column. Failing that, it is the line that comes closest,
 * so that the error can say what it lacks. `given` holds the headings that the operator named.
 */
export function findHeader(head: string, given: readonly string[]): Start {
  if (!head.trim()) throw new UsageError("The file is empty.");
  const delimiters = [...(/^"?sep=([^\w\r\n"])/i.exec(head)?.[1] ?? ""), ...DELIMITERS];
  const ends = head.matchAll(LINE_END);
  const candidates: (Start & Fit)[] = [];
  let offset = 0;
  for (const [index, content] of head.split(LINE_END, MAX_TITLE_LINES + 1).entries()) {
    const start = { line: index + 1, offset };
    const candidate = closest(
      delimiters.map((delimiter) => ({ ...start, delimiter, ...fitOf(content.split(delimiter), given) })),
    );
    if (candidate.hasId && candidate.known > 1) return candidate;
    candidates.push(candidate);
    offset += content.length + (ends.next().value?.[0].length ?? 0);
  }
  const closestLine = closest(candidates);
  return closestLine.known > 0 ? closestLine : (candidates.find(({ cells }) => cells > 1) ?? closestLine);
}

function fitOf(cells: readonly string[], given: readonly string[]): Fit {
  const headings = cells.map((cell) => cell.trim()).filter(plain);
  const ranks = headings.map(ranksOf);
  const isGiven = (heading: string) => given.some((other) => plain(other) === plain(heading));
  return {
    cells: headings.length,
    known: headings.filter((heading, index) => ranks[index]?.size || isGiven(heading)).length,
    hasId: ranks.some((roles) => ID_ROLES.some((role) => roles.has(role))),
  };
}

/** The first of those that are equally close. */
function closest<Candidate extends Fit>(candidates: readonly Candidate[]): Candidate {
  return candidates.reduce((best, next) => ((next.known - best.known || next.cells - best.cells) > 0 ? next : best));
}
