import { type Command, type Experiment, experiments, type Mode, modes, type View } from "../view.ts";
import { byId, make, setText } from "./dom.ts";

const switches = ["traffic", "outage", "baseline"] as const;
const suggestions = ["Green", "Yellow", "Copper", "Glass", "Red"].map((look) => `${look} teapot`);

export function connectControls(send: (command: Command) => void): void {
  const press = (command: Command): boolean => {
    const enabled = byId(command.action).ariaDisabled !== "true";
    if (enabled) send(command);
    return enabled;
  };
  for (const action of switches) {
    const button = byId(action);
    button.addEventListener("click", () => press({ action, on: !button.classList.contains("on") }));
  }
  for (const action of experiments) {
    if (action !== "rename") byId(action).addEventListener("click", () => press({ action }));
  }
  let suggested = 0;
  byId("rename-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const input = byId<HTMLInputElement>("name");
    if (press({ action: "rename", name: input.value }))
      input.value = suggestions[suggested++ % suggestions.length] ?? "";
  });
  lockControls();
}

export function lockControls(): void {
  for (const action of [...switches, ...experiments]) enable(action, false);
}

export function showControls({ mode, busy, secondsLeft: { traffic, outage }, outcomes }: View): void {
  showSwitch("traffic", traffic > 0, `Stop traffic (${traffic} s)`, "Start traffic");
  showSwitch("outage", outage > 0, `Reconnect Redis (${outage} s)`, "Cut Redis");
  showSwitch("baseline", mode === "cache-aside", "Switch back to unstale", "Switch to cache-aside");

  for (const action of ["traffic", "outage"]) enable(action, busy !== "opening");
  for (const action of [...experiments, "baseline"]) {
    enable(action, busy === undefined && !(action === "sale" && mode === "cache-aside"));
    byId(action).ariaBusy = String(busy === action);
  }
  for (const experiment of experiments) showOutcomes(experiment, outcomes);
}

/** Not with `disabled`, which would take the keyboard's focus from the button that has just been pressed. */
function enable(id: string, enabled: boolean): void {
  byId(id).ariaDisabled = String(!enabled);
}

function showSwitch(id: (typeof switches)[number], on: boolean, whenOn: string, whenOff: string): void {
  byId(id).classList.toggle("on", on);
  setText(id, on ? whenOn : whenOff);
}

/** One line for each cache that has been tried, so that they can be compared. */
function showOutcomes(experiment: Experiment, outcomes: View["outcomes"]): void {
  const lineOf = (mode: Mode) => {
    const outcome = outcomes[mode][experiment];
    if (!outcome) return [];
    const line = make("span", "outcome", make("strong", "", `${mode}: `), outcome.text);
    line.dataset.verdict = outcome.good ? "good" : "bad";
    return line;
  };
  const [output, lines] = [byId(`outcome-${experiment}`), modes.flatMap(lineOf)];
  if (output.textContent !== lines.map((line) => line.textContent).join("")) output.replaceChildren(...lines);
}
