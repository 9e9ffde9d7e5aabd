import { defineAgent, defineApp, schedule, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";

const agent = (name, more = {}) =>
  defineAgent({ name, instructions: "Help.", model: scriptedModel(() => "Ok."), ...more });

test("the exported agent is the one that runs, unless the app adds to it", () => {
  const desk = agent("desk");
  expect(defineApp({ agents: [desk] }).agents[0]).toBe(desk);
  const [policed] = defineApp({ agents: [desk], policy: () => "deny" }).agents;
  expect(policed).not.toBe(desk);
  expect(defineApp({ agents: [policed] }).agents[0].features).toHaveLength(desk.features.length);
});

test("a sub-agent can be started directly only if the app lists it, in whichever order", async () => {
  const child = agent("child");
  const parent = agent("parent", { subagents: [child] });
  const hidden = await stage(defineApp({ agents: [parent] }));
  await expect(hidden.as("user", { agent: "child" }).say("Hi")).rejects.toHaveProperty(
    "code",
    expect.stringMatching(/forbidden|not_found/),
  );
  const open = await stage(defineApp({ agents: [parent, child] }));
  expect((await open.as("user", { agent: "child" }).say("Hi")).state).toBe("idle");
});

test("a sub-agent that the app does not list can have no triggers, and needs its credentials like any other", () => {
  const appOver = (more) => () => defineApp({ agents: [agent("parent", { subagents: [agent("child", more)] })] });
  expect(appOver({ triggers: { daily: schedule({ every: "1d", instruction: "Look." }) } })).toThrow(/list it in/);
  const pay = tool({ description: "Pay.", input: z.object({}), credentials: { bank: ["pay"] }, run() {} });
  expect(appOver({ tools: { pay } })).toThrow(/needs "bank"/);
});
