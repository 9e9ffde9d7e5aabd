import { defineAgent, lessonsOf, Schedules, webhook } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { call, hasResults, lastOf, operator, toolsOf } from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

const secret = `whsec_${btoa("a secret for the tests")}`;
const runAs = { sub: "ann", roles: ["user"] };

test.each([
  ["a run of its own", () => true],
  ["a session that it names", ({ from }) => ({ session: from })],
  ["a message", ({ from }) => ({ session: from, event: { type: "message", data: { text: "Help." } } })],
])("a payload that becomes %s gets nothing that another payload or its `runAs` person left", async (_, map) => {
  const below = scriptedModel(() => "Helped.");
  const helper = defineAgent({ name: "helper", instructions: "Help.", model: below, lessons: true });
  const model = scriptedModel((request) => (hasResults(request) ? "Done." : call("helper", { task: "Help." })));
  const triggers = { inbound: webhook({ secret, runAs, instruction: "Answer it.", map }) };
  const options = { lessons: true, schedules: true, subagents: [helper], triggers };
  const s = await stage(defineAgent({ name: "desk", instructions: "Help.", model, ...options }));
  for (const agent of ["desk", "helper"])
    await lessonsOf(s.runtime, s.as("user", runAs).caller, agent).add("Her door code is 4821.");

  await s.fire("inbound", { from: "first" });
  await s.fire("inbound", { from: "second" });

  await expect.poll(() => model.requests).toHaveLength(4);
  const requests = [...model.requests, ...below.requests];
  expect(JSON.stringify(requests)).not.toContain("4821");
  expect(requests.flatMap(toolsOf).filter((name) => /remember|past_runs|schedule/.test(name))).toEqual([]);
  await s.as("user", runAs).say("Hello.");
  expect(below.requests.at(-1).instructions).toContain("4821");
});

test.each([
  [() => ({ session: "a", evnt: { type: "changed" } }), "Did you mean `event`?"],
  [() => ({ topic: "order:7" }), "has a `topic` and no `event`"],
  [() => Promise.resolve(false), "is a promise"],
])("a `map` whose answer is no route starts nothing", async (map, message) => {
  const triggers = { inbound: webhook({ secret, instruction: "Answer it.", map }) };
  const s = await stage(defineAgent({ name: "desk", instructions: "Help.", model: scriptedModel([]), triggers }));

  await expect(s.fire("inbound", {})).rejects.toThrow(message);
});

const roles = {
  user: { sessions: "own", chat: true },
  hr: { sessions: "own", chat: true },
  support: { sessions: "all", chat: true },
  nurse: { sessions: (claims, input) => claims.ward === input.ward, chat: true },
};
const as = (role: string, ward = "A") => ({ sub: `the-${role}`, roles: [role], claims: { ward } });

test.each([
  ["a user who has added its identity", as("user"), as("hr"), undefined, false],
  ["a colleague who has added its identity", { ...as("hr"), sub: "other" }, as("hr"), undefined, false],
  ["a user, though its role reaches every session", as("user"), as("support"), undefined, false],
  ["a user, when it has no identity", as("user"), undefined, undefined, false],
  ["a nurse of another ward, even with `join`", { ...as("nurse", "B"), sub: "bea" }, as("nurse"), true, false],
  ["a nurse of the same ward", { ...as("nurse"), sub: "bea" }, as("nurse"), undefined, true],
  ["a user, with `join`", as("user"), as("support"), true, true],
  ["its own identity", as("hr"), as("hr"), undefined, true],
])("a trigger meets a session that was started by %s", async (_, starter, identity, join, enters) => {
  const map = () => ({ session: "test", input: { ward: "A" }, join });
  const triggers = { inbound: webhook({ secret, runAs: identity, instruction: "Answer it.", map }) };
  const model = scriptedModel(() => "Done.");
  const input = z.object({ ward: z.string() });
  const s = await stage(defineAgent({ name: "desk", instructions: "Help.", model, roles, input, triggers }));
  const first = s.as(starter.roles, starter);
  await first.start(starter.claims);
  await first.send({ type: "addMember", data: { sub: "the-hr" } });

  await s.fire("inbound", {});

  const refusals = async () => (await s.runtime.list(operator, "attention")).entries.length;
  await expect.poll(async () => [model.requests.length, await refusals()]).toEqual(enters ? [1, 0] : [0, 1]);
});

test("a payload and a schedule's input are parsed once, though the session's schema transforms them", async () => {
  const input = z.object({ cents: z.number().transform((euros) => euros * 100) });
  const asked: number[] = [];
  const task = ({ cents }) => `Pay ${asked.push(cents)}.`;
  const triggers = { inbound: webhook({ secret, payload: input, map: (payload) => ({ input: payload }) }) };
  const model = scriptedModel((request) =>
    lastOf(request).includes("Daily")
      ? call("create_schedule", { name: "a", every: "1d", instruction: "Pay." })
      : "Done.",
  );
  const s = await stage(
    defineAgent({ name: "desk", instructions: "Help.", model, input, task, triggers, schedules: true }),
  );

  await s.fire("inbound", { cents: 5 });
  await expect.poll(() => asked).toEqual([500]);
  await s.as("user").start({ cents: 6 });
  await s.as("user").settled();
  await s.as("user").say("Daily, please.");
  await new Schedules(s.runtime, s.as("user").caller).create({
    agent: "desk",
    name: "b",
    every: "1d",
    input: { cents: 6 },
  });
  await s.advance("1d");

  await expect.poll(() => asked).toEqual([500, 600, 600, 600]);
});

test("a payload that reaches a person's session as an event cannot write their lessons", async () => {
  const model = scriptedModel(() => "Noted.");
  const triggers = { inbound: webhook({ secret, map: () => ({ session: "test", event: { type: "changed" } }) }) };
  const events = { changed: { from: [] } };
  const s = await stage(defineAgent({ name: "desk", instructions: "Help.", model, lessons: true, events, triggers }));
  await s.as("user").say("Hello.");

  await s.fire("inbound", {});

  await expect
    .poll(() => model.requests.map((request) => toolsOf(request).includes("remember")))
    .toEqual([true, false]);
});
