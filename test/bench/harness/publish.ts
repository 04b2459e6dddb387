import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { init } from "echarts";
import { LATENCY, LEASE_MS, TRUST_MS } from "./link.ts";
import { type Chart, cellsOf, figure, markdownOf, type Report } from "./report.ts";

const docs = join(import.meta.dirname, "../../../docs");
const PAGES = ["benchmarks.md", "cost.md"];
const NOT_MEASURED = "The last run did not measure this.\n";

const textOf = (page: string): string => readFileSync(join(docs, page), "utf8");

/** Rewrites a topic's section, and the summary. Without a report the old figures go, lest they pass for new ones. */
export function publish(topic: string, report: Report | undefined): void {
  replaceSection(topic, report ? sectionOf(report) : NOT_MEASURED);
  replaceSection("summary", sectionOf(summary()));
}

/** Also draws its charts. */
function sectionOf({ tables, charts = [] }: Report): string {
  mkdirSync(join(docs, "charts"), { recursive: true });
  for (const chart of charts) writeFileSync(join(docs, "charts", `${chart.file}.svg`), draw(chart));
  return [
    ...tables.map((table) => markdownOf(table.title, cellsOf(table))),
    ...charts.map(({ title, file }) => `![${title}](charts/${file}.svg)\n`),
  ].join("\n");
}

function replaceSection(topic: string, section: string): void {
  const [open, close] = [`<!-- bench:${topic} -->`, `<!-- /bench:${topic} -->`];
  const page = PAGES.find((one) => textOf(one).includes(open)) ?? PAGES[0];
  const text = textOf(page);
  const [from, to] = [text.indexOf(open), text.indexOf(close)];
  if (from < 0 || to < from) throw new Error(`docs/${page} needs the markers ${open} and ${close}`);
  writeFileSync(join(docs, page), `${text.slice(0, from)}${open}\n\n${section}\n${text.slice(to)}`);
}

/** The verdicts are counted on the pages, so that a run of a few topics leaves the count right. */
function summary(): Report {
  const parts = PAGES.flatMap((page) =>
    textOf(page)
      .split(/^## /m)
      .map((text) => {
        const heading = text.slice(0, text.indexOf("\n"));
        const link = `[${heading}](${page}#${heading.toLowerCase().replaceAll(" ", "-")})`;
        const count = (phrase: string) => text.split(phrase).length - 1;
        return { link, met: count("| met |"), missed: count("| MISSED |"), failed: count(NOT_MEASURED) };
      }),
  );
  const total = (verdict: "met" | "missed") => parts.reduce((all, part) => all + part[verdict], 0);
  const where = (verdict: "missed" | "failed") =>
    parts.flatMap((part) => (part[verdict] > 0 ? `${part.link} (${part[verdict]})` : [])).join(", ");
  const facts = {
    machine: `${availableParallelism()} cores of ${cpus()[0].model.trim()}, Node ${process.versions.node}`,
    "added to a round trip": `${LATENCY.redisMs} ms to Redis, ${LATENCY.tableMs} ms to the table`,
    "lease and trust": `${LEASE_MS} ms and ${figure(TRUST_MS)} ms, the defaults`,
    "targets met": `${total("met")} of ${total("met") + total("missed")}`,
    "targets missed": where("missed"),
    "not measured": where("failed"),
  };
  const rows = Object.entries(facts).flatMap(([what, value]) => (value ? { what, value } : []));
  return { tables: [{ title: "This run", rows }] };
}

function draw({ title, unit, bars, series }: Chart): string {
  const names = Object.keys(series);
  const height = 110 + bars.length * (14 + 14 * names.length);
  const chart = init(null, null, { renderer: "svg", ssr: true, width: 800, height });
  chart.setOption({
    animation: false,
    backgroundColor: "white",
    color: ["#0072b2", "#e69f00", "#009e73", "#cc79a7"],
    title: { text: title, subtext: unit, left: 10, top: 10, textStyle: { fontSize: 16 } },
    legend: { show: names.length > 1, left: 210, top: 38, itemGap: 28, itemWidth: 14 },
    grid: { left: 225, right: 70, top: 72, bottom: 30 },
    xAxis: { type: "value" },
    yAxis: { type: "category", data: bars, inverse: true, axisLabel: { interval: 0 } },
    series: names.map((name) => ({
      name,
      type: "bar",
      data: series[name],
      label: { show: true, position: "right", fontSize: 11, formatter: ({ value }) => figure(value) },
    })),
  });
  const svg = chart.renderToSVGString();
  chart.dispose();
  return `${svg}\n`;
}
