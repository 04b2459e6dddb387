import { messageOf } from "../../cache/src/admin/index.ts";
import { UsageError } from "../../cli/src/index.ts";
import { LINE_END, MAX_ROW_LENGTH, type Row } from "./row.ts";

export async function* jsonlRows(text: AsyncIterable<string>): AsyncGenerator<Row> {
  let line = 1;
  let rest = "";
  let started = false;

  function* rowsOf(lines: readonly string[]): Generator<Row> {
    for (const content of lines) {
      // Some lines of a JSON document would parse, and load, by themselves.
      if (!started && /^\s*(\[|\{\s*$)/.test(content)) {
        throw new UsageError(`Line ${line} starts a JSON document. Put one product on each line, as jq -c '.[]' does.`);
      }
      if (content.trim()) {
        started = true;
        yield toRow(line, content.trim());
      }
      line++;
    }
  }

  for await (const chunk of text) {
    // A carriage return at the very end waits for its line feed.
    const lines = (rest + chunk).split(new RegExp(`(?!\r$)(?:${LINE_END.source})`));
    rest = lines.pop() ?? "";
    yield* rowsOf(lines);
    if (rest.length > MAX_ROW_LENGTH) throw new UsageError(`Line ${line} is over 1 MB. Put one product on each line.`);
  }
  yield* rowsOf([rest]);
}

function toRow(line: number, content: string): Row {
  try {
    const values = JSON.parse(content);
    if (content.startsWith("{")) return { line, values };
    return { line, values: {}, fault: "must be a JSON object" };
  } catch (error) {
    return { line, values: {}, fault: `is not valid JSON: ${messageOf(error)}` };
  }
}
