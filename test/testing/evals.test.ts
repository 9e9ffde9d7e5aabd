import fc from "fast-check";
import { defineAgent, defineEval, type Model, runEval, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { compare } from "../../src/testing/evals/statistics.ts";

function suiteOf(count: number, traits: Partial<Model> = {}) {
  const real: string[] = [];
  const scripted = scriptedModel(
    ({ instructions, messages }) =>
      messages.at(-1)?.role === "tool"
        ? `${instructions.includes("tables") ? "| table |" : "prose"} ${messages.at(-1)?.text}`
        : { calls: [{ name: "post", input: {} }] },
    { price: { input: 1, output: 1 } },
  );
  const post = tool({
    description: "Post.",
    input: z.object({}),
    approval: { from: ["user"], quorum: 2 },
    run: () => real.push("posted"),
  });
  const agent = defineAgent({
    name: "a",
    model: { ...scripted, ...traits },
    instructions: "Help.",
    lessons: true,
    tools: { post },
  });
  const suite = defineEval({
    variants: { without: { agent }, with: { agent, lessons: ["Prefers tables."] } },
    stubs: { post: () => "stubbed" },
    cases: Array.from({ length: count }, (_, n) => ({
      name: `case ${n}`,
      message: "Go.",
      check: ({ text }) => text === "| table | stubbed",
    })),
  });
  return { suite, real };
}

test("both variants run with effects stubbed, and a scripted model earns no claim", async () => {
  const { suite, real } = suiteOf(6);
  const report = await runEval(suite);

  expect(real).toEqual([]);
  expect(report.metrics.score).toMatchObject({ means: [0, 1], difference: 1, p: expect.closeTo(1 / 32) });
  expect(report.metrics.turns.means).toEqual([2, 2]);
  expect([report.metrics.tokens.difference > 0, report.metrics.cost.difference > 0]).toEqual([true, true]);
  expect(report.cases[0]?.trials[1]).toMatchObject([
    { calls: [{ tool: "post" }], used: [{ lessons: [{ id: "p1" }] }] },
  ]);
  expect([report.better, report.verdict]).toEqual([undefined, expect.stringContaining("says nothing about quality")]);
});

test.each([
  [2, undefined],
  [6, "with"],
])("with another model, %i cases that all gain make %s the better", async (count, better) => {
  expect((await runEval(suiteOf(count, { scripted: undefined }).suite)).better).toBe(better);
});

test("the sign test matches the binomial table, also for many cases", () => {
  const split = (up: number, down: number) =>
    compare(Array(up + down).fill(0), [...Array(up).fill(1), ...Array(down).fill(-1)]).p;
  expect([split(9, 1), split(5, 5), split(600, 600)]).toEqual([expect.closeTo(22 / 1024, 9), 1, 1]);
});

test("the interval holds the difference, and swapping the variants turns it round", () => {
  const pairs = fc.array(fc.tuple(fc.nat(100), fc.nat(100)), { minLength: 2, maxLength: 30 });
  fc.assert(
    fc.property(pairs, (values) => {
      const [a, b] = [values.map(([first]) => first), values.map(([, second]) => second)];
      const { difference, interval: [low, high] = [1, 0], p } = compare(a, b);
      expect(low <= difference && difference <= high).toBe(true);
      expect(compare(b, a)).toMatchObject({ difference: expect.closeTo(-difference), p });
    }),
    { seed: 3, numRuns: 50 },
  );
});
