import { readFileSync } from "node:fs";
import { startServices } from "unstale/local";
import { describe, expect, it, onTestFinished } from "vitest";
import { eventually, useServices } from "../library/world.ts";
import { briefTrust, createOperator, createStage, startQuietCloud } from "./operator.ts";

useServices();

describe("replacing Redis", () => {
  it("brings nothing old back, with the bypass on while two databases are in use", async () => {
    const { world, table: before, unstale } = await createStage(briefTrust);
    const other = await startServices();
    onTestFinished(() => other.stop());
    const after = world.container("after", {}, { redis: other.optionsFor("after").redis });
    const key = { id: "a" };
    await before.put({ ...key, v: 1 });

    await unstale("bypass on --yes");
    expect((await after.get(key)).v).toBe(1);
    await before.put({ ...key, v: 2 });
    expect((await after.get(key)).v).toBe(2);

    await unstale("bypass off --yes");
    expect((await after.get(key)).v).toBe(2);
    await eventually(async () => expect((await after.read(key)).tier).toBe("memory"));
  });
});

describe("the catalog", () => {
  it("writes what the alarms watch from its built functions, and takes the command's stack.json", async () => {
    const { folder, unstale } = createOperator();
    const cloud = await startQuietCloud({ dataDir: `${folder}/.local` });
    onTestFinished(() => cloud.stop());
    const total = (name) =>
      readFileSync(cloud.logFile, "utf8")
        .split("\n")
        .filter((line) => line.startsWith('{"_aws"'))
        .reduce((sum, line) => sum + (JSON.parse(line)[name] ?? 0), 0);

    expect((await unstale("warm kettle")).code).toBe(0);
    await cloud.functions.audit.invoke({});
    expect(total("AuditChecked")).toBe(1);

    cloud.services.bridge.fail("error");
    expect((await fetch(`${cloud.url}/products/kettle`)).status).toBe(404);
    expect(total("OriginReads")).toBe(1);
    expect(total("BreakerOpen")).toBeGreaterThan(0);
  });
});
