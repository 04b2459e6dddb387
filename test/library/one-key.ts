import { services } from "./world.ts";

export const key = { id: "a" };
export const version = async (table) => (await table.get(key))?.v;
export const keys = (prefix, count) => Array.from({ length: count }, (_, i) => ({ id: `${prefix}-${i}` }));
export const control = () => ({ table: services.env.UNSTALE_CONTROL_TABLE });

/** Whether a write had to wait for other containers. */
export async function waited(table, write) {
  const before = table.cache.stats().writesWaited;
  await write();
  return table.cache.stats().writesWaited > before;
}
