import { auditTable } from "../../../cache/src/admin/audit.ts";
import { catchUp } from "../../../cache/src/admin/peek.ts";
import { type Duration, parseDuration } from "../../../cache/src/duration.ts";
import { DescribedTable, type TableOption } from "../described-table.ts";
import { count, type Outcome } from "../outcome.ts";
import type { Stage } from "../stage.ts";

export async function audit(
  stage: Stage,
  options: TableOption & { all?: boolean; sample: number; recheckAfter: Duration },
): Promise<Outcome> {
  const { all, sample, recheckAfter } = options;
  const table = await DescribedTable.of(stage, options);
  const core = await stage.join();
  if (!(await catchUp(core))) throw new Error("The cache is bypassed, so it serves nothing that could be audited.");
  const repaired: string[] = [];
  const { checked, mismatches } = await auditTable(core, table, {
    sample: all ? Number.POSITIVE_INFINITY : sample,
    samplingMs: Number.POSITIVE_INFINITY,
    recheckMs: parseDuration(recheckAfter),
    onProgress: stage.terminal.progress("Entries checked", all ? undefined : sample),
    onSuspects: (suspects) =>
      stage.terminal.say(`${count(suspects, "entry differs", "entries differ")}. Looking again in ${recheckAfter}.`),
    onMismatch: (id) => repaired.push(table.keyText(id)),
  });
  const verdict = mismatches === 0 ? "none is wrong." : `${count(mismatches, "was", "were")} wrong, now invalidated:`;
  return {
    data: { table: table.name, checked, mismatches, repaired },
    lines: [`Checked ${count(checked, "entry", "entries")} of ${table.name}; ${verdict}`, ...repaired],
    failed: mismatches > 0,
  };
}
