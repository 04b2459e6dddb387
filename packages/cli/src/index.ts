// The entry point for this repository's other commands: how to find a stage, reach its services and talk to the operator.
// It is not among the package's exports, so it may change in any release.
export { count, explain, UsageError } from "./outcome.ts";
export { ProgressBar } from "./progress-bar.ts";
export { MAX_CALLS_AT_ONCE, Stage } from "./stage.ts";
export { findTarget, isLocal } from "./target.ts";
export { type Host, printable, Terminal } from "./terminal.ts";
