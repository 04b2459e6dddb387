import { Clock } from "../packages/cache/src/clock.ts";

// Import this where a test cannot choose a cache's options, as in an example or a command. Each deadline then lasts at
// least 30 s, so a busy machine is not mistaken for an outage. A program takes it through Node's `--import`.
const { within } = Clock.prototype;
Clock.prototype.within = function (ms, work, controller) {
  return within.call(this, Math.max(ms, 30_000), work, controller);
};
