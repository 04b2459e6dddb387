import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const SOURCE = join(import.meta.dirname, "../../packages/cache/src");

/**
 * Replaces one piece of the library's TypeScript or Lua, in whichever file has it. Layout does not matter, and the piece is
 * still found after one of its names has been changed. `$&` in the replacement stands for the piece.
 */
export type Edit = readonly [find: string, replacement: string];

interface Token {
  readonly text: string;
  readonly at: number;
}

const NO_MATCH = [];
const NAME = /^#?[A-Za-z_]\w*$/;

function tokensOf(source: string): Token[] {
  const tokens = [...source.matchAll(/#?\w+|\S/g)].map(({ 0: text, index: at }) => ({ text, at }));
  // The formatter adds these when it breaks a line.
  return tokens.filter(({ text }, i) => text !== "," || !")]}".includes(tokens[i + 1]?.text));
}

/** What must be renamed in `pattern` for it to stand in `tokens` at `from`, or undefined if that is not enough. */
function renamesAt(tokens: readonly Token[], from: number, pattern: readonly Token[], most: number) {
  const renames = new Map<string, string>();
  for (const [i, { text }] of pattern.entries()) {
    const found = tokens[from + i]?.text ?? "";
    if ((renames.get(text) ?? text) === found) continue;
    if (renames.size === most || renames.has(text) || !NAME.test(text) || !NAME.test(found)) return undefined;
    renames.set(text, found);
  }
  return renames;
}

let library: Map<string, string> | undefined;
const tokenized = new Map<string, Token[]>();

export function librarySources(): Map<string, string> {
  const paths = () => globSync(`${SOURCE}/**/*.{ts,lua}`).filter((path) => !/(\.test|\/modules)\.ts$/.test(path));
  library ??= new Map(paths().map((path) => [path, readFileSync(path, "utf8")]));
  return library;
}

/** The one file that has the piece, with the edit made. */
export function applyEdit([find, replacement]: Edit, sources = librarySources()): { path: string; contents: string } {
  const pattern = tokensOf(find);
  for (const most of [0, 1]) {
    const matches = [...sources].flatMap(([path, source]) => {
      const tokens = tokenized.get(source) ?? tokensOf(source);
      tokenized.set(source, tokens);
      return tokens.flatMap((first, from) => {
        if (most === 0 && first.text !== pattern[0].text) return NO_MATCH;
        const renames = renamesAt(tokens, from, pattern, most);
        const last = tokens[from + pattern.length - 1];
        return renames ? { path, source, renames, start: first.at, end: last.at + last.text.length } : NO_MATCH;
      });
    });
    if (matches.length > 1) throw new Error(`a mutant must match once, but ${matches.length} places match: ${find}`);
    if (matches.length === 0) continue;
    const [{ path, source, renames, start, end }] = matches;
    const renamed = replacement.replace(/#?\w+/g, (name) => renames.get(name) ?? name);
    return {
      path,
      contents: source.slice(0, start) + renamed.replaceAll("$&", () => source.slice(start, end)) + source.slice(end),
    };
  }
  throw new Error(`a mutant must match once, but nothing matches: ${find}`);
}
