import { cache, measured } from "./cache.ts";
import { productPage, save } from "./shop.ts";

export const getPage = measured(({ id }: { id: string }) => cache.getOrSet(`page:${id}`, () => productPage(id)));
export const putItem = measured(save);
