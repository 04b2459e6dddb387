import { createCache } from "unstale";
import { use } from "./use.cjs";

export const handler = () => use(createCache);
