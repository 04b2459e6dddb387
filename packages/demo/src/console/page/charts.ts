import { BarChart, LineChart } from "echarts/charts";
import { GridComponent, TooltipComponent } from "echarts/components";
import { init, use } from "echarts/core";
import { CanvasRenderer } from "echarts/renderers";
import type { TierFigures } from "../view.ts";
import { byId } from "./dom.ts";
import { duration, percent, tierNames, tiers } from "./format.ts";

use([BarChart, LineChart, GridComponent, TooltipComponent, CanvasRenderer]);

const colour = (name: string) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Returns the function that draws one figure of each tier, second by second. */
function createChart(id: string, figure: "share" | "medianMs", format: (value: number) => string, look: Look) {
  const chart = init(byId(id));
  new ResizeObserver(() => chart.resize()).observe(byId(id));
  const label = { color: colour("quiet"), fontSize: 11 };
  chart.setOption({
    animation: false,
    color: tiers.map(colour),
    textStyle: { fontFamily: getComputedStyle(document.body).fontFamily },
    grid: { left: 52, right: 12, top: 8, bottom: 20 },
    // Drawn on the canvas: the HTML kind needs inline styles, which the page's policy forbids.
    tooltip: {
      trigger: "axis",
      renderMode: "richText",
      valueFormatter: (value?: number) => (value ? format(value) : "–"),
    },
    xAxis: {
      type: "category",
      axisLine: { lineStyle: { color: colour("line") } },
      axisLabel: { ...label, interval: (_: number, text: string) => /^(now|[24]0 s)/.test(text) },
    },
    yAxis: {
      ...look.axis,
      axisLabel: { ...label, formatter: format },
      splitLine: { lineStyle: { color: colour("line") } },
    },
    series: tiers.map((tier) => ({ name: tierNames[tier], ...look.series })),
  });
  return (history: TierFigures[]) =>
    chart.setOption({
      xAxis: { data: history.map((_, index) => (index ? `${index} s ago` : "now")).reverse() },
      series: tiers.map((tier) => ({ data: history.map((second) => second[tier][figure] || null) })),
    });
}

interface Look {
  axis: object;
  series: object;
}

const charts = [
  createChart("share-chart", "share", percent, {
    axis: { max: 1, interval: 0.5 },
    series: { type: "bar", stack: "reads", barCategoryGap: "18%" },
  }),
  createChart("time-chart", "medianMs", duration, {
    axis: { type: "log", splitNumber: 3 },
    series: { type: "line", symbol: "circle", symbolSize: 3, showAllSymbol: true, lineStyle: { width: 1.5 } },
  }),
];

export function drawCharts(history: TierFigures[]): void {
  for (const draw of charts) draw(history);
}
