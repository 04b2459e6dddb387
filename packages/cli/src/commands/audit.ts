import { type Duration, parseDuration } from "../../../cache/src/index.ts";
import { DescribedTable, type TableOption } from "../described-table.ts";
import { count, type Outcome } from "../outcome.ts";
import type { Stage } from "../stage.ts";

export async function audit(
  stage: Stage,
  options: TableOption & { all?: boolean; sample: number; recheckAfter: Duration },
): Promise<Outcome> {
  const { all, sample, recheckAfter } = options;
  const table = await DescribedTable.of(stage, options);
  const admin = await stage.admin();
  const repaired: string[] = [];
  const result = await admin.audit(table, {
    sample: all ? Number.POSITIVE_INFINITY : sample,
    samplingMs: Number.POSITIVE_INFINITY,
    recheckMs: parseDuration(recheckAfter),
    onProgress: stage.terminal.progress("Entries checked", all ? undefined : sample),
    onSuspects: (suspects) =>
      stage.terminal.say(`${count(suspects, "entry differs", "entries differ")}. Looking again in ${recheckAfter}.`),
    onMismatch: (id) => repaired.push(table.keyText(id)),
  });
  if (!result) throw new Error("The cache is bypassed, so it serves nothing that could be audited.");
  const { checked, mismatches } = result;
  const verdict = mismatches === 0 ? "none is wrong." : `${count(mismatches, "was", "were")} wrong, now invalidated:`;
  return {
    data: { table: table.name, checked, mismatches, repaired },
    lines: [`Checked ${count(checked, "entry", "entries")} of ${table.name}; ${verdict}`, ...repaired],
    failed: mismatches > 0,
  };
}
