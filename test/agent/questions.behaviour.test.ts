import { defineAgent, defineApp, INBOX, Schedules, schedule } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { call, lastOf, mailbox, operator, sessionsOf, toolsOf } from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

const question = call("ask_person", { question: "Which size?", answer: "choice", choices: ["S", "M"] });
const roles = { user: { sessions: "own", chat: true }, lead: { sessions: "all", chat: true } };

async function asking(script, more = {}) {
  const model = scriptedModel(script);
  const box = mailbox();
  const agent = defineAgent({ name: "shop", instructions: "Sell.", model, roles, questions: true, ...more });
  return { s: await stage(defineApp({ agents: [agent], notify: box.notify })), model, ...box };
}

async function runOnce(s) {
  await new Schedules(s.runtime, operator).act("shop.nightly", "runNow");
  await expect.poll(() => sessionsOf(s, "shop")).toHaveLength(1);
  return s.as("lead", { session: (await sessionsOf(s, "shop"))[0].id });
}

test("a question waits across a restart and takes only an answer of its type", async () => {
  const { s, model, types } = await asking([question, "Ordered."]);
  const user = s.as("user");
  expect((await user.say("A shirt.")).state).toBe("waiting");
  await expect.poll(types).toEqual(["questionWaiting"]);
  await s.restart();
  const [{ item, summary }] = (await s.runtime.list(user.caller, INBOX)).entries;

  await expect(user.send({ type: "answer", item, data: { value: "XL" } })).rejects.toThrow("must be one of: S, M.");
  await user.ask({ type: "answer", item, data: { value: "M" } });

  expect(summary).toMatchObject({ kind: "question", title: "Which size?" });
  expect(lastOf(model.requests[1])).toBe('user answered: "M"');
  expect(toolsOf(model.requests[0])).toEqual(["ask_person"]);
  await expect(user.send({ type: "answer", item, data: { value: "S" } })).rejects.toMatchObject({
    code: "not_possible",
  });
});

test.each([
  ["superseded", (s) => s.as("user").say("Never mind.")],
  ["expired", (s) => s.advance("7d")],
  ["cancelled", (s) => s.as("user").send({ type: "cancel" })],
])("a question that is %s lets the run end", async (state, act) => {
  const { s } = await asking([question, "Fine."]);
  await s.as("user").say("A shirt.");
  await act(s);

  await s.as("user").until((view) => view.state === "idle");
  expect((await s.as("user").item("question")).state).toBe(state);
});

test("an unattended run cannot ask; it declines, records why, and people are notified without the reason", async () => {
  const triggers = { nightly: schedule({ every: "1d", instruction: "Restock." }) };
  const { s, model, sent } = await asking([question, call("decline_to_act", { reason: "Two prices." })], { triggers });
  const lead = await runOnce(s);

  expect((await lead.item("declined")).view).toEqual({ reason: "Two prices." });
  expect(toolsOf(model.requests[0])).toEqual(["decline_to_act", "past_runs"]);
  expect(lastOf(model.requests[1])).toContain('There is no tool "ask_person"');
  await expect.poll(() => sent).toMatchObject([{ type: "runDeclined" }]);
  expect(JSON.stringify(sent)).not.toContain("Two prices");
});

test("the policy can be turned round for either kind of trigger", async () => {
  const triggers = { nightly: schedule({ every: "1d", instruction: "Restock.", whenUnsure: "ask" }) };
  const more = { triggers, questions: undefined, whenUnsure: { person: "decline" } };
  const { s, model } = await asking([question, "Hello."], more);

  await (await runOnce(s)).item("question", "pending");
  await s.as("user").say("Hi.");

  expect(model.requests.map(toolsOf)).toEqual([["ask_person", "past_runs"], ["decline_to_act"]]);
});
