import type { Command, Experiment, View } from "../view.ts";
import { byId, setText } from "./dom.ts";

const experiments: Experiment[] = ["rename", "stampede", "flood", "sale"];
const switches = ["traffic", "outage", "baseline"] as const;
const suggestions = ["Green", "Yellow", "Copper", "Glass", "Red"].map((look) => `${look} teapot`);

export function connectControls(send: (command: Command) => void): void {
  for (const action of switches) {
    const button = byId(action);
    button.addEventListener("click", () => send({ action, on: !button.classList.contains("on") }));
  }
  for (const action of experiments) {
    if (action !== "rename") byId(action).addEventListener("click", () => send({ action }));
  }
  let suggested = 0;
  byId("rename-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const input = byId<HTMLInputElement>("name");
    send({ action: "rename", name: input.value });
    input.value = suggestions[suggested++ % suggestions.length] ?? "";
  });
}

export function showControls({ mode, busy, secondsLeft: { traffic, outage }, outcomes }: View): void {
  byId<HTMLFieldSetElement>("controls").disabled = busy === "opening";
  showSwitch("traffic", traffic > 0, `Stop traffic (${traffic} s)`, "Start traffic");
  showSwitch("outage", outage > 0, `Reconnect Redis (${outage} s)`, "Cut Redis");
  showSwitch("baseline", mode === "cache-aside", "Switch back to unstale", "Switch to cache-aside");

  for (const action of [...experiments, "baseline"]) {
    const button = byId<HTMLButtonElement>(action);
    button.disabled = busy !== undefined || (action === "sale" && mode === "cache-aside");
    button.ariaBusy = String(busy === action);
  }
  for (const action of experiments) {
    setText(`outcome-${action}`, outcomes[action]?.text ?? "");
    byId(`outcome-${action}`).dataset.verdict = outcomes[action]?.good ? "good" : "bad";
  }
}

function showSwitch(id: (typeof switches)[number], on: boolean, whenOn: string, whenOff: string): void {
  byId(id).classList.toggle("on", on);
  setText(id, on ? whenOn : whenOff);
}
