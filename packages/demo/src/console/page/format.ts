import type { Tier } from "../view.ts";

export const tierNames: Record<Tier, string> = {
  memory: "Memory alone",
  confirmed: "Memory, confirmed",
  redis: "Redis",
  filter: "Bloom filter",
  table: "DynamoDB",
};

export const whole = (count: number): string => Math.round(count).toLocaleString("en");

export const percent = (share: number): string =>
  share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });

export const duration = (ms: number): string => `${ms < 10 ? Number(ms.toPrecision(2)) : whole(ms)} ms`;
