import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";

/** The optional peers that the services run on, with a version that fits the range in package.json. */
const PACKAGES = { dynalite: "4.0.0", fauxqs: "2", ioredis: "5" };

/** pnpm fails an install with a build script that it was not told of. This one is under dynalite. */
const PNPM_ADD = "pnpm add --allow-build=classic-level";

const INSTALL_REDIS =
  process.platform === "darwin" ? "brew install valkey" : "sudo apt-get update && sudo apt-get install redis-server";

/** The name of a Valkey, or of a Redis 7 or later, on PATH. */
export function findRedis(): string | undefined {
  const majorVersion = (name: string) => Number(/ v=(\d+)/.exec(String(spawnSync(name, ["--version"]).stdout))?.[1]);
  return ["valkey-server", "redis-server"].find((name) => majorVersion(name) >= 7);
}

function isInstalled(name: string): boolean {
  try {
    createRequire(import.meta.url).resolve(name);
    return true;
  } catch (error) {
    // One that can only be imported fails with another code.
    return (error as NodeJS.ErrnoException).code !== "MODULE_NOT_FOUND";
  }
}

/** Throws with the one line that installs all that is missing. */
export function checkRequirements(): void {
  const absent = Object.entries(PACKAGES).filter(([name]) => !isInstalled(name));
  const add = process.env.npm_config_user_agent?.startsWith("pnpm") ? PNPM_ADD : "npm install";
  const missing = absent.map(([name]) => name);
  const commands = absent.length > 0 ? [`${add} --save-dev ${absent.map((entry) => entry.join("@")).join(" ")}`] : [];
  if (!findRedis()) {
    missing.push("valkey-server or redis-server 7 on PATH");
    commands.push(INSTALL_REDIS);
  }
  if (missing.length === 0) return;
  throw new Error(
    `startServices() needs ${missing.join(", ")}. Run this line, then try again:\n\n  ${commands.join(" && ")}\n`,
  );
}
