import { Bypass } from "../../../cache/src/admin/index.ts";
import type { Outcome } from "../outcome.ts";
import type { Stage } from "../stage.ts";

const effects = {
  on: "Every read will go to the table, which must be able to take that load.",
  off: "Reads will use the cache again, starting from an empty one.",
};

export async function bypass(stage: Stage, wanted: "on" | "off" | "status"): Promise<Outcome> {
  const flag = new Bypass(stage.optionsWithoutRedis);
  const was = await flag.isOn();
  const on = wanted === "status" ? was : wanted === "on";
  if (wanted !== "status" && on !== was) {
    await stage.terminal.confirm(`Turn the bypass ${wanted} in ${stage.name}? ${effects[wanted]}`);
  }
  // Someone else may have turned it on only a moment ago, so that is waited for too.
  if (wanted === "on" || on !== was) await flag.set(on);
  const line = `The bypass is ${on === was && wanted !== "status" ? "already " : ""}${on ? "on" : "off"} in ${stage.name}.`;
  return { data: { bypass: on, changed: on !== was }, lines: [line] };
}
