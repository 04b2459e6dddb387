export interface Diagnosis {
  /** `skipped`: it could not be checked from here, which says nothing either way. */
  readonly status: "ok" | "warning" | "failed" | "skipped";
  readonly detail: string;
}

const diagnosis =
  (status: Diagnosis["status"]) =>
  (detail: string): Diagnosis => ({ status, detail });

export const ok = diagnosis("ok");
export const warning = diagnosis("warning");
export const failed = diagnosis("failed");
export const skipped = diagnosis("skipped");
