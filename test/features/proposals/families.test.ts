import fc from "fast-check";
import { expect, test } from "vitest";
import { learnByTraces } from "../../../bench/learning/by-traces.ts";
import { familyOf } from "../../../bench/learning/families.ts";
import { learnOnRuntime } from "../../../bench/learning/on-runtime.ts";
import { figuresOf } from "../../../bench/learning/tally.ts";
import { patternOf } from "../../../src/features/proposals/text-template.ts";
import { slotsIn } from "../../../src/features/workflows/text-pattern.ts";

test("most regular families of tasks get a workflow, and none acts against a rule that its runs had shown", () => {
  const figures = figuresOf(Array.from({ length: 25 }, (_, seed) => learnByTraces(familyOf(seed), 60)));

  expect(figures.regularProposed).toBeGreaterThanOrEqual(0.8 * figures.regularFamilies);
  expect(figures).toMatchObject({ irregularProposed: 0, differedOnKnown: 0 });
});

test("on a real node, accepted workflows act as they did in shadow, and halve the model calls", async () => {
  const seeds = [1, 2];
  const real = [];
  for (const seed of seeds) real.push(await learnOnRuntime(familyOf(seed), 15));

  const { modelCalls, ...figures } = figuresOf(real);
  expect(figuresOf(seeds.map((seed) => learnByTraces(familyOf(seed), 15)))).toMatchObject({
    ...figures,
    laterRuns: 30,
  });
  expect(modelCalls).toBeLessThanOrEqual(figures.modelCallsByHand / 2);
}, 120_000);

test("a pattern fits each text that it came from, and none with a word that they lacked between two fixed ones", () => {
  const word = fc.constantFrom("Ann", "Bo Li", "12", "-3.5", "a-1", "{}", "{*}", "é", ",", "");
  fc.assert(
    fc.property(fc.array(fc.tuple(word, word), { minLength: 2, maxLength: 5 }), (fills) => {
      const texts = fills.map(([name, total]) => `For ${name}: total ${total}; it is refundable.`);
      const pattern = patternOf(texts, new Set()) ?? "";
      for (const text of pattern ? texts : []) {
        expect(slotsIn(pattern, text)).toBeDefined();
        expect(slotsIn(pattern, text.replace("is refundable", "is not refundable"))).toBeUndefined();
      }
    }),
    { seed: 1, numRuns: 300 },
  );
});
