import { createCache } from "unstale";
import { stockTable } from "../../../packages/functions/src/deployment.ts";
import { usualBill } from "../harness/bill.ts";
import { LATENCY } from "../harness/link.ts";
import { elapsedMs, inTurn, median } from "../harness/measure.ts";
import { against, figure, goal, type Report, type Row } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { measureSale } from "../sale.ts";

const ABANDONED = 2000;

/** One shopper's steps, on a counter of ten segments. */
async function priceCheckout({ services }: Stage): Promise<Row[]> {
  const cache = createCache({ ...services.optionsFor("till"), redisTimeout: "30s", tableTimeout: "30s" });
  const counter = cache.counter({ table: await services.createTable(stockTable) });
  await counter.create("sale", 1_000_000);
  await counter.set("sale", { segments: 10 });
  for (let cart = 0; cart < ABANDONED; cart++) {
    await counter.reserve("sale", { key: `cart-${cart}`, quantity: 1, expiresIn: "1ms" });
  }
  services.bridge.latencyMs = LATENCY.redisMs;
  services.table.latencyMs = LATENCY.tableMs;
  services.table.resetCounts();
  const sweepMs = await elapsedMs(() => counter.sweep());
  const sweep = {
    work: `a sweep of ${figure(ABANDONED)} carts`,
    ms: sweepMs,
    "DynamoDB calls": services.table.calls(),
  };

  const steps = {
    reserve: (key: string) => counter.reserve("sale", { key, quantity: 1, expiresIn: "15m" }),
    "a refused attempt": (key: string) => counter.reserve("sale", { key: `${key}-late`, quantity: 2_000_000 }),
    "read a reservation": (key: string) => counter.readReservation("sale", key),
    confirm: (key: string) => counter.confirm("sale", key),
    release: (key: string) => counter.release("sale", key),
    add: (key: string) => counter.add("sale", { key, units: 1 }),
    "an idle sweep": () => counter.sweep(),
  };
  const rows = await inTurn(Object.entries(steps), async ([work, step]) => {
    const [ms, tableCalls] = [[], []];
    const bill = await usualBill(services, async (turn) => {
      services.table.resetCounts();
      ms.push(await elapsedMs(() => step(`order-${turn}`)));
      tableCalls.push(services.table.calls());
    });
    return { work, ms: median(ms), "DynamoDB calls": median(tableCalls), "Redis commands": bill.commands };
  });
  await cache.close();
  return [...rows, sweep];
}

export async function run(stage: Stage): Promise<Report> {
  const checkout = await priceCheckout(stage);
  const sales = await measureSale();
  const [, tenLocks, one, ten] = sales.map(({ perSecond }) => perSecond);
  const balanced = sales.filter((sale) => sale.balanced).length;
  const rows = [
    goal("ten segments against one", "8×", against(ten, one, "a second"), ten >= 8 * one),
    goal("ten segments against ten locks", "2×", against(ten, tenLocks, "a second"), ten >= 2 * tenLocks),
    goal(
      "sold and left add up to stocked",
      "in every sale",
      `${balanced} of ${sales.length}`,
      balanced === sales.length,
    ),
  ];
  const chart = {
    file: "sale",
    title: "A sale of one product",
    unit: "reservations a second",
    bars: sales.map(({ scheme }) => scheme),
    series: { sold: sales.map(({ perSecond }) => perSecond) },
  };
  return {
    tables: [
      { title: chart.title, rows },
      { title: "The steps of a checkout, at the usual latencies", rows: checkout },
    ],
    charts: [chart],
  };
}
