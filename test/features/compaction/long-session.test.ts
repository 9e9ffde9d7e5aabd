import fc from "fast-check";
import { defineAgent, explain, openaiModel, tool } from "troupe-runtime";
import { createStage, scriptedModel, strictProvider } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";

const look = tool({
  description: "Look.",
  input: z.object({ size: z.number() }),
  effect: "read",
  run: ({ size }) => "r".repeat(size),
});
const pay = tool({
  description: "Pay.",
  input: z.object({ to: z.string() }),
  approval: { from: ["user"] },
  run: ({ to }) => `Paid ${to}.`,
});

test("a session of 5,000 turns fits a small window, and its first turn's approval is answered and explained", async () => {
  let turns = 0;
  const contextWindow = 1_500;
  const provider = await strictProvider(
    ({ tools, messages }) => {
      if (tools.length === 0) return "They talked.";
      if (++turns === 1) return { calls: [{ name: "pay", input: { to: "ACME" } }] };
      return turns % 5 === 0 && messages.at(-1)?.role === "user"
        ? { calls: [{ name: "look", input: { size: 200 } }] }
        : "Noted.";
    },
    { contextWindow },
  );
  onTestFinished(provider.close);
  const model = openaiModel("m", { baseUrl: provider.url, apiKey: "none", contextWindow });
  const s = await createStage(defineAgent({ name: "a", model, instructions: "Help.", tools: { look, pay } }));
  onTestFinished(s.close);
  const user = s.as("user");

  while (turns < 5_000)
    await user.ask({ type: "message", data: { text: `Message ${turns}, ${"word ".repeat(20)}` } }, {
      limit: 0,
    } as never);
  await s.restart();
  const approval = await user.item("approval", "pending");
  expect(provider.requests.at(-1)?.messages[0]?.text).toMatch(new RegExp(`call of pay.*approval ${approval.id}.*ACME`));
  await user.ask({ type: "approve", item: approval.id });

  expect(provider.refusals).toEqual([]);
  expect(provider.requests.findLast(({ tools }) => tools.length > 0)?.messages.at(-1)?.text).toContain("Paid ACME.");
  const { facts } = await explain(s.runtime, s.as("auditor").caller, `a/test/${approval.id}`);
  expect(JSON.stringify(facts)).toMatch(/ACME/);
}, 300_000);

test("wherever a compaction cuts, calls keep their results and every open call keeps its id", async () => {
  const move = fc.record({
    text: fc.integer({ min: 1, max: 2_500 }),
    looks: fc.array(fc.integer({ min: 1, max: 1_500 }), { maxLength: 4 }),
    pays: fc.boolean(),
    approves: fc.boolean(),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(move, { minLength: 8, maxLength: 14 }), fc.boolean(), async (moves, stated) => {
      let calls: { name: string; input: object }[] = [];
      const strict = scriptedModel(
        ({ tools }) => (tools.length > 0 && calls.length > 0 ? { calls: calls.splice(0) } : "Fine."),
        { contextWindow: 1_500 },
      );
      const model = { ...strict, contextWindow: stated ? 1_500 : undefined };
      const s = await createStage(defineAgent({ name: "a", model, instructions: "Help.", tools: { look, pay } }));
      try {
        const user = s.as("user");
        for (const [at, { text, looks, pays, approves }] of moves.entries()) {
          calls = [
            ...looks.map((size) => ({ name: "look", input: { size } })),
            ...(pays ? [{ name: "pay", input: { to: `payee${at}.` } }] : []),
          ];
          await user.say("t".repeat(text));
          const pending = (await user.say("Go on.")).items.filter(({ state }) => state === "pending");
          expect((await user.view()).state).not.toBe("failed");
          for (const { view } of pending)
            expect(JSON.stringify(strict.requests.at(-1))).toContain((view as { input: { to: string } }).input.to);
          if (approves && pending[0]) await user.ask({ type: "approve", item: pending[0].id });
        }
      } finally {
        await s.close();
      }
    }),
    { seed: 7, numRuns: 12, endOnFailure: true },
  );
});
