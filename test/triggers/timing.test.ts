import fc from "fast-check";
import { expect, test } from "vitest";
import { dueAt, MAX_CATCH_UP, nextAfter, occurrences } from "../../src/triggers/timing.ts";

const timing = fc.oneof(
  fc.record({
    cron: fc.constantFrom("*/15 * * * *", "30 1 * * *", "30 2 * * *", "0 * * * *", "0 9 * * 1-5"),
    timeZone: fc.constantFrom("America/New_York", "Europe/Paris", "Australia/Lord_Howe", "UTC"),
  }),
  fc.record({ everyMs: fc.integer({ min: 600_000, max: 86_400_000 }) }),
);
/** Each a day or so before some zone changes its clocks. */
const start = fc
  .constantFrom("2027-03-13", "2027-03-27", "2027-04-02", "2027-10-01", "2027-10-30", "2027-11-06")
  .map(Date.parse);

test("what is made up after an outage is the tail of what an unbroken run would have fired", () => {
  const property = fc.property(
    timing,
    start,
    fc.integer({ min: 0, max: 3 * 96 }),
    fc.constantFrom(0, 1, 59_000),
    (when, anchor, quarters, late) => {
      const first = nextAfter(when, anchor, anchor);
      const now = first + quarters * 900_000 + late;
      const all = occurrences(when, anchor, first, 10_000, now);
      expect(dueAt(when, anchor, first, now, "all")).toEqual(all.slice(-MAX_CATCH_UP));
      expect(dueAt(when, anchor, first, now, "latest")).toEqual(all.slice(-1));
    },
  );
  fc.assert(property, { seed: 5, numRuns: 150 });
});
