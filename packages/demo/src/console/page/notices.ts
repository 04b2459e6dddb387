import { byId, make } from "./dom.ts";

/** Each has a line of its own, so that none hides another. */
type Topic = "server" | "trouble" | "refusal" | "step" | "reset";

const shown = new Map<Topic, HTMLElement>();

/** Replaces what the page says on a topic. An empty text removes it. */
export function notify(topic: Topic, text: string, forMs?: number): void {
  // Unchanged text is left alone, so that a screen reader does not repeat it.
  if (shown.get(topic)?.textContent === text && forMs === undefined) return;
  shown.get(topic)?.remove();
  shown.delete(topic);
  if (!text) return;
  const line = make("p", "", text);
  shown.set(topic, line);
  byId("notices").append(line);
  if (forMs !== undefined) setTimeout(() => shown.get(topic) === line && notify(topic, ""), forMs);
}
