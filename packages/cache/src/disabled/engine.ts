import { attachmentsOf } from "../attach/attach.ts";
import { AttachedTable } from "../attach/attached-table.ts";
import { Clock } from "../clock.ts";
import { Dynamo } from "../dynamo/dynamo.ts";
import type { Engine, Stats } from "../engine.ts";
import { UnstaleError } from "../errors.ts";
import { Limiter } from "../limiter/limiter.ts";
import type { Ports } from "../parts.ts";
import { Policy } from "../read/policy.ts";
import type { Readers } from "../read/reader.ts";
import type { Settings } from "../settings.ts";
import { TableRegistry } from "../table/registry.ts";
import { OriginReader } from "./origin-reader.ts";

const NO_STATS: Stats = {
  memory: 0,
  redis: 0,
  origin: 0,
  filter: 0,
  withoutRoundTrip: 0,
  confirmed: 0,
  stale: 0,
  loads: 0,
  writes: 0,
  writesWaited: 0,
  memoryItems: 0,
  memoryBytes: 0,
  breakerOpen: false,
  leaseLeftMs: 0,
};

async function refuse(what: string): Promise<never> {
  throw new UnstaleError(
    "INVALID_OPTION",
    `${what} needs Redis, and this cache is disabled by \`enabled: false\` or UNSTALE_ENABLED; in a test, use startServices() from "unstale/local"`,
  );
}

async function nothing(): Promise<void> {}

const acknowledge = async () => ({ batchItemFailures: [] });
const reportNoTables = async () => ({});

/** For `enabled: false`. It keeps nothing, so there is nothing to invalidate, wait for, rebuild or audit. */
export function disabledEngine(settings: Settings, ports: Pick<Ports, "runtime" | "dynamo">): Engine {
  const { runtime } = ports;
  const clock = new Clock(runtime);
  const counts = { origin: 0, loads: 0, writes: 0 };
  const readPaths: Readers = {
    policyFor: (options) => new Policy(options, settings.leaseMs, runtime),
    open: (origin, options) =>
      new OriginReader({ clock, counts, emit: settings.emit }, origin, readPaths.policyFor(options)),
  };
  const parts: Engine["parts"] = {
    settings,
    runtime,
    clock,
    readPaths,
    dynamo: new Dynamo(ports.dynamo, clock, runtime, settings),
    tables: new TableRegistry(),
    invalidator: {
      prepare: nothing,
      async publish() {
        counts.writes++;
      },
      settled: nothing,
    },
    needControlTable() {},
    expectNoWrites: async () => async () => false,
    locks: () => refuse("a lock"),
    rebuildFilter: () => refuse("a Bloom filter"),
    // As while Redis is down, the limit holds for this process alone.
    limiter: (options) =>
      new Limiter(options, {
        prefix: "",
        now: () => clock.now(),
        wallMs: () => runtime.wallMs(),
        redisIsUp: () => false,
        call: () => refuse("a shared count"),
      }),
  };
  return {
    parts,
    attach(client, options) {
      // Making a table checks its options. The client is left as it is.
      for (const attachment of attachmentsOf(client, options)) new AttachedTable(parts, attachment);
    },
    stats: () => ({ ...NO_STATS, ...counts }),
    streamHandler: () => acknowledge,
    retryHandler: () => acknowledge,
    filterHandler: () => reportNoTables,
    auditHandler: () => reportNoTables,
    close: () => ports.dynamo.close(),
  };
}
