import { defineAgent, defineItem, ModelError, type ModelRequest, runRecords, tool } from "troupe-runtime";
import { type ScriptedReply, scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { lastRequest, lastText, obedient, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const WINDOW = 2_000;
const filler = (n: number) => `note ${n} ${"x".repeat(900)}`;
const isSummary = ({ instructions }: ModelRequest) => instructions.startsWith("Summarise");

const watch = defineItem({
  kind: "watch",
  data: z.object({ what: z.string() }),
  machine: (chart) => chart({ initial: "on", states: { on: {} } }),
  views: { model: ({ data }) => `Watching ${data.what}.` },
});

async function using(summary: () => ScriptedReply, { window = WINDOW, stated = true, more = {} } = {}) {
  const inner = obedient();
  const strict = scriptedModel(
    async (request, call) => {
      if (isSummary(request)) return summary();
      const { text, toolCalls } = await inner.generate(request, { ...call, onToken() {} });
      return { text, calls: toolCalls };
    },
    { contextWindow: window },
  );
  const paid: unknown[] = [];
  const s = await stage(
    defineAgent({
      name: "a",
      model: { ...strict, contextWindow: stated ? strict.contextWindow : undefined },
      instructions: "Help.",
      items: [watch],
      tools: {
        pay: tool({
          description: "Pay.",
          input: z.object({ to: z.string() }),
          approval: { from: ["user"] },
          run: ({ to }) => `paid ${paid.push(to)}`,
        }),
        watch: tool({ description: "Watch.", input: z.object({}), apply: () => watch.create({ what: "the oven" }) }),
        dump: tool({ description: "Dump.", input: z.object({}), effect: "read", run: () => numbers }),
      },
      ...more,
    }),
  );
  return { s, model: strict, inner, paid, user: s.as("user") };
}

const numbers = Array.from({ length: 1_500 }, (_, n) => `${n}😀`).join(" ");

test("under the window nothing is summarised and no tool is added", async () => {
  const { model, user } = await using(() => "Summary.");
  for (const n of [1, 2, 3]) await user.say(filler(n));
  expect([model.requests.length, toolNames(model)]).toEqual([3, ["pay", "watch", "dump"]]);
});

test("open items and their ids survive a summary that leaves them out, and people still see everything", async () => {
  const { s, model, paid, user } = await using(() => "Nothing of note.");
  await user.say('call pay {"to":"ACME"}');
  await user.say("call watch");
  for (let n = 0; n < 14; n++) await user.say(filler(n));
  await s.restart();
  await user.say("hello");

  const approval = await user.item("approval", "pending");
  const [call] = await s.as("operator").items("toolCall");
  const [summary] = lastRequest(model).messages;
  expect(summary?.text).toContain(
    `- ${call?.id}, call of pay, awaitingApproval (run ${call?.run}, turn ${call?.turn}, approval ${approval.id}): {"to":"ACME"}`,
  );
  expect(summary?.text).toContain("Watching the oven.");
  expect(JSON.stringify(lastRequest(model))).not.toContain("note 0 ");
  expect(JSON.stringify(await user.view())).toContain("note 0 ");
  expect(JSON.stringify(await user.view())).not.toContain("Nothing of note");
  await user.ask({ type: "approve", item: approval.id });
  expect([paid, lastText(model)]).toEqual([["ACME"], expect.stringContaining("paid 1")]);
});

test("a provider that says the context is too long gets a shorter one, and the summary's tokens are counted", async () => {
  const usage = { inputTokens: 1_000_000, outputTokens: 1 };
  const { s, inner, user } = await using(() => ({ text: "Summary.", usage }), { stated: false });
  for (let n = 0; n < 9; n++) expect((await user.say(filler(n))).state).toBe("idle");

  expect(lastRequest(inner).messages[0]?.text).toBe("<summary>Summary.</summary>");
  const { runs } = await runRecords(s.runtime, s.as("operator").caller, "a");
  expect(runs.some(({ inputTokens }) => inputTokens > usage.inputTokens)).toBe(true);
});

test("a summary's call draws on the run's budget", async () => {
  const usage = { inputTokens: 1_000_000, outputTokens: 1 };
  const { user } = await using(() => ({ text: "Summary.", usage }), {
    more: { budget: { perRun: { tokens: 100_000 } } },
  });
  const states = [];
  for (let n = 0; n < 7 && states.at(-1) !== "paused"; n++) states.push((await user.say(filler(n))).state);
  expect(states.slice(-2)).toEqual(["idle", "paused"]);
});

test.each([
  ["fails", () => new ModelError("rejected", "No.")],
  ["is empty", () => " "],
])("when the summary %s, the context is unchanged", async (_, summary) => {
  const { model, inner, user } = await using(summary, { window: 100_000, more: { compaction: { window: WINDOW } } });
  for (let n = 0; n < 8; n++) await user.say(filler(n));

  expect(model.requests.some(isSummary)).toBe(true);
  expect(lastRequest(inner).messages).toHaveLength(15);
  expect(lastRequest(inner).messages[0]?.text).toContain(filler(0));
});

test("a run that cannot go on without a summary fails visibly, and resumes with nothing lost", async () => {
  let works = false;
  const { model, user } = await using(() => (works ? "Summary." : new ModelError("rejected", "No.")));
  let state = "idle";
  for (let n = 0; state === "idle" && n < 12; n++) ({ state } = await user.say(filler(n)));
  expect(state).toBe("failed");
  works = true;
  const before = model.requests.length;
  expect((await user.ask({ type: "resume" })).state).toBe("idle");
  expect(model.requests[before]?.messages[0]?.text).toContain("note 0 ");
});

test("one message that is larger than the window keeps its two ends", async () => {
  const { inner, user } = await using(() => "Summary.");
  expect((await user.say(`START ${"y".repeat(100_000)} END`)).state).toBe("idle");
  expect(lastText(inner)).toMatch(/START y+\n\[\d+ characters left out\]\ny+ END<\/message>$/);
  expect((await user.say("next")).state).toBe("idle");
});

test("an oversized result becomes an artifact, which the model pages through to the last character", async () => {
  const { inner, user } = await using(() => "Summary.", { window: 16_000 });
  await user.say("call dump");
  const artifact = /artifact (i\d+)/.exec(lastText(inner))?.[1];
  expect(toolNames(inner)).toContain("read_result");

  const pageIn = (text: string) =>
    /([^\n]*)\n\[Characters \d+ to \d+ of \d+\. (?:The next offset is (\d+))?/.exec(text) ?? [];
  let [, whole, offset] = pageIn(lastText(inner));
  while (offset) {
    await user.say(`call read_result {"artifact":"${artifact}","offset":${offset}}`);
    const [, more, next] = pageIn(lastText(inner));
    [whole, offset] = [`${whole}${more}`, next];
  }
  expect(whole).toBe(numbers);
});
