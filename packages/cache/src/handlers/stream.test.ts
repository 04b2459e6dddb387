import { expect, test } from "vitest";
import { createWorld, freeze, useServices, useStoppedTime } from "../../../../test/library/world.ts";

useServices();
useStoppedTime();

const keys = [{ id: "changed" }, { id: "other" }];

test.each([
  ["NewImage", {}, ["origin", "origin"]],
  ["OldImage", { invalidates: () => ["all"] }, ["origin", "origin"]],
  // Only `invalidates` has a use for the old image.
  ["OldImage", {}, ["origin", "memory"]],
])("a malformed %s still invalidates its item: %o", async (image, options, tiers) => {
  const world = await createWorld();
  const table = world.container("a", { stream: true, ...options });
  await table.getMany(keys);
  const Keys = { id: { S: "changed" } };
  const dynamodb = { Keys, NewImage: Keys, OldImage: Keys, [image]: { id: null } };
  const Records = [{ eventName: "MODIFY", eventSourceARN: `arn:table/${world.name}/stream/1`, dynamodb }];
  expect(await table.cache.streamHandler()({ Records })).toEqual({ batchItemFailures: [] });
  freeze(100);
  expect((await table.readMany(keys)).map(({ tier }) => tier)).toEqual(tiers);
});
