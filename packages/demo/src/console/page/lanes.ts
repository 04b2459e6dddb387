import { type Lane, timelineMs } from "../view.ts";
import { byId, make } from "./dom.ts";

export function drawLanes(lanes: Lane[]): void {
  byId("lanes").replaceChildren(...lanes.map(laneRow));
}

function laneRow({ container, reads, writes, shows }: Lane): HTMLElement {
  const track = make(
    "div",
    "track",
    ...reads.flatMap(({ atMs, leaseLeftMs }) => (leaseLeftMs > 0 ? bar("lease", atMs, atMs + leaseLeftMs) : [])),
    ...writes.map(({ fromMs, toMs, waited }) => bar(waited ? "write waited" : "write", fromMs, toMs)),
    ...reads.map(({ atMs, tier, stale }) => bar(stale ? "stale" : `read ${tier}`, atMs)),
  );
  const answer = shows ? (shows.name ?? "no such product") : "";
  const shown = make("span", shows?.stale ? "shows old" : "shows", shows?.stale ? `stale: ${answer}` : answer);
  return make("div", "lane", make("code", "", container), track, shown);
}

function bar(className: string, fromMs: number, toMs?: number): HTMLElement {
  const element = make("i", className);
  const along = (ms: number) => `${(100 * ms) / timelineMs}%`;
  element.style.left = along(fromMs);
  if (toMs !== undefined) element.style.width = along(toMs - fromMs);
  return element;
}
