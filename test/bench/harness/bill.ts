import type { Services } from "unstale/local";
import { inTurn, median, range } from "./measure.ts";

export interface Bill {
  readonly roundTrips: number;
  /** As Upstash counts them. */
  readonly commands: number;
  /** With their HTTP headers. */
  readonly sentBytes: number;
  readonly receivedBytes: number;
}

/** What `work` asks of Redis over REST. */
export async function billOf({ bridge }: Services, work: () => unknown): Promise<Bill> {
  bridge.resetCounts();
  await work();
  const { received: sentBytes, sent: receivedBytes } = bridge.bytes();
  return { roundTrips: bridge.calls(), commands: bridge.billedCommands(), sentBytes, receivedBytes };
}

/** The median of nine calls, which leaves out the renewal of trust that one call in a second makes. */
export async function usualBill(
  services: Services,
  work: (turn: number) => unknown,
  prepare?: (turn: number) => unknown,
): Promise<Bill> {
  const bills = await inTurn(range(9), async (turn) => {
    await prepare?.(turn);
    return billOf(services, () => work(turn));
  });
  const usual = (unit: keyof Bill) => median(bills.map((bill) => bill[unit]));
  return {
    roundTrips: usual("roundTrips"),
    commands: usual("commands"),
    sentBytes: usual("sentBytes"),
    receivedBytes: usual("receivedBytes"),
  };
}

export const describeBill = ({ roundTrips, commands }: Bill): string =>
  `${roundTrips} round trip${roundTrips === 1 ? "" : "s"}, ${commands} commands`;
