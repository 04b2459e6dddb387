/** What the page and its server say to each other. It imports nothing, because both compile it. */

/** Here `memory` is a copy that answered alone, and `confirmed` is one that Redis had to confirm first. */
export const tiers = ["memory", "confirmed", "redis", "filter", "table"] as const;
export type Tier = (typeof tiers)[number];

export const modes = ["unstale", "cache-aside"] as const;
export type Mode = (typeof modes)[number];

export const experiments = ["rename", "cart", "stampede", "flood", "sale"] as const;
export type Experiment = (typeof experiments)[number];

/** Products are read all the time and seldom written. A cart is written almost as often as it is read. */
export type Kind = "product" | "cart";

/** The status of a refusal that holds only until the running step has ended. */
export const stepIsRunningStatus = 409;

export type Command =
  | { action: "look" | Exclude<Experiment, "rename"> }
  | { action: "rename"; name: string }
  | { action: "traffic" | "outage" | "baseline"; on: boolean };

/** A time is spent inside the function, and is null for a tier that answered nothing. */
export type TierFigures = Record<Tier, { share: number; medianMs: number | null }>;

export interface Second {
  mode: Mode;
  tiers: TierFigures;
}

/** Of a kind's latest reads and writes. */
export interface KindFigures {
  reads: number;
  tiers: TierFigures;
  writes: number;
  waited: number;
  lastWriteMs: number | null;
}

export const timelineMs = 2000;

/** One container. Its times count from the start of the timeline. */
export interface Lane {
  container: string;
  reads: { atMs: number; tier: Tier; stale: boolean; leaseLeftMs: number }[];
  writes: { fromMs: number; toMs: number; waited: boolean }[];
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
  /** Changes when the figures start afresh. */
  sessionId: string;
  mode: Mode;
  apiUrl: string;
  /** Until each stops by itself. 0 when it is off. */
  secondsLeft: { traffic: number; outage: number };
  /** What must finish before another experiment, or a switch of caches, can begin. */
  busy: Experiment | "baseline" | "opening" | undefined;
  outcomes: Record<Mode, Partial<Record<Experiment, Outcome>>>;
  checked: Record<Mode, { reads: number; stale: number }>;
  recent: { reads: number; tiers: TierFigures };
  kinds: Record<Kind, KindFigures>;
  /** One for each of the last seconds, oldest first. */
  history: Second[];
  lanes: Lane[];
  backstage: Backstage;
  /** Failed or throttled requests of the last seconds, in words. */
  trouble: string | undefined;
}
