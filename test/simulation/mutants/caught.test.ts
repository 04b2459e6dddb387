import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { RedisServer } from "../../../packages/local/src/redis/server.ts";
import { type Deploy, unstaleApp } from "../app.ts";
import { applyEdit } from "../edits.ts";
import { loadLibrary } from "../library.ts";
import { firstFailure, simulate } from "../simulate.ts";
import { MUTANTS } from "./all.ts";

let server: RedisServer;
let unstale: Deploy;

beforeAll(async () => {
  server = await RedisServer.start();
  unstale = unstaleApp(await loadLibrary());
});
afterAll(() => server.kill());

describe("without a guard the library fails, on a seed that it passes with it", () => {
  test.each(Object.keys(MUTANTS))("%s", async (name) => {
    const { edit, focus, story = simulate, symptom = /^stale read/, seed: first = 1 } = MUTANTS[name];
    const deploy = unstaleApp(await loadLibrary(edit));
    const { seed, violation } = await firstFailure({ server, deploy, seed: first, focus }, story);
    expect(violation, `npm run simulate -- --mutant ${name}`).toMatch(symptom);
    const whole = await story({ server, deploy: unstale, seed, focus });
    expect(whole.violation, `npm run simulate -- --guard ${name} --seed ${seed} --trace`).toBeUndefined();
  });
});

describe("an edit", () => {
  const edit = ["if (late) return cursor.position", "if (!late) return 0 * ($&)"] as const;
  const edited = (...sources) => applyEdit(edit, new Map(sources.map((source, i) => [`file${i}`, source])));

  test("finds its place after a name, the layout or the file has changed", () => {
    expect(edited("const a = 1;", "if (overtaken)\n  return cursor.position;")).toEqual({
      path: "file1",
      contents: "if (!overtaken) return 0 * (if (overtaken)\n  return cursor.position);",
    });
  });

  test("is an error if it has no place, or two", () => {
    expect(() => edited("if (late) throw error")).toThrow("nothing matches");
    expect(() => edited(edit[0], edit[0])).toThrow("2 places match");
  });
});
