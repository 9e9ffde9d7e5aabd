import { defineAgent, defineApp, INBOX, ModelError, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch, never, untilAborted } from "../../support/latch.ts";
import { call, hasResults, lastOf, mailbox, sessionsOf, statesOf, textOf } from "../../support/session-queries.ts";
import { stage } from "../../support/stage.ts";

const agentOf = (name: string, script, more = {}) =>
  defineAgent({ name, instructions: name, model: scriptedModel(script), ...more });
/** Hands its task to one child, and repeats the answer. */
const relay = (name: string, child, more = {}) =>
  agentOf(
    name,
    (request) =>
      hasResults(request)
        ? `${name}: ${request.messages.findLast(({ role }) => role === "tool").text}`
        : call(child.name, { task: "Go." }),
    {
      subagents: [child],
      ...more,
    },
  );
const answer = async (seat) =>
  (await seat.until(({ state }) => state === "idle")).items.findLast(({ kind }) => kind === "message").view.text;

test("children run in parallel as sessions of their own, with typed input and result", async () => {
  const both = latch();
  let begun = 0;
  const adder = agentOf(
    "adder",
    async (request) => {
      if (++begun === 2) both.open();
      await both.pass();
      const { a, b } = JSON.parse(/{.*}/.exec(textOf(request))[0]);
      return call("finish", { sum: a + b });
    },
    { input: z.object({ a: z.number(), b: z.number() }), result: z.object({ sum: z.number() }) },
  );
  const calls = [{ a: 1, b: 2 }, { a: 3, b: 4 }, { a: "x" }].map((input) => ({ name: "adder", input }));
  const boss = agentOf("boss", [{ calls }, textOf], { subagents: [adder] });
  const s = await stage(boss);

  const settled = await s.as("user").say("Add.");

  expect(settled.items.at(-1).view.text).toMatch(/{"sum":3}\n{"sum":7}\nError: The input is not valid/);
  expect(await statesOf(s, "adder")).toEqual(["done", "done"]);
});

test("a child acts for the parent's caller and no one greater, and its run names the call that made it", async () => {
  const seen = [];
  const whoami = tool({ description: "Who.", input: z.object({}), run: (_, { caller }) => seen.push(caller) });
  const note = { name: "note", onRunStart: (step, { trigger }) => void seen.push(step.startedBy, trigger) };
  const child = agentOf("child", [call("whoami"), "Done."], { tools: { whoami }, features: [note] });
  const s = await stage(relay("boss", child, { roles: { customer: { sessions: "own", chat: true } } }));
  const ann = s.as("customer", { sub: "ann" });

  await ann.say("Go.");
  await answer(ann);

  const { id, run } = await s.as("operator").item("toolCall");
  const parent = { agent: "boss", session: "test", run, call: id };
  expect(seen.slice(-3)).toEqual([ann.caller, { type: "delegation", name: "boss", parent, depth: 1 }, ann.caller]);
  const { session } = (await ann.item("delegation", "succeeded")).view;
  await expect(s.as("user", { sub: "bob", agent: "child", session }).view()).rejects.toMatchObject({
    code: "not_found",
  });
});

test("recursion stops at the depth limit, and the deepest agent is told why", async () => {
  const script = (request) => (hasResults(request) ? lastOf(request) : call("deep", { task: "Deeper." }));
  const s = await stage(agentOf("deep", script, { subagents: ["deep"], maxDepth: 3 }));

  await s.as("user").say("Go.");

  expect(await answer(s.as("user"))).toContain("only 3 deep");
  expect(await sessionsOf(s, "deep")).toHaveLength(4);
});

test("a cancel reaches every descendant and aborts its model call", async () => {
  let signal: AbortSignal;
  const leaf = agentOf("leaf", (_, given) => {
    signal = given.signal;
    return untilAborted(signal);
  });
  const s = await stage(relay("boss", relay("middle", leaf)));
  await s.as("user").send({ type: "message", data: { text: "Go." } });
  await expect.poll(() => signal).toBeDefined();

  await s.as("operator").send({ type: "cancel" });

  await expect.poll(() => signal.aborted).toBe(true);
  for (const name of ["boss", "middle", "leaf"]) await expect.poll(() => statesOf(s, name)).toEqual(["idle"]);
  expect((await s.as("user").item("delegation")).state).toBe("cancelled");
});

