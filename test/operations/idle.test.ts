import { setTimeout as sleep } from "node:timers/promises";
import { auditSchedule, filterSchedule } from "unstale/wiring";
import { expect, onTestFinished, test } from "vitest";
import { createOperator, startQuietCloud } from "./operator.ts";

const DAYS = 31;
/** Longer than the default trust, so that every run has to renew it. */
const QUIET_MS = 2100;

test("an idle stage spends under 100,000 Redis commands a month", async ({ annotate }) => {
  const cloud = await startQuietCloud({ dataDir: `${createOperator().folder}/.local` });
  onTestFinished(() => cloud.stop());
  const { bridge, redis } = cloud.services;

  async function commandsOf(name) {
    bridge.resetCounts();
    await cloud.functions[name].invoke({});
    return bridge.billedCommands();
  }
  /** One run after a quiet interval, times the runs of a month. */
  async function monthly(name, { everyMinutes }) {
    await sleep(QUIET_MS);
    for (const key of await redis.command("KEYS", "*")) {
      const lifeMs = await redis.command("PTTL", key);
      if (lifeMs >= 0 && lifeMs < everyMinutes * 60_000) await redis.command("DEL", key);
    }
    return ((await commandsOf(name)) * DAYS * 24 * 60) / everyMinutes;
  }

  // The next run then has to build the filter.
  await redis.flush();
  const commands = {
    dailyRebuilds: DAYS * (await commandsOf("filter")),
    filterChecks: await monthly("filter", filterSchedule),
    audits: await monthly("audit", auditSchedule),
  };
  await annotate(JSON.stringify(commands));
  expect(Math.min(...Object.values(commands))).toBeGreaterThan(0);
  expect(commands.dailyRebuilds + commands.filterChecks + commands.audits).toBeLessThan(100_000);
});
