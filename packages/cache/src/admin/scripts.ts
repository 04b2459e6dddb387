import { SOURCE_CHARS } from "../coherence/digests.ts";
import { modules as protocolModules } from "../coherence/lua/modules.ts";
import { perScript } from "../redis/port.ts";
import { link } from "../redis/script.ts";
import { modules } from "./lua/modules.ts";

/** The files of `lua/`. They take the stored formats from the protocol's modules. */
export const adminScript: (name: "forget" | "read-note" | "survey" | "time" | "walk" | "write-note") => string =
  perScript((name) => link({ ...protocolModules, ...modules }, name, { SOURCE_CHARS }));
