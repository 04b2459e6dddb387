import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";
import { killChild, spawnTethered } from "../../packages/local/src/child.ts";
import { listen } from "../../packages/local/src/http.ts";
import { eventually } from "./world.ts";

export const host = "127.0.0.1";

const program = execFileSync("sh", ["-c", "command -v valkey-server || command -v redis-server"]).toString().trim();
const started = [];

async function freePort() {
  const probe = await listen({ maxBytes: 0 }, async () => {});
  await probe.close();
  return probe.port;
}

async function startServer(lines = [], ...flags) {
  const port = await freePort();
  const folder = mkdtempSync(join(tmpdir(), "unstale-redis-"));
  const settings = [`port ${port}`, `bind ${host}`, `dir ${folder}`, ...lines];
  writeFileSync(join(folder, "server.conf"), settings.join("\n"));
  const child = spawnTethered(program, [join(folder, "server.conf"), ...flags], { stdio: "ignore" });
  const admin = new Redis(port, host, { retryStrategy: () => 20, maxRetriesPerRequest: null }).on("error", () => {});
  const stop = async () => {
    admin.disconnect();
    await killChild(child);
    rmSync(folder, { recursive: true, force: true });
  };
  started.push(stop);
  await admin.ping();
  return { port, admin, stop };
}

export const stopServers = () => Promise.all(started.splice(0).map((stop) => stop()));

export const startSingle = () => startServer(['save ""', "repl-diskless-sync-delay 0"]);

export async function startReplicated() {
  const [primary, replica] = [await startSingle(), await startSingle()];
  await replica.admin.replicaof(host, primary.port);
  const caughtUp = async () => {
    await primary.admin.set("marker", Math.random());
    await eventually(async () => {
      if ((await primary.admin.wait(1, 100)) !== 1) throw new Error("the replica is behind");
    });
  };
  await caughtUp();
  return { primary, replica, caughtUp };
}

export async function startSentinel() {
  const pair = await startReplicated();
  const sentinel = await startServer([`sentinel monitor main ${host} ${pair.primary.port} 1`], "--sentinel");
  return { ...pair, sentinel };
}

export async function startCluster() {
  const nodes = [];
  for (const [first, last] of [
    [0, 5460],
    [5461, 10922],
    [10923, 16383],
  ]) {
    const busPort = await freePort();
    const node = await startServer([
      'save ""',
      "cluster-enabled yes",
      `cluster-port ${busPort}`,
      `cluster-announce-ip ${host}`,
    ]);
    await node.admin.call("CLUSTER", "ADDSLOTSRANGE", first, last);
    await nodes[0]?.admin.call("CLUSTER", "MEET", host, node.port, busPort);
    nodes.push(node);
  }
  await eventually(async () => {
    for (const { admin } of nodes) {
      if (!(await admin.cluster("INFO")).includes("cluster_state:ok")) throw new Error("the cluster has not formed");
    }
  });
  return nodes;
}
