import { type Command, stepIsRunningStatus, type View } from "../view.ts";
import { drawCharts } from "./charts.ts";
import { connectControls, lockControls, showControls } from "./controls.ts";
import { showFigures } from "./figures.ts";
import { drawLanes } from "./lanes.ts";
import { notify } from "./notices.ts";

const LOOK_EVERY_MS = 500;
const SILENT_AFTER_MS = 3000;
const REFUSAL_SHOWN_MS = 8000;

let sending = Promise.resolve();
let sessionId: string | undefined;

/** One at a time, so that an older view never replaces a newer one. */
function send(command: Command): Promise<void> {
  sending = sending.then(() => exchange(command)).catch(console.error);
  return sending;
}

async function exchange(command: Command): Promise<void> {
  const reply = await post(command);
  if (!reply) return showOffline("The local cloud has stopped. Run npm start, and open the address that it prints.");
  showOffline("");
  if (command.action !== "look") for (const topic of ["refusal", "reset"] as const) notify(topic, "");
  if (reply.status === stepIsRunningStatus) notify("step", reply.text);
  else if (reply.status !== 200) notify("refusal", reply.text, REFUSAL_SHOWN_MS);
  else show(JSON.parse(reply.text));
}

async function post(command: Command): Promise<{ status: number; text: string } | undefined> {
  // A suspended server keeps its connections open, and answers when it is resumed.
  const silence = setTimeout(
    () => showOffline("The local cloud is not answering, so these figures are old. Is npm start suspended?"),
    SILENT_AFTER_MS,
  );
  try {
    const response = await fetch("commands", { method: "POST", body: JSON.stringify(command) });
    return { status: response.status, text: await response.text() };
  } catch {
    return undefined;
  } finally {
    clearTimeout(silence);
  }
}

function showOffline(why: string): void {
  document.body.classList.toggle("offline", why !== "");
  notify("server", why);
  if (why) lockControls();
}

function show(view: View): void {
  if (sessionId !== undefined && sessionId !== view.sessionId) {
    notify(
      "reset",
      "Nobody was looking for a while, so the console stopped its traffic. The figures have started afresh.",
    );
  }
  sessionId = view.sessionId;
  if (!view.busy) notify("step", "");
  if (view.busy === "opening") notify("step", "Starting containers…");
  notify("trouble", view.trouble ?? "");
  showFigures(view);
  showControls(view);
  drawLanes(view.lanes);
  drawCharts(view.history);
}

async function keepLooking(): Promise<void> {
  // A forgotten tab must not keep the console at work.
  if (!document.hidden) await send({ action: "look" });
  setTimeout(keepLooking, LOOK_EVERY_MS);
}

connectControls(send);
void keepLooking();