test("a child in the background lets the conversation go on, and its result wakes the parent and notifies", async () => {
  const slow = latch();
  const child = agentOf("child", () => slow.pass().then(() => "Found it."));
  const boss = agentOf("boss", [call("child", { task: "Look." }), "Started.", "Hello.", lastOf], {
    subagents: [{ agent: child, background: true }],
  });
  const { notify, types } = mailbox();
  const s = await stage(defineApp({ agents: [boss], notify }));
  const user = s.as("user");

  await user.say("Look it up.");
  expect((await user.say("Hi.")).state).toBe("idle");
  slow.open();

  await user.until(({ items }) => items.at(-1).view.text?.includes("Found it."));
  await expect.poll(types).toEqual(["backgroundEnded"]);
});

test.each([
  ["fails", () => new ModelError("rejected", "No credit."), "failed", "Error: child failed. No credit."],
  ["declines", () => call("decline_to_act", { reason: "Unclear." }), "declined", "child declined to act: Unclear."],
])("the parent is told when a child %s", async (_, script, state, text) => {
  const s = await stage(relay("boss", agentOf("child", script)));
  await s.as("user").say("Go.");

  expect(await answer(s.as("user"))).toBe(`boss: ${text}`);
  expect((await s.as("user").item("delegation")).state).toBe(state);
});

test("the parent is told when someone cancels the child itself", async () => {
  const s = await stage(relay("boss", agentOf("child", never)));
  await s.as("user").send({ type: "message", data: { text: "Go." } });
  await expect.poll(() => statesOf(s, "child")).toEqual(["thinking"]);
  const [{ id }] = await sessionsOf(s, "child");

  await s.as("operator", { agent: "child", session: id }).send({ type: "cancel" });

  expect(await answer(s.as("user"))).toBe("boss: Not done. child was cancelled.");
});

/** Three levels, of which the top hears from the shop and the bottom asks a manager. */
async function refundTree({ precondition = () => true, policy = undefined, on = {} } = {}) {
  const done: string[] = [];
  const roles = { user: { sessions: "own", chat: true }, manager: { sessions: "all" }, shop: { sessions: "all" } };
  const events = { orderChanged: { from: ["shop"], data: z.object({ id: z.string() }), model: false } };
  const invalidatedBy = [{ event: "orderChanged", when: ({ id }) => id === "7" }];
  const tools = {
    lookUp: tool({ description: "Look.", input: z.object({}), run: () => done.push("lookUp") }),
    refund: tool({
      description: "Refund.",
      input: z.object({}),
      approval: policy ? undefined : { from: ["manager"], invalidatedBy },
      precondition,
      run: () => done.push("refund"),
    }),
  };
  const script = (request) =>
    hasResults(request)
      ? request.messages.findLast(({ role }) => role === "tool").text
      : { calls: [{ name: "lookUp" }, { name: "refund" }] };
  const leaf = agentOf("leaf", script, { roles, events, tools, policy });
  const s = await stage(relay("boss", relay("middle", leaf), { roles, events, on }));
  // A wait for the root to settle covers the calls below it, and ends when only an approval is left.
  expect(await s.as("user").say("Refund.")).toMatchObject({ state: "waiting" });
  expect(done).toEqual(["lookUp"]);
  const shown = await s.as("manager").view();
  const [{ agent, session, item }] = shown.items.at(-1).view.waitsFor;
  const manager = s.as("manager", { agent, session });
  return { s, done, manager, item, where: { agent, session, item } };
}

test("a grandchild's approval shows at the root and in the inbox, and after a restart its finished call does not rerun", async () => {
  const { s, done, manager, item, where } = await refundTree();
  expect((await s.runtime.list(manager.caller, INBOX)).entries).toMatchObject([where]);
  expect(await s.as("shop").items("delegation")).toEqual([]);

  await s.restart();
  await manager.send({ type: "approve", item });

  expect(await answer(s.as("user"))).toBe("boss: middle: 2");
  expect(done).toEqual(["lookUp", "refund"]);
  expect(await s.as("manager").items("delegation")).toEqual([]);
});

