import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";

export const root = join(import.meta.dirname, "../../..");
export const tools = join(root, ".tools");

/** Whether a command succeeded. What it prints goes to stderr, so that a script's stdout holds only its own output. */
export const run = (command, args, cwd = root) =>
  spawnSync(command, args, { cwd, stdio: ["ignore", 2, 2] }).status === 0;

const output = (command, ...args) => spawnSync(command, args, { encoding: "utf8" }).stdout ?? "";

export function fromConda(...specs) {
  return (folder) => {
    const conda = ["micromamba", "mamba", "conda"].find((name) => output(name, "--version"));
    if (!conda) return;
    run(conda, [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      folder,
      "--override-channels",
      "-c",
      "conda-forge",
      ...specs,
    ]);
  };
}

/** The last resort. Debian's Node is too old, and Node's makers publish no package of it. */
function nodeFromNpm(folder) {
  console.error(
    "conda-forge's build is not to be had, so this takes the `node` npm package, a third party's copy.\n" +
      `To do without it, put Node 24 or micromamba on PATH and delete ${folder}`,
  );
  // The package's install script is what picks the binary for this system.
  const manifest = { private: true, dependencies: { node: "24" }, allowScripts: { node: true } };
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), JSON.stringify(manifest));
  run("npm", ["install", "--prefix", folder, "--no-audit", "--no-fund"], folder);
  symlinkSync("node_modules/node/bin", join(folder, "bin"));
}

/** Unpacks Debian's packages, which needs no root, with those of their libraries that are not installed. */
function redisFromDebian(folder) {
  const needed = output("apt-get", "install", "--simulate", "--no-install-recommends", "redis-tools");
  const libraries = [...needed.matchAll(/^Inst (lib\S+)/gm)].map(([, name]) => name);
  for (const bin of ["bin", "usr/bin"]) mkdirSync(join(folder, bin), { recursive: true });
  if (!run("apt-get", ["download", "redis-tools", ...libraries], folder)) return;
  for (const file of readdirSync(folder)) if (file.endsWith(".deb")) run("dpkg", ["-x", file, "."], folder);
  // Debian's redis-server is a link to redis-check-rdb, which acts by the name that it is called by.
  symlinkSync("redis-check-rdb", join(folder, "usr/bin/redis-server"));
  const wrapper = `#!/bin/sh
usr=$(dirname "$0")/../usr
LD_LIBRARY_PATH=$(printf '%s:' "$usr"/lib/*-linux-*)$usr/lib exec "$usr/bin/redis-server" "$@"
`;
  writeFileSync(join(folder, "bin/redis-server"), wrapper, { mode: 0o755 });
}

const onMac = process.platform === "darwin";

export const programs = [
  {
    name: "Node 24",
    folder: join(tools, "node"),
    isReady: () => Number(/^v(\d+)/.exec(output("node", "--version"))?.[1]) >= 24,
    sources: [fromConda("nodejs=24"), nodeFromNpm],
    remedy: onMac ? "brew install node" : "nvm install 24",
  },
  {
    name: "Valkey or Redis 7",
    folder: join(tools, "redis"),
    isReady: () =>
      ["valkey-server", "redis-server"].some((name) => Number(/ v=(\d+)/.exec(output(name, "--version"))?.[1]) >= 7),
    sources: [fromConda("valkey-server"), redisFromDebian],
    remedy: onMac ? "brew install valkey" : "sudo apt-get update && sudo apt-get install redis-server",
  },
];

export const binFolders = [...programs.map(({ folder }) => join(folder, "bin")), join(root, "node_modules/.bin")].join(
  delimiter,
);

export function install({ name, folder, isReady, sources, remedy }) {
  console.error(`${name} is not on PATH. Installing it into ${folder}`);
  for (const source of sources) {
    rmSync(folder, { recursive: true, force: true });
    source(folder);
    if (isReady()) return;
  }
  rmSync(folder, { recursive: true, force: true });
  throw new Error(`Could not install ${name}. Run this line, then try again:\n\n  ${remedy}\n`);
}
