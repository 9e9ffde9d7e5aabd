import { setTimeout as delay } from "node:timers/promises";
import { deflateSync } from "node:zlib";
import { defineAgent, defineApp, ModelError, openaiModel, tool, uploadArtifact } from "troupe-runtime";
import { ATTENTION } from "troupe-runtime/engine";
import { scriptedModel, strictProvider } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { pngOf } from "../../support/images.ts";
import { latch } from "../../support/latch.ts";
import { call, hasResults, mailbox, operator, statesOf } from "../../support/session-queries.ts";
import { stage } from "../../support/stage.ts";

const now = new Date("2027-01-04T12:00:00Z");
const price = { input: 1_000, output: 1_000 };
const exhausted = async (s) =>
  (await s.runtime.list(operator, ATTENTION)).entries.filter(({ summary }) => summary.need === "budget");
const figures = async (s) => (await s.runtime.list(operator, "budgets")).entries[0].summary;
const topUp = async (s, data) => s.runtime.send(operator, (await exhausted(s))[0], { type: "topUp", data });

test.each([
  ["tokens", 12_000, 1],
  ["money", 12, 0.001],
  ["turns", 8, undefined],
])("twenty parallel children cannot overspend a shared budget of %s", async (measure, limit, perToken) => {
  let used = 0;
  const spend = (usage, reply) => {
    used += perToken ? (usage.inputTokens + usage.outputTokens) * perToken : 1;
    return { ...reply, usage };
  };
  const worker = defineAgent({
    name: "worker",
    instructions: "Work.",
    maxOutputTokens: 1_000,
    model: scriptedModel(
      () => delay(20).then(() => spend({ inputTokens: 100, outputTokens: 1_000 }, { text: "Done." })),
      { price },
    ),
  });
  const calls = Array.from({ length: 20 }, (_, n) => ({ name: "worker", input: { task: `Part ${n}.` } }));
  const script = (request) =>
    spend({ inputTokens: 50, outputTokens: 50 }, hasResults(request) ? { text: "All done." } : { calls });
  const budget = { perRun: { [measure]: limit } };
  const s = await stage(
    defineAgent({
      name: "boss",
      instructions: "Lead.",
      model: scriptedModel(script, { price }),
      subagents: [worker],
      budget,
    }),
  );

  await s.as("user").say("Go.");
  await expect.poll(async () => (await statesOf(s, "worker")).filter((state) => state !== "thinking")).toHaveLength(20);

  expect(used).toBeLessThanOrEqual(limit);
  expect(used).toBeGreaterThan(limit * 0.8);
  expect((await figures(s)).spent[measure]).toBeCloseTo(used);
  expect(await statesOf(s, "worker")).toContain("paused");
  await topUp(s, { [measure]: limit * 10 });
  await s.as("user").until(({ items }) => items.at(-1).view.text === "All done.");
  expect(await statesOf(s, "worker")).toEqual(Array(20).fill("idle"));
});

test("an exhausted run pauses visibly, only an operator can top it up, and it then carries on", async () => {
  const tools = { look: tool({ description: "Look.", input: z.object({}), effect: "read", run: () => "Seen." }) };
  const model = scriptedModel([call("look"), call("look"), "Done.", "Again."]);
  const agent = defineAgent({ name: "clerk", instructions: "Work.", model, tools, budget: { perRun: { turns: 2 } } });
  const { notify, types } = mailbox();
  const s = await stage(defineApp({ agents: [agent], notify }));

  const paused = await s.as("user").say("Go.");

  const [entry] = await exhausted(s);
  expect(paused).toMatchObject({
    state: "paused",
    view: { error: { message: expect.stringContaining(entry.session) } },
  });
  expect(entry.summary).toMatchObject({ need: "budget", short: "turns", paused: 1 });
  await expect.poll(types).toEqual(["budgetExhausted"]);
  expect((await s.as("user").ask({ type: "resume" })).state).toBe("paused");
  const more = { type: "topUp", data: { turns: 1 } };
  await expect(s.as("user", entry).send(more)).rejects.toMatchObject({ code: "not_found" });
  await expect(s.as("operator", { ...entry, session: "typo" }).send(more)).rejects.toMatchObject({ code: "not_found" });

  await s.restart();
  await topUp(s, { turns: 1 });
  await s.as("user").until(({ state }) => state === "idle");
  expect(await exhausted(s)).toEqual([]);
  expect((await s.as("user").say("And again.")).state).toBe("idle");
});

