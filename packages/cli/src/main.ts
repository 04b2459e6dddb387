#!/usr/bin/env node
import { run } from "./program.ts";

// A reader such as `head` may leave early, or the terminal close, which must not stop a command halfway.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
process.exitCode = await run(process.argv.slice(2), process);
