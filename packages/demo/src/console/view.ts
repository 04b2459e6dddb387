/** What the page and its server say to each other. It imports nothing, because both compile it. */

export type Tier = "memory" | "redis" | "filter" | "table";
export type Mode = "unstale" | "cache-aside";
export type Experiment = "rename" | "stampede" | "flood" | "sale";

export type Command =
  | { action: "look" | Exclude<Experiment, "rename"> }
  | { action: "rename"; name: string }
  | { action: "traffic" | "outage" | "baseline"; on: boolean };

/** A time is spent inside the function, and is null for a tier that answered nothing. */
export type TierFigures = Record<Tier, { share: number; medianMs: number | null }>;

export const timelineMs = 2000;

/** One container. Its times count from the start of the timeline. */
export interface Lane {
  container: string;
  reads: { atMs: number; tier: Tier; stale: boolean; leaseLeftMs: number }[];
  writes: { fromMs: number; toMs: number }[];
  /** Its last answer for the product that the page can rename. */
  shows?: { name: string | undefined; stale: boolean };
}

export interface Backstage {
  streamLagMs: number | null;
  streamBacklog: number;
  outboxWrites: number;
  queued: number;
  deadLetters: number;
}

export interface Outcome {
  good: boolean;
  text: string;
}

export interface View {
  mode: Mode;
  apiUrl: string;
  /** Until each stops by itself. 0 when it is off. */
  secondsLeft: { traffic: number; outage: number };
  /** What must finish before another experiment, or a switch of caches, can begin. */
  busy: Experiment | "baseline" | "opening" | undefined;
  outcomes: Partial<Record<Experiment, Outcome>>;
  checked: Record<Mode, { reads: number; stale: number }>;
  recent: { reads: number; tiers: TierFigures; writeMs: number | null };
  /** One for each of the last seconds, oldest first. */
  history: TierFigures[];
  lanes: Lane[];
  backstage: Backstage;
  /** Failed or throttled requests of the last seconds, in words. */
  trouble: string | undefined;
}
