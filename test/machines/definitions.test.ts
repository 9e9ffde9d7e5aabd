import { defineAgent, defineApp, tool } from "troupe-runtime";
import { defineItem, defineSession } from "troupe-runtime/engine";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { createMachine, fromPromise, sendParent, spawnChild } from "xstate";
import { z } from "zod";

const item = (state) => () =>
  defineItem({
    kind: "thing",
    data: z.object({}),
    effects: { work: { run() {} } },
    machine: () =>
      createMachine({ initial: "outer", states: { outer: { initial: "inner", states: { inner: state } } } }),
  });

test.each([
  [
    "a function action",
    { entry: () => console.log("side effect") },
    /state "outer.inner": a function action cannot be made durable/,
  ],
  ["a spawned child", { entry: spawnChild("child") }, /xstate.spawnChild cannot be made durable/],
  ["a send to a parent", { entry: sendParent({ type: "x" }) }, /cannot be made durable/],
  [
    "an inline actor",
    { invoke: { src: fromPromise(async () => 1), onError: {} } },
    /only an effect can be invoked durably. Name one of: work/,
  ],
  ["an invoke that cannot fail", { invoke: { src: "work" } }, /needs an onError/],
  ["an undeclared event", { on: { typo: {} } }, /"typo" is not a declared event/],
  ["an undefined action", { entry: "missing" }, /the action "missing" is not defined/],
  ["an undefined guard", { always: { guard: "missing" } }, /the guard "missing" is not defined/],
  ["a delay that is no duration", { after: { soon: {} } }, /a delay of "outer.inner" is "soon"/],
])("a chart with %s is refused when it is defined", (_, state, message) => {
  expect(item(state)).toThrow(message);
});

const model = scriptedModel([]);
const agent = (more) => () => defineAgent({ name: "a", model, instructions: "", ...more });
const gated = (approval) => ({ tools: { act: tool({ description: "", input: z.object({}), run() {}, approval }) } });

test.each([
  ["an unknown approver", agent(gated({ from: ["boss"] })), /"boss" is not one of its roles/],
  [
    "an unknown invalidating event",
    agent(gated({ from: ["user"], invalidatedBy: ["news"] })),
    /"news", which is not among/,
  ],
  ["a tool name that providers refuse", agent({ tools: { "a.b": gated(undefined).tools.act } }), /up to 64 letters/],
  [
    "a redeclared built-in event",
    agent({ events: { cancel: { from: ["user"] } } }),
    /already has an event named "cancel"/,
  ],
  ["a reserved event name", agent({ events: { "xstate.done.x": { from: ["user"] } } }), /reserved/],
  ["a redeclared built-in role", agent({ roles: { operator: { sessions: "all" } } }), /"operator" is built in/],
  ["no model", agent({ model: undefined }), /needs a `model`/],
  ["state with no default", agent({ state: z.object({ n: z.number() }) }), /needs a default/],
  ["a quorum of none", () => gated({ from: ["user"], quorum: 0 }), /whole number from 1/],
  [
    "two agents of one name",
    () => defineApp({ agents: [agent({})(), defineSession({ name: "a", roles: {} })] }),
    /two agents named "a"/,
  ],
])("%s is refused with its cause", (_, define, message) => {
  expect(define).toThrow(message);
});
