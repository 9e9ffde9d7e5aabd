import fc from "fast-check";
import { expect, test } from "vitest";
import { FairQueue } from "../../src/actors/fair-queue.ts";

test("each tenant's entries leave in order, and its oldest waits for at most two of any other tenant", () => {
  fc.assert(
    fc.property(fc.array(fc.constantFrom("a", "a", "a", "b", "c", "shift", "shift"), { maxLength: 200 }), (steps) => {
      const queue = new FairQueue<number, [string, number]>();
      const waiting = new Map(["a", "b", "c"].map((tenant) => [tenant, { entries: [], passedBy: [] }]));
      for (const [at, step] of [...steps, ...steps.map(() => "shift")].entries()) {
        if (step !== "shift") {
          queue.add(step, at, [step, at]);
          waiting.get(step).entries.push(at);
        } else if (queue.size > 0) {
          const [tenant, entry] = queue.shift();
          expect(entry).toBe(waiting.get(tenant).entries.shift());
          waiting.get(tenant).passedBy = [];
          for (const [other, { entries, passedBy }] of waiting) {
            if (other !== tenant && entries.length > 0) passedBy.push(tenant);
            expect(passedBy.filter((by) => by === tenant).length).toBeLessThanOrEqual(2);
          }
        }
      }
      expect([...waiting.values()].flatMap(({ entries }) => entries)).toEqual([]);
    }),
    { seed: 1 },
  );
});
