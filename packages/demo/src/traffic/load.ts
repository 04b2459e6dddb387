import { setTimeout as sleep } from "node:timers/promises";

/** Runs `step` again and again, one at a time and at most `perSecond` times a second, until the signal is aborted. */
export async function keepDoing(perSecond: number, signal: AbortSignal, step: () => unknown): Promise<void> {
  while (!signal.aborted) await Promise.all([step(), sleep(1000 / perSecond, undefined, { signal }).catch(() => {})]);
}

export const anyOf = <T>(choices: readonly T[]): T => choices[Math.floor(Math.random() * choices.length)] as T;

/** Favours the first choices as shoppers favour a few products: the nth comes up about 1/n as often as the first. */
export const popularOf = <T>(choices: readonly T[]): T =>
  choices[Math.floor((choices.length + 1) ** Math.random()) - 1] as T;

const CART_WRITE_SHARE = 0.3;

/** What a request does with a cart or a session: it reads it once or twice, and sometimes writes it. */
export async function useCart(read: () => Promise<unknown>, write: () => Promise<unknown>): Promise<void> {
  await read();
  if (Math.random() < 0.5) await read();
  if (Math.random() < CART_WRITE_SHARE) await write();
}

export const numbered = (prefix: string, count: number): string[] =>
  Array.from({ length: count }, (_, index) => `${prefix}-${index + 1}`);
