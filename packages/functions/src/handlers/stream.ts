import { openCatalog } from "../catalog/catalog.ts";

const { cache, measured } = openCatalog(process.env);

export const handler = measured(cache.streamHandler());
