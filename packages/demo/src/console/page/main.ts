import type { Command, View } from "../view.ts";
import { drawCharts } from "./charts.ts";
import { connectControls, showControls } from "./controls.ts";
import { byId, setText } from "./dom.ts";
import { showFigures } from "./figures.ts";
import { drawLanes } from "./lanes.ts";

const LOOK_EVERY_MS = 500;

/** Why the last command was refused. It stays on the page until the next one. */
let refusal = "";
let sending = Promise.resolve();

/** One at a time, so that an older view never replaces a newer one. */
function send(command: Command): Promise<void> {
  sending = sending.then(() => exchange(command)).catch(console.error);
  return sending;
}

async function exchange(command: Command): Promise<void> {
  const response = await fetch("commands", { method: "POST", body: JSON.stringify(command) }).catch(() => undefined);
  document.body.classList.toggle("stopped", !response);
  if (!response) {
    byId<HTMLFieldSetElement>("controls").disabled = true;
    return warn("The local cloud has stopped. Run npm start, and open the address that it prints.");
  }
  if (!response.ok) {
    refusal = await response.text();
    return warn(refusal);
  }
  if (command.action !== "look") refusal = "";
  const view: View = await response.json();
  warn(refusal || view.trouble || (view.busy === "opening" ? "Starting containers…" : ""));
  showFigures(view);
  showControls(view);
  drawLanes(view.lanes);
  drawCharts(view.history);
}

function warn(text: string): void {
  setText("trouble", text);
  byId("trouble").hidden = !text;
}

async function keepLooking(): Promise<void> {
  // A forgotten tab must not keep the console at work.
  if (!document.hidden) await send({ action: "look" });
  setTimeout(keepLooking, LOOK_EVERY_MS);
}

connectControls(send);
void keepLooking();