test.each([
  ["agent", { budget: { perDay: { turns: 1 } } }, {}],
  ["tenant", {}, { budget: { perTenantPerDay: () => ({ turns: 1 }) } }],
])("a daily budget of the %s spans sessions, not tenants, and paused runs go on at midnight", async (_, own, app) => {
  const agent = defineAgent({ name: "clerk", instructions: "Work.", model: scriptedModel(() => "Done."), ...own });
  const s = await stage(defineApp({ agents: [agent], ...app }), { now });

  expect((await s.as("user", { session: "a" }).say("Go.")).state).toBe("idle");
  expect((await s.as("user", { session: "b" }).say("Go.")).state).toBe("paused");
  expect((await s.as("user", { tenant: "other" }).say("Go.")).state).toBe("idle");

  await s.advance("12h");
  await expect.poll(() => statesOf(s, "clerk")).toEqual(["idle", "idle"]);
});

test("a call that a crash cut off counts in full, and one that the provider refused does not count", async () => {
  const cut = latch();
  const usage = { inputTokens: 5, outputTokens: 5 };
  const model = scriptedModel([new ModelError("transient", "Busy."), () => cut.pass(), { text: "Done.", usage }]);
  const s = await stage(
    defineAgent({ name: "clerk", instructions: "Work.", model, budget: { perRun: { tokens: 4_000 } } }),
  );
  await s.as("user").send({ type: "message", data: { text: "Go." } });
  await cut.reached;
  const { reserved, spent } = await figures(s);
  expect(spent.tokens).toBe(0);

  await s.restart({ down: "10s" });

  await s.as("user").until(({ state }) => state === "idle");
  expect(model.requests[2].maxOutputTokens).toBe(1_000);
  // In a cluster, the dead node's reservation stands until its time is up.
  const after = await figures(s);
  expect(after.spent.tokens + after.reserved.tokens).toBe(reserved.tokens + 10);
});

test.each([
  ["a crash", (s) => s.restart({ down: "10s" })],
  [
    "a pause",
    (s) =>
      s
        .as("user")
        .send({ type: "pause" })
        .then(() => s.as("user").send({ type: "resume" })),
  ],
])("a call with no reservation that %s cut off counts against its run", async (_, interrupt) => {
  const cut = latch();
  const tools = { look: tool({ description: "Look.", input: z.object({}), effect: "read", run: () => "Seen." }) };
  const model = scriptedModel(() => (model.requests.length === 2 ? cut.pass() : call("look")));
  const s = await stage(
    defineAgent({ name: "clerk", instructions: "Work.", model, tools, budget: { perRun: { turns: 4 } } }),
  );
  await s.as("user").send({ type: "message", data: { text: "Go." } });
  await cut.reached;
  expect((await s.runtime.list(operator, "budgets")).entries).toEqual([]);

  await interrupt(s);

  await expect.poll(() => exhausted(s)).toHaveLength(1);
  expect(model.requests).toHaveLength(4);
});

test.each(["chat", "responses"])(
  "on %s, a reply that fails with no word said counts in full, within the model's own cap",
  async (api) => {
    const provider = await strictProvider([{ status: 400 }, { ...call("look"), hitTokenLimit: true }]);
    onTestFinished(() => provider.close());
    const model = openaiModel("any", { api, baseUrl: provider.url, maxOutputTokens: 500 });
    const s = await stage(
      defineAgent({ name: "clerk", instructions: "Work.", model, budget: { perRun: { tokens: 40_000 } } }),
    );

    expect((await s.as("user").say("Go.")).state).toBe("failed");
    expect((await figures(s)).spent.tokens).toBe(0);
    expect((await s.as("user").ask({ type: "resume" })).view.error.message).toContain("output token limit");

    const spent = (await s.runtime.list(operator, "budgets")).entries.map(({ summary }) => summary.spent.tokens);
    expect(Math.max(...spent)).toBeGreaterThan(500);
    expect(provider.requests[1].maxOutputTokens).toBe(500);
  },
);

