import type { Duration } from "../duration.ts";

export interface CounterOptions {
  /** A table for counters, with the string partition key `id`, its TTL on `expiresAt` and, for `sweep`, an index. */
  table: string;
}

export interface Level {
  readonly left: number;
  readonly segments: number;
}

export interface ConditionOptions<Current> {
  /** Called with what is stored. Unless it returns true, the write throws `CONDITION_FAILED`. */
  if?: ((current: Current) => boolean) | undefined;
}

export interface ReservationRequest {
  key: string;
  quantity: number;
  /** Without it the reservation stands until it is released. */
  expiresIn?: Duration | undefined;
}

export interface Reservation {
  /** Whether the key holds its quantity. */
  readonly granted: boolean;
  /** Whether an earlier call with this key decided that. A call whose first reply was lost finds that too. */
  readonly repeated: boolean;
  /** When a granted reservation expires, if it does. */
  readonly expireTime?: Date;
}

export interface ReservationStatus {
  readonly quantity: number;
  readonly state: "held" | "confirmed" | "released" | "expired";
  /** When it expires or did. A confirmed or released reservation has none. */
  readonly expireTime?: Date;
}

export type Release = "released" | "already-released" | "not-reserved";

export interface AdditionRequest {
  key: string;
  /** Negative to take units away. */
  units: number;
}

export interface Addition {
  /** False if there were not enough units to take away. */
  readonly added: boolean;
  readonly repeated: boolean;
}

export interface SweepResult {
  /** Reservations whose units were given back. */
  readonly expired: number;
  /** Items that were cleared away. */
  readonly removed: number;
}
