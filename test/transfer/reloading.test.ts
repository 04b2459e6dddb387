import { expect, test } from "vitest";
import { openShop } from "../api/shop.ts";
import { openDesk } from "./desk.ts";

const { services } = await openShop();

test("a file that changed nothing at first does not undo a sale when it is loaded again", async () => {
  const desk = await openDesk(services);
  const file = "SKU,Title,Price,Qty\nmug,Mug,1,10";
  await desk.load(file);
  const [{ importedStock: _, ...madeByTheApi }] = await desk.items();
  await desk.putOutside(madeByTheApi);

  expect(await desk.load(file)).toMatchObject({ code: 0, unchanged: 1 });
  const [product] = await desk.items();
  expect(product).toMatchObject({ updateTime: madeByTheApi.updateTime, listOrder: madeByTheApi.listOrder });

  await desk.putOutside({ ...product, stock: 9 });
  expect(await desk.load(file)).toMatchObject({ code: 0, stockKept: 1, stockReplaced: 0 });
  expect(await desk.products()).toMatchObject([{ stock: 9 }]);
});
