// Adds dist/commonjs to what tsc has built, for loaders that cannot require an ES module, such as Jest's. Node and
// bundlers take the ES modules also for a `require`. This runs when the package is packed, so it must run on Node 20.
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const FOLDER = "dist/commonjs";
/** These have no CommonJS build, so they are copied in. */
const ES_ONLY = ["devalue", "p-map"];

const { name, exports, dependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const entries = Object.values(exports).filter((entry) => entry.require);

await build({
  entryPoints: entries.map((entry) => entry.default),
  outbase: "dist",
  outdir: FOLDER,
  bundle: true,
  format: "cjs",
  platform: "node",
  target: "node20",
  external: [name, ...Object.keys({ ...dependencies, ...peerDependencies })].filter((one) => !ES_ONLY.includes(one)),
  // Jest refuses `import()`. As a `require` it still runs only when it is reached.
  supported: { "dynamic-import": false },
  // The repository's tsconfig.json would lead to the sources.
  tsconfigRaw: {},
});

// TypeScript takes a declaration's format from the nearest package.json.
for (const file of readdirSync("dist", { recursive: true })) {
  if (/^(cache|cdk|sst)\b.*\.d\.ts$/.test(file)) cpSync(`dist/${file}`, `${FOLDER}/${file}`);
}
writeFileSync(`${FOLDER}/package.json`, '{ "type": "commonjs" }\n');

for (const copied of ES_ONLY) {
  const licence = readdirSync(`node_modules/${copied}`).find((file) => /^license/i.test(file));
  cpSync(`node_modules/${copied}/${licence}`, `${FOLDER}/LICENSE.${copied}`);
}