test("a fact at the root invalidates a grandchild's approval, unless its rule finds it harmless", async () => {
  const { s, done, manager } = await refundTree();

  await s.as("shop").send({ type: "orderChanged", data: { id: "8" } });
  await s.as("shop").send({ type: "orderChanged", data: { id: "7" } });

  const { view } = await manager.item("approval", "invalidated");
  const facts = (
    await s.runtime.journal(
      { ...manager.caller, roles: ["auditor"] },
      { agent: "leaf", session: (await sessionsOf(s, "leaf"))[0].id },
    )
  ).filter(({ event }) => event.type === "work.fact");
  expect(view.fact).toEqual({ type: "orderChanged", by: "shop", seq: facts[1].seq });
  expect(await answer(s.as("user"))).toContain("invalidated");
  expect(done).toEqual(["lookUp"]);
});

test("a fact that the root stores as the approved call is about to start stops it, though it has not arrived", async () => {
  const gate = latch();
  const { s, done, manager, item } = await refundTree({ precondition: () => gate.pass().then(() => true) });
  await manager.send({ type: "approve", item });
  await gate.reached;

  await s.as("shop").send({ type: "orderChanged", data: { id: "7" } });
  gate.open();

  expect(await answer(s.as("user"))).toContain("orderChanged");
  expect(done).toEqual(["lookUp"]);
});

test("a name that the app does not have is refused when the app is defined", () => {
  const boss = agentOf("boss", [], { subagents: ["nobody"] });
  expect(() => defineApp({ agents: [boss] })).toThrow('"boss" delegates to "nobody", which is not in the app.');
});

test("a fact at the root also invalidates an approval that a grandchild's policy asked for", async () => {
  const approval = { from: ["manager"], invalidatedBy: ["orderChanged"] };
  const { s, manager } = await refundTree({
    policy: ({ capability }) => (capability === "refund" ? { approval } : "allow"),
  });

  await s.as("shop").send({ type: "orderChanged", data: { id: "8" } });

  expect((await manager.item("approval", "invalidated")).view.fact.type).toBe("orderChanged");
});

test("a cancelled child stays stopped when an unknown outcome of its own is decided later", async () => {
  const acting = latch();
  const pay = tool({
    description: "Pay.",
    input: z.object({}),
    run: (_, { signal }) => acting.pass().then(() => untilAborted(signal)),
  });
  const child = agentOf("child", () => call("pay"), { tools: { pay } });
  const s = await stage(relay("boss", child));
  await s.as("user").send({ type: "message", data: { text: "Go." } });
  await acting.reached;
  acting.open();
  await s.as("user").send({ type: "cancel" });
  const operator = s.as("operator", (await s.as("user").item("delegation")).view);
  const { id } = await operator.item("toolCall", "unknown");

  await operator.ask({ type: "resolve", item: id, data: { outcome: "failed" } });

  expect(child.config.model.requests).toHaveLength(1);
});

test("a child that fails leaves no approval open", async () => {
  const pay = tool({ description: "Pay.", input: z.object({}), approval: { from: ["user"] }, run: () => "Paid." });
  const s = await stage(
    relay(
      "boss",
      agentOf("child", [call("pay"), new ModelError("rejected", "No.")], {
        tools: { pay },
        events: { poke: { from: ["user"] } },
      }),
    ),
  );
  await s.as("user").say("Go.");
  const inChild = s.as("user", (await s.as("user").item("delegation")).view);

  await inChild.ask({ type: "poke" });

  await s.as("user").item("delegation", "failed");
  expect((await inChild.item("approval")).state).toBe("invalidated");
});

test("a fact that the root stored but could not apply keeps a grandchild's approved call from starting", async () => {
  const orderChanged = () => {
    throw new Error("A bug.");
  };
  const { s, done, manager, item } = await refundTree({ on: { orderChanged } });
  const sent = s.as("shop").send({ type: "orderChanged", data: { id: "7" } });
  await expect(sent).rejects.toMatchObject({ code: "handler_failed" });

  await manager.send({ type: "approve", item });

  const stateAfterWaiting = async () => {
    await s.advance("1s");
    return (await manager.item("approval")).state;
  };
  await expect.poll(stateAfterWaiting).toBe("invalidated");
  expect(done).toEqual(["lookUp"]);
});
