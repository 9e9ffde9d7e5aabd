import { virtualClock } from "troupe-runtime/testing";
import { expect, test, vi } from "vitest";
import { LogCache } from "../../src/effects/log-cache.ts";

test("a worker lets go of the log of a session that has gone quiet, and keeps that of a busy one", async () => {
  const clock = virtualClock();
  const cache = new LogCache(clock, 60_000);
  const reader = { log: vi.fn(async () => [{ seq: 1, value: "stored" }]) };
  cache.committed("quiet", { seq: 1, log: ["cached"] }, 10);
  for (const seq of [1, 2, 3]) {
    cache.committed("busy", { seq, log: ["cached"] }, 10);
    clock.advance("40s");
  }
  expect(await cache.read("busy", reader, 0, 3)).toHaveLength(3);
  expect(reader.log).not.toHaveBeenCalled();
  expect(await cache.read("quiet", reader, 0, 1)).toEqual([{ seq: 1, value: "stored" }]);
});
