import { checkOptions, positiveInteger } from "../checks.ts";
import { type Duration, positiveDuration } from "../duration.ts";
import type { ScheduleHandler } from "../handlers/lambda.ts";
import { auditSchedule } from "../wiring.ts";
import type { AuditParts, AuditResult } from "./audit.ts";

export type { AuditResult };

export const auditDefaults = { sample: 1000, recheckAfter: "20s" } as const;

/** Of the time that the wait leaves. The rest is for the second look and the repair. */
const SAMPLING_SHARE = 0.5;

export interface AuditOptions {
  /** About how many entries of each table a run compares. Default: 1,000. */
  sample?: number;
  /** How long a difference may last before it counts. Keep it above the stream's lag. Default: 20s. */
  recheckAfter?: Duration;
}

/** The options, checked. */
export interface AuditTerms {
  readonly sample: number;
  readonly recheckMs: number;
}

export function auditTermsOf(options: AuditOptions = {}): AuditTerms {
  checkOptions(options, { sample: true, recheckAfter: true }, "auditHandler");
  return {
    sample: positiveInteger(options.sample ?? auditDefaults.sample, "sample"),
    recheckMs: positiveDuration(options.recheckAfter ?? auditDefaults.recheckAfter, "recheckAfter"),
  };
}

/** Audits every registered or attached table. Run it on a schedule; each run goes on where the last one stopped. */
export function auditHandler(
  parts: AuditParts,
  { sample, recheckMs }: AuditTerms,
): ScheduleHandler<Record<string, AuditResult>> {
  return async (_event, context) => {
    const { auditTable } = await import("./audit.ts");
    const remainingMs = context?.getRemainingTimeInMillis() ?? 1000 * auditSchedule.timeoutSeconds;
    const plan = { sample, recheckMs, samplingMs: SAMPLING_SHARE * (remainingMs - recheckMs) };
    const audits = parts.tables.all.map(async (table) => [table.name, await auditTable(parts, table, plan)] as const);
    await Promise.allSettled(audits);
    return Object.fromEntries(await Promise.all(audits));
  };
}
