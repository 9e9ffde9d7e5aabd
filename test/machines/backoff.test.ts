import fc from "fast-check";
import { expect, test } from "vitest";
import { backoffMs } from "../../src/machines/backoff.ts";

const schedule = { firstMs: 100, maxMs: 60_000 };

test("a wait is from half of its doubled length up to all of it, and the same for the same seed", () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 5_000 }), fc.string(), (failures, seed) => {
      const fullMs = Math.min(100 * 2 ** (failures - 1), 60_000);
      const waitMs = backoffMs(failures, schedule, seed);
      expect(waitMs).toBeGreaterThanOrEqual(fullMs / 2);
      expect(waitMs).toBeLessThanOrEqual(fullMs);
      expect(backoffMs(failures, schedule, seed)).toBe(waitMs);
      expect(backoffMs(failures, { ...schedule, jitter: 0 }, seed)).toBe(fullMs);
    }),
    { seed: 1 },
  );
});

test("callers with similar names come back spread over the whole range", () => {
  const perTenth = Array(10).fill(0);
  for (let n = 0; n < 2_000; n++) perTenth[Math.floor((backoffMs(20, schedule, `s-${n}`) - 30_001) / 3_000)]++;

  expect(Math.min(...perTenth)).toBeGreaterThan(150);
});
