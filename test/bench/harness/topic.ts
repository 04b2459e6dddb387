import { isolated } from "./isolated.ts";
import type { Report } from "./report.ts";
import { startStage } from "./stage.ts";

const PATIENCE_MS = 6 * 60_000;

/** In a process of its own, with fresh servers, so that a topic that throws or hangs does not end the run. */
export function measureTopic(topic: string, tracePaths: readonly string[]): Promise<Report> {
  return isolated(import.meta.url, runTopic, topic, tracePaths);
}

export async function runTopic(topic: string, tracePaths: readonly string[]): Promise<Report> {
  setTimeout(() => process.exit(1), PATIENCE_MS);
  const { run } = await import(`../topics/${topic}.ts`);
  const stage = await startStage(tracePaths);
  return run(stage).finally(stage.stop);
}
