import { BarChart, LineChart } from "echarts/charts";
import { GridComponent, MarkAreaComponent, TooltipComponent } from "echarts/components";
import { init, use } from "echarts/core";
import { CanvasRenderer } from "echarts/renderers";
import { type Second, tiers } from "../view.ts";
import { byId } from "./dom.ts";
import { duration, percent, tierNames } from "./format.ts";

use([BarChart, LineChart, GridComponent, MarkAreaComponent, TooltipComponent, CanvasRenderer]);

interface Look {
  axis: object;
  series: object;
}

const colour = (name: string) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** The first and last index of each run of seconds on cache-aside. */
function cacheAsideSpells(history: Second[]): [from: number, to: number][] {
  const spells: [number, number][] = [];
  for (const [index, { mode }] of history.entries()) {
    if (mode !== "cache-aside") continue;
    const last = spells.at(-1);
    if (last?.[1] === index - 1) last[1] = index;
    else spells.push([index, index]);
  }
  return spells;
}

/** Returns the function that draws one figure of each tier, second by second. */
function createChart(id: string, figure: "share" | "medianMs", format: (value: number) => string, look: Look) {
  const chart = init(byId(id));
  new ResizeObserver(() => chart.resize()).observe(byId(id));
  // Colours are read at each drawing, so that they follow a change of theme.
  return (history: Second[]) => {
    const label = { color: colour("quiet"), fontSize: 11 };
    const lineStyle = { color: colour("line") };
    const markArea = {
      silent: true,
      itemStyle: { color: colour("spell") },
      label: { ...label, color: colour("bad"), position: "top", distance: 2, formatter: "cache-aside" },
      data: cacheAsideSpells(history).map((ends) => ends.map((xAxis) => ({ xAxis }))),
    };
    chart.setOption({
      animation: false,
      color: tiers.map(colour),
      textStyle: { fontFamily: getComputedStyle(document.body).fontFamily },
      grid: { left: 52, right: 12, top: 16, bottom: 20 },
      // Drawn on the canvas: the HTML kind needs inline styles, which the page's policy forbids.
      tooltip: {
        trigger: "axis",
        renderMode: "richText",
        backgroundColor: colour("card"),
        borderColor: colour("line"),
        textStyle: { color: colour("ink"), fontSize: 11 },
        valueFormatter: (value?: number) => (value ? format(value) : "–"),
      },
      xAxis: {
        type: "category",
        data: history.map((_, index) => (index ? `${index} s ago` : "now")).reverse(),
        axisLine: { lineStyle },
        axisLabel: { ...label, interval: (_: number, text: string) => /^(now|[24]0 s)/.test(text) },
      },
      yAxis: { ...look.axis, axisLabel: { ...label, formatter: format }, splitLine: { lineStyle } },
      series: tiers.map((tier, index) => ({
        ...look.series,
        name: tierNames[tier],
        data: history.map((second) => ({
          value: second.tiers[tier][figure] || null,
          // Full bars would hide the shading behind them.
          itemStyle: { opacity: second.mode === "cache-aside" ? 0.45 : 1 },
        })),
        ...(index === 0 && { markArea }),
      })),
    });
  };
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

export function drawCharts(history: Second[]): void {
  for (const draw of charts) draw(history);
}
