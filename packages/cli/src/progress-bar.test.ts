import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { ProgressBar } from "./progress-bar.ts";

function open(isTTY: boolean) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const output = Object.assign(new PassThrough({ encoding: "utf8" }), { isTTY });
  return { output, bar: new ProgressBar(output, "Rows", 10) };
}

test("a log gets a line now and then", () => {
  const { output, bar } = open(false);
  for (const done of [1, 2, 3]) {
    vi.advanceTimersByTime(3000);
    bar.show(done);
  }
  expect(output.read()).toBe("Rows: 2 of 10\n");
});

test("a bar comes back after it was erased, but not after its end", () => {
  const { output, bar } = open(true);
  bar.erase();
  bar.show(4);
  expect(output.read()).toContain("4/10");
  bar.end();
  bar.show(5);
  expect(vi.getTimerCount()).toBe(0);
});
