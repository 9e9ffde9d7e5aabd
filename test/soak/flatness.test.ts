import { expect, test } from "vitest";
import { judge } from "./flatness.ts";

const run = (heapMiB) =>
  Array.from({ length: 20 }, (_, minute) => ({
    seconds: minute * 60,
    cpuSeconds: minute,
    rss: 2 ** 28,
    heap: heapMiB(minute) * 2 ** 20,
  }));

test("memory that levels off is flat, despite one spike", () => {
  expect(judge(run((minute) => (minute === 19 ? 90 : 40 + Math.min(minute, 8)))).flat).toBe(true);
});

test("a slow leak is not flat", () => {
  expect(judge(run((minute) => 40 + minute / 5))).toMatchObject({ flat: false, heapPerMinute: 0.2 });
});
