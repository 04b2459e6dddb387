import { figure, goal, type Report } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { measureHitRatios } from "../hit-ratio.ts";

const MAX_POINTS_BELOW = 0.5;
const CHARTED_CAPACITY = 1200;

export async function run({ tracePaths }: Stage): Promise<Report> {
  const ratios = measureHitRatios(tracePaths).map(({ workload, capacity, unstale, lru, windowTinyLfu, s3Fifo }) => ({
    workload,
    capacity,
    percents: { unstale, LRU: lru, "W-TinyLFU": windowTinyLfu, "S3-FIFO": s3Fifo },
    lead: unstale - Math.max(lru, windowTinyLfu, s3Fifo),
  }));
  const rows = [...Map.groupBy(ratios, ({ workload }) => workload)].map(([workload, sizes]) => {
    const leads = sizes.map(({ lead }) => lead);
    const result = leads.map((lead) => `${lead < 0 ? "" : "+"}${lead.toFixed(1)}`).join(", ");
    return goal(workload, `-${MAX_POINTS_BELOW}`, result, Math.min(...leads) >= -MAX_POINTS_BELOW);
  });
  const capacities = [...new Set(ratios.map(({ capacity }) => figure(capacity)))].join("; ");
  const charted = ratios.filter(({ capacity }) => capacity === CHARTED_CAPACITY);
  const policies = Object.keys(charted[0].percents);
  const chart = {
    file: "hit-ratios",
    title: `Memory hit ratio with room for ${figure(CHARTED_CAPACITY)} items`,
    unit: "per cent",
    bars: charted.map(({ workload }) => workload),
    series: Object.fromEntries(policies.map((name) => [name, charted.map(({ percents }) => percents[name])])),
  };
  return {
    tables: [{ title: `Points of hit ratio above the best other policy, with room for ${capacities} items`, rows }],
    charts: [chart],
  };
}
