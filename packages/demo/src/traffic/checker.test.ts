import { expect, test } from "vitest";
import { Checker } from "./checker.ts";

const answers = [undefined, "a", "b", "c", "invented"];

function holding(value: string) {
  const checker = new Checker();
  checker.beginWrite("k", value).returned();
  return { checker, allowed: () => answers.filter(checker.beginRead("k")) };
}

test("a read may return the old value until the write has returned", () => {
  const { checker, allowed } = holding("a");
  const write = checker.beginWrite("k", "b");
  expect(allowed()).toEqual(["a", "b"]);
  write.returned();
  expect(allowed()).toEqual(["b"]);
  checker.beginWrite("k", undefined).returned();
  expect(allowed()).toEqual([undefined]);
});

test("a slow read may return anything that its own key held meanwhile", () => {
  const { checker } = holding("a");
  const slow = checker.beginRead("k");
  checker.beginWrite("k", "b").returned();
  checker.beginWrite("k", undefined).returned();
  checker.beginWrite("other", "c").returned();
  expect(answers.filter(slow)).toEqual([undefined, "a", "b"]);
});

test("of overlapping writes either may be the later one", () => {
  const { checker, allowed } = holding("a");
  for (const write of [checker.beginWrite("k", "b"), checker.beginWrite("k", "c")]) write.returned();
  expect(allowed()).toEqual(["b", "c"]);
});

test("a write with an unknown outcome may land late, and a refused one never", () => {
  const { checker, allowed } = holding("a");
  checker.beginWrite("k", "b");
  checker.beginWrite("k", "c").returned();
  checker.beginWrite("k", undefined).refused();
  expect(allowed()).toEqual(["b", "c"]);
});

test("an outside write can be overwritten at once, but is owed only when it is covered", () => {
  const { checker, allowed } = holding("a");
  checker.beginWrite("k", "b").stored();
  checker.beginWrite("k", "c").stored();
  expect(allowed()).toEqual(["a", "b", "c"]);
  checker.cover("k", "c");
  checker.cover("k", "b");
  expect(allowed()).toEqual(["c"]);
});
