import { availableParallelism } from "node:os";
import { join } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Suites that need the package registry or a browser, or that test the simulation itself. Each has its own command. */
const apart = { package: "test/package", browser: "test/browser", mutants: "test/simulation/mutants" };

/** The longest files, which start first. In a fresh clone vitest goes by size, and would leave these small ones last. */
const longest = ["test/simulation/", "test/chaos/", "test/stack/", "demo/src/catalog/", "test/e2e/", "test/replay/"];

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const first = longest.flatMap((folder) => files.filter(({ moduleId }) => moduleId.includes(folder)));
    return [...new Set([...first, ...(await super.sort(files))])];
  }
}

export default defineConfig({
  ssr: { resolve: { conditions: ["unstale-source", "node"] } },
  test: {
    execArgv: ["--conditions=unstale-source"],
    env: {
      AWS_EC2_METADATA_DISABLED: "true",
      UPSTASH_DISABLE_TELEMETRY: "1",
      // Every test file is a new process that loads the AWS SDK. Tests pass this on to the commands that they spawn.
      NODE_COMPILE_CACHE: join(import.meta.dirname, "node_modules/.cache/node"),
    },
    // Tests spend much of their time waiting for leases and servers, so there is work for more workers than cores.
    maxWorkers: Math.min(availableParallelism() + 3, 8),
    sequence: { sequencer: LongestFirst },
    setupFiles: ["test/quiet-metrics.ts"],
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 20_000 } },
    projects: [
      {
        extends: true,
        test: {
          name: "main",
          include: ["{packages,test}/**/*.test.ts"],
          exclude: ["**/node_modules/**", ...Object.values(apart).map((folder) => `${folder}/**`)],
        },
      },
      ...Object.entries(apart).map(([name, folder]) => ({
        extends: true as const,
        test: { name, include: [`${folder}/*.test.ts`] },
      })),
    ],
  },
});