test("the budgets of runs do not push the daily ones down the list", async () => {
  const budget = { perRun: { turns: 5 }, perDay: { turns: 5 } };
  // The budget of a run that fails has a session, and so is listed.
  const model = scriptedModel(() => Promise.reject(new ModelError("rejected", "No.")));
  const s = await stage(defineAgent({ name: "clerk", instructions: "Work.", model, budget }), { now });
  for (const pause of ["1m", "1d", "1m"]) {
    await s.advance(pause);
    await s.as("user", { session: crypto.randomUUID() }).say("Go.");
  }

  const first = await s.runtime.list(operator, "budgets", { limit: 2 });
  expect(first.entries.map(({ session }) => session)).toEqual(["agent.clerk.2027-01-05", "agent.clerk.2027-01-04"]);
  expect((await s.runtime.list(operator, "budgets", { cursor: first.next })).entries).toHaveLength(3);
});

test("a limit on money stops a model that has no price, and a mistyped budget is refused", async () => {
  const base = { name: "clerk", instructions: "Work.", model: scriptedModel([]) };
  const s = await stage(defineAgent({ ...base, budget: { perRun: { money: 1 } } }));

  expect((await s.as("user").say("Go.")).view.error.message).toContain("has no `price`");
  expect(() => defineAgent({ ...base, budget: { tokens: 5 } })).toThrow("tokens");
});

test("a budget leaves the attention list when the run that waited for it is cancelled", async () => {
  const budget = { perRun: { tokens: 1 } };
  const s = await stage(defineAgent({ name: "clerk", instructions: "Work.", model: scriptedModel([]), budget }));
  await s.as("user").say("Go.");
  expect(await exhausted(s)).toHaveLength(1);

  await s.as("user").send({ type: "cancel" });

  await expect.poll(() => exhausted(s)).toEqual([]);
});

/** A PDF whose pages share one compressed text, so that its size says nothing of its length. */
function pdfOf(pages: number, lines: number): Buffer {
  const text = deflateSync(`BT /F 1 Tf 1 TL 9 700 Td ${`(${"word ".repeat(20)}) ' `.repeat(lines)} ET`);
  const kids = Array.from({ length: pages }, (_, n) => `${n + 4} 0 R`);
  const font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>";
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    `<</Type/Pages/Count ${pages}/Kids[${kids.join(" ")}]>>`,
    `<</Filter/FlateDecode/Length ${text.length}>>stream\n${text.toString("latin1")}\nendstream`,
    ...kids.map(() => `<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 3 0 R${font}>>`),
  ];
  const body = objects.map((object, n) => `${n + 1} 0 obj\n${object}\nendobj\n`).join("");
  return Buffer.from(`%PDF-1.4\n${body}trailer<</Root 1 0 R>>\n%%EOF`, "latin1");
}

test.each([
  ["a short PDF", "idle", "application/pdf", pdfOf(2, 10), {}],
  ["a PDF of many pages", "paused", "application/pdf", pdfOf(40, 1), {}],
  ["a page of much text", "paused", "application/pdf", pdfOf(1, 600), {}],
  ["a PDF that cannot be read", "paused", "application/pdf", Buffer.from("%PDF-1.4 torn"), {}],
  ["a long PDF for a small window", "idle", "application/pdf", pdfOf(40, 1), { contextWindow: 30_000 }],
  ["an image", "idle", "image/png", pngOf(), {}],
  ["an image for a model that counts them dearly", "paused", "image/png", pngOf(), { name: "gpt-4o-mini" }],
])("under a budget of 50,000 tokens, %s leaves the run %s", async (_, state, mediaType, bytes, options) => {
  const model = scriptedModel(() => "Read.", options);
  const s = await stage(
    defineAgent({ name: "reader", instructions: "Read.", model, budget: { perRun: { tokens: 50_000 } } }),
  );
  const user = s.as("user");
  const to = { agent: "reader", session: "test" };
  const { id } = await uploadArtifact(s.runtime, user.caller, to, bytes, { name: "file", mediaType });

  expect((await user.ask({ type: "message", data: { text: "Read it.", files: [id] } })).state).toBe(state);
  expect(model.requests).toHaveLength(state === "idle" ? 1 : 0);
});
