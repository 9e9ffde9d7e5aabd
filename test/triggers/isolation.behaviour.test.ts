import { defineAgent, lessonsOf, webhook } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { call, hasResults, toolsOf } from "../support/session-queries.ts";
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
