import { defineAgent, defineApp, defineWorkflow, schedule, ToolError, tool, workflowFromJson } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch, never } from "../../support/latch.ts";
import { call, hasResults, lastOf, statesOf } from "../../support/session-queries.ts";
import { stage } from "../../support/stage.ts";

const toolOf = (run, more = {}) => tool({ description: "A step.", input: z.looseObject({}), run, ...more });
const echo = toolOf((input) => input);
const broken = toolOf(() => Promise.reject(new ToolError("Out of stock.")));
const roles = { user: { sessions: "own", start: true }, manager: { sessions: "all" } };
const events = { changed: { from: ["manager"] }, arrived: { from: ["manager"], data: z.object({ n: z.number() }) } };

async function running(steps, { input = undefined, app = {}, ...more } = {}) {
  const flow = defineWorkflow({
    name: "flow",
    roles,
    events,
    input: z.any(),
    steps,
    result: (scope) => scope.steps,
    ...more,
  });
  const s = await stage(defineApp({ agents: [flow], ...app }));
  const user = s.as("user");
  await user.start(input);
  const at = (state: string) => user.until((view) => view.state === state);
  const record = async () => (await user.items("step")).map(({ view, state }) => `${view.name} ${state}`);
  const manager = s.as("manager");
  const decide = async (type, data?) =>
    manager.send({ type, data, item: (await manager.item("approval", "pending")).id });
  return { s, user, manager, at, record, decide };
}

test("steps, a branch, a wait and parallel paths run in order across a restart, each on record", async () => {
  const both = latch();
  let begun = 0;
  const meet = toolOf(() => {
    if (++begun === 2) both.open();
    return both.pass().then(() => "met");
  });
  const { s, at, record } = await running(
    (flow) =>
      flow
        .tool("first", echo, { input: ({ input }) => ({ n: input.n + 1 }) })
        .branch(
          "size",
          ({ steps }) => steps.first.n > 5,
          (big) => big.tool("big", echo),
          (small) => small.tool("small", echo),
        )
        .wait("rest", "1h")
        .parallel("both", [(a) => a.tool("a", meet), (b) => b.tool("b", meet).tool("c", echo)]),
    { input: { n: 1 } },
  );
  await at("rest");
  await s.restart({ down: "1h" });

  expect((await at("succeeded")).view.result).toEqual({
    first: { n: 2 },
    small: {},
    rest: null,
    a: "met",
    b: "met",
    c: {},
  });
  expect(await record()).toEqual(["first", "small", "rest", "a", "b", "c"].map((name) => `${name} succeeded`));
  expect((await s.as("operator").item("run")).view).toMatchObject({ outcome: "completed", trigger: "start" });
});

test("a failed step is retried with backoff, and then the workflow fails and says where", async () => {
  const { s, user, at, record } = await running((flow) =>
    flow.tool("buy", broken, { retry: { attempts: 3, wait: "1m" } }),
  );
  for (const wait of ["1m", "2m"]) {
    const { id } = await user.item("step", "retrying");
    await s.advance(wait);
    await user.until(({ items }) => items.find((item) => item.id === id).state === "failed");
  }

  expect((await at("failed")).view.error).toEqual({ step: "buy", code: "failed", message: "Out of stock." });
  expect(await record()).toEqual(Array(3).fill("buy failed"));
  expect((await s.as("manager").view()).view.error).toEqual({ step: "buy", code: "failed" });
});

test("a step whose outcome is unknown is never retried, and goes on when an operator decides", async () => {
  let calls = 0;
  const pay = toolOf(() => ++calls && never());
  const { s, at } = await running((flow) => flow.tool("pay", pay, { timeout: "1m", retry: { attempts: 3 } }));
  await expect.poll(() => calls).toBe(1);
  await s.advance("61s");
  const { id } = await s.as("operator").item("toolCall", "unknown");

  await s.as("operator").send({ type: "resolve", item: id, data: { outcome: "succeeded", output: "paid" } });

  expect((await at("succeeded")).view.result).toEqual({ pay: "paid" });
  expect(calls).toBe(1);
});

test("a failure in one parallel path stops the other, and the handler reads it", async () => {
  const { at, record, manager } = await running((flow) =>
    flow.attempt(
      "order",
      (body) =>
        body
          .parallel("both", [(a) => a.approval("sign", { from: ["manager"] }), (b) => b.tool("buy", broken)])
          .tool("ship", echo),
      (recover) => recover.tool("tell", echo, { input: ({ steps }) => steps.order }),
    ),
  );

  expect((await at("succeeded")).view.result.tell).toEqual({ step: "buy", code: "failed", message: "Out of stock." });
  expect(await record()).toEqual(["sign cancelled", "buy failed", "tell succeeded"]);
  expect((await manager.item("approval")).state).toBe("invalidated");
});

test("a condition that returns a promise fails its step, and takes neither path", async () => {
  const { at, record } = await running((flow) =>
    flow.branch(
      "eligible",
      () => Promise.resolve(false),
      (yes) => yes.tool("pay", echo),
    ),
  );

  expect((await at("failed")).view.error).toMatchObject({ step: "eligible", code: "error" });
  expect(await record()).toEqual([]);
});

test("a throw in the author's function fails that step", async () => {
  const { at } = await running(
    (flow) =>
      flow.branch(
        "pick",
        ({ input }) => input.missing.field,
        (yes) => yes.tool("x", echo),
      ),
    { input: {} },
  );
  expect((await at("failed")).view.error).toMatchObject({ step: "pick", code: "error" });
});

test.each([
  ["rejected", ({ decide }) => decide("reject")],
  ["expired", ({ s }) => s.advance("1d")],
  ["invalidated", ({ manager }) => manager.send({ type: "changed" })],
])("an approval step that is %s fails with that code, and cannot be edited", async (code, act) => {
  const rule = { from: ["manager"], expiresAfter: "1d", invalidatedBy: ["changed"], show: () => ({ amount: 500 }) };
  const run = await running((flow) => flow.approval("sign", rule).tool("pay", echo));
  await expect(run.decide("edit", { input: { amount: 5 } })).rejects.toThrow("not edited");

  await act(run);

  expect((await run.at("failed")).view.error).toMatchObject({ step: "sign", code });
  expect(await run.record()).toEqual(["sign failed"]);
});

test("a fact that comes after an approval step has passed still stops the action that rests on it", async () => {
  const gate = latch();
  let paid = 0;
  const pay = toolOf(() => ++paid, { precondition: () => gate.pass().then(() => true) });
  const { at, decide, manager, user } = await running((flow) =>
    flow.approval("sign", { from: ["manager"], invalidatedBy: ["changed"] }).tool("pay", pay),
  );
  await decide("approve");
  await gate.reached;

  await manager.send({ type: "changed" });
  gate.open();

  expect((await at("failed")).view.error).toMatchObject({ step: "pay", code: "invalidated" });
  expect((await user.item("toolCall")).state).toBe("cancelled");
  expect(paid).toBe(0);
});

test("a step takes an event that came early, and times out when none comes", async () => {
  const { s, at, manager, record } = await running((flow) =>
    flow.wait("rest", "1m").waitFor("first", "arrived").waitFor("second", "arrived", { timeout: "1h" }),
  );
  await manager.send({ type: "arrived", data: { n: 1 } });
  await s.advance("1m");
  await at("second");
  await s.advance("1h");

  expect((await at("failed")).view.error.code).toBe("timeout");
  expect(await record()).toEqual(["rest succeeded", "first succeeded", "second failed"]);
});

test("an agent step that takes too long is cancelled and tried again, and a cancel reaches it", async () => {
  const judge = defineAgent({ name: "judge", instructions: "Judge.", model: scriptedModel(never) });
  const options = { input: () => ({ task: "Judge." }), timeout: "1m", retry: { attempts: 2, wait: 0 } };
  const { s, user, at } = await running((flow) => flow.agent("read", judge, options));
  await expect.poll(() => statesOf(s, "judge")).toEqual(["thinking"]);
  await s.advance("1m");
  await expect.poll(() => statesOf(s, "judge")).toEqual(["idle", "thinking"]);

  await user.send({ type: "cancel" });

  await at("cancelled");
  await expect.poll(() => statesOf(s, "judge")).toEqual(["idle", "idle"]);
});

test("the app's policy applies to a workflow's steps", async () => {
  const { at } = await running((flow) => flow.tool("pay", echo), { app: { policy: () => ({ deny: "Not today." }) } });
  expect((await at("failed")).view.error.message).toContain("Not today.");
});

test("a workflow is started by a trigger, and by an agent that gets its result", async () => {
  const double = defineWorkflow({
    name: "double",
    input: z.object({ n: z.number() }),
    triggers: { daily: schedule({ every: "1d", input: { n: 1 } }) },
    steps: (flow) => flow.tool("twice", echo, { input: ({ input }) => ({ n: input.n * 2 }) }),
    result: ({ steps }) => steps.twice,
  });
  const model = scriptedModel((request) => (hasResults(request) ? lastOf(request) : call("double", { n: 21 })));
  const clerk = defineAgent({ name: "clerk", instructions: "Work.", model, workflows: [double] });
  const s = await stage(defineApp({ agents: [clerk, double] }));

  await s.as("user").say("Double 21.");
  await s.as("user").until(({ items }) => items.at(-1).view.text === '{"n":42}');
  await s.advance("1d");

  await expect.poll(() => statesOf(s, "double")).toEqual(["succeeded", "succeeded"]);
});

test("a workflow can be built from JSON", async () => {
  const flow = workflowFromJson(
    {
      name: "described",
      input: { type: "object", properties: { id: { type: "string" } }, required: ["id"] },
      steps: [
        { name: "find", tool: "echo", input: { id: { $: "input.id" }, tags: ["a", { $: "input.id" }] } },
        {
          name: "known",
          if: { value: { $: "steps.find.id" }, equals: "7" },
          steps: [
            {
              name: "safe",
              try: [{ name: "buy", tool: "broken" }],
              catch: [{ name: "tell", tool: "echo", input: { why: { $: "steps.safe.message" } } }],
            },
          ],
        },
      ],
      result: [{ $: "steps.find.tags" }, { $: "steps.tell.why" }],
    },
    { tools: { echo, broken } },
  );
  const user = (await stage(flow)).as("user");
  await expect(user.start({})).rejects.toThrow("id");
  await user.start({ id: "7" });

  expect((await user.until(({ state }) => state === "succeeded")).view.result).toEqual([["a", "7"], "Out of stock."]);
});

test.each([
  [[], "needs 1 to"],
  [[{ name: "a", tool: "constructor" }], 'no tool "constructor"'],
  [[{ name: "a", tool: "echo", input: { $: "steps.a" } }], "earlier step"],
  [[{ name: "failed", wait: "1h" }], 'step "failed"'],
  [
    [
      { name: "a", wait: "1h" },
      { name: "a", wait: "1h" },
    ],
    "another step has this name",
  ],
  [[{ name: "a", wait: "a while" }], '"a while"'],
  [[{ name: "a", approval: { from: ["boss"] } }], '"boss" is not one of its roles'],
])("the description %j is refused with the cause", (steps, cause) => {
  expect(() => workflowFromJson({ name: "bad", steps }, { tools: { echo } })).toThrow(cause);
});

const signed = { from: ["manager"], invalidatedBy: ["changed"] };

test("a handler that does not enclose an invalidated approval cannot carry the run past it", async () => {
  const { at, decide, manager, record } = await running((flow) =>
    flow.attempt(
      "whole",
      (all) =>
        all
          .approval("sign", signed)
          .attempt(
            "optional",
            (body) => body.wait("rest", "1h"),
            (ignore) => ignore,
          )
          .tool("pay", echo),
      (recover) => recover.tool("tell", echo),
    ),
  );
  await decide("approve");

  await manager.send({ type: "changed" });

  await at("succeeded");
  expect(await record()).toEqual(["sign succeeded", "rest failed", "pay failed", "tell succeeded"]);
});

test("an approval step does not carry an action whose topic has forgotten part of the run", async () => {
  let paid = 0;
  const pay = toolOf(() => ++paid, { topics: () => ["order:7"] });
  const { s, at, decide, manager } = await running((flow) => flow.approval("sign", signed).tool("pay", pay));
  await s.runtime.publish(manager.caller, "order:7", { type: "changed" });
  await s.advance("8d");

  await decide("approve");

  expect([(await at("failed")).view.error.code, paid]).toEqual(["invalidated", 0]);
});

test("a fact that the calling agent stores stops a workflow's approved action before it has arrived", async () => {
  const gate = latch();
  let paid = 0;
  const pay = toolOf(() => ++paid, { precondition: () => gate.pass().then(() => true) });
  const flow = defineWorkflow({
    name: "flow",
    roles,
    events,
    steps: (f) => f.approval("sign", signed).tool("pay", pay),
  });
  const model = scriptedModel((request) => (hasResults(request) ? "Noted." : call("flow", { task: "Pay." })));
  const chatting = { ...roles, user: { sessions: "own", chat: true } };
  const s = await stage(
    defineAgent({ name: "clerk", instructions: "Work.", model, roles: chatting, events, workflows: [flow] }),
  );
  await s.as("user").say("Pay.");
  const [need] = (await s.as("manager").item("delegation")).view.waitsFor;
  await s.as("manager", need).send({ type: "approve", item: need.item });
  await gate.reached;

  await s.as("manager").send({ type: "changed" });
  gate.open();

  await s.as("user").item("delegation", "failed");
  expect(paid).toBe(0);
});

test("`forEach` keeps to its concurrency across a restart, and gives the results in the list's order", async () => {
  const latches = [0, 1, 2, 3].map(() => latch());
  const begun = new Set<number>();
  const slow = toolOf(({ n }) => (begun.add(n) && latches[n].pass()).then(() => n * 10), { effect: "idempotent" });
  const { s, at, user } = await running(
    (flow) =>
      flow.forEach("all", slow, {
        over: ({ input }) => input,
        input: ({ item }) => ({ n: item }),
        max: 4,
        concurrency: 2,
      }),
    { input: [0, 1, 2, 3] },
  );
  latches[1].open();
  await latches[2].reached;
  expect([...begun]).toEqual([0, 1, 2]);

  await s.restart({ down: "1m" });
  for (const { open } of latches) open();

  expect((await at("succeeded")).view.result).toEqual({ all: [0, 10, 20, 30] });
  expect((await user.items("step")).map(({ view }) => view.index)).toEqual([0, 1, 2, 3, undefined]);
});

test.each([
  [[1, 2, 3, 4], "limit", []],
  [[1, 0, 3], "failed", [1, 0]],
  ["text", "error", []],
])("`forEach` over %j fails as %s, and makes no further call", async (input, code, calls) => {
  const made: number[] = [];
  const pay = toolOf(({ n }) => (made.push(n) && n) || Promise.reject(new ToolError("Nothing to pay.")));
  const options = { over: (scope) => scope.input, input: ({ item }) => ({ n: item }), max: 3 };
  const { at } = await running((flow) => flow.forEach("all", pay, options), { input });

  expect([(await at("failed")).view.error.code, made]).toEqual([code, calls]);
});

test("`forEach` keeps the list that it began with, though a deploy orders it differently", async () => {
  const paid: string[] = [];
  const pay = toolOf(({ to }) => paid.push(to), { approval: { from: ["manager"] } });
  const paying = (over) => (flow) => flow.forEach("all", pay, { over, input: ({ item }) => ({ to: item }), max: 3 });
  const { s, at, decide } = await running(paying(() => ["c", "b", "a"]));
  await decide("approve");
  await expect.poll(() => paid).toEqual(["c"]);
  await s.as("user").settled();

  await s.restart({
    app: defineWorkflow({ name: "flow", roles, events, input: z.any(), steps: paying(() => ["a", "b", "c"]) }),
  });
  await decide("approve");
  await decide("approve");

  await at("succeeded");
  expect(paid).toEqual(["c", "b", "a"]);
});

test("`forEach` hands each element to a workflow, and takes a long list of steps that take no time", async () => {
  const double = tool({ description: "Double.", input: z.object({ n: z.number() }), apply: ({ n }) => n * 2 });
  const inner = defineWorkflow({
    name: "inner",
    input: z.number(),
    steps: (flow) =>
      flow.forEach("each", double, {
        over: ({ input }) => Array(input).fill(1),
        input: ({ index }) => ({ n: index }),
        max: 100,
      }),
    result: ({ steps }) => steps.each.at(-1) ?? "none",
  });
  const { at } = await running((flow) =>
    flow.forEach("all", inner, { over: () => [0, 40], input: ({ item }) => item, max: 2 }),
  );

  expect((await at("succeeded")).view.result).toEqual({ all: ["none", 78] });
});

test.each([
  [3, "succeeded", { result: { poll: { n: 3 } } }],
  [2, "failed", { error: { code: "limit" } }],
])("a loop of at most %i rounds waits between them, and has %s", async (max, state, view) => {
  const options = {
    input: ({ previous }) => ({ n: (previous?.n ?? 0) + 1 }),
    until: ({ result }) => result.n === 3,
    max,
    wait: "1h",
  };
  const { s, at, user } = await running((flow) => flow.loop("poll", echo, options));

  for (let round = 1; round < max; round++) {
    await user.until(({ items }) => items.some((item) => item.state === "retrying" && item.view.index === round));
    await s.advance("1h");
  }

  expect((await at(state)).view).toMatchObject(view);
});

test("a workflow from JSON repeats a step, reads values out of text, and stops at a guard", async () => {
  const look = toolOf(({ id }) => `Order ${id} for Ann Lee: ${id * 100} EUR.`);
  const total = { $: "steps.look.1", pattern: "Order {} for {*}: {#} EUR.", slot: 2, as: "number" };
  const flow = workflowFromJson(
    {
      name: "flow",
      input: { type: "array" },
      steps: [
        { name: "look", tool: "look", forEach: { over: { $: "input" }, max: 5 }, input: { id: { $: "item" } } },
        { name: "small", guard: [{ value: total, atMost: 500 }] },
      ],
      result: total,
    },
    { tools: { look } },
  );
  const s = await stage(flow);
  const viewOf = async (session: string, ids: number[]) => {
    await s.as("user", { session }).start(ids);
    return (await s.as("user", { session }).until(({ state }) => /succeeded|failed/.test(state))).view;
  };

  expect(await viewOf("a", [1, 5])).toEqual({ result: 500 });
  expect((await viewOf("b", [1, 6])).error).toEqual({
    step: "small",
    code: "guard",
    message: "It was not made for this value of steps.look.1[2].",
  });
});

test("a hundred steps in a row that take no time all run", async () => {
  const note = tool({ description: "Note.", input: z.object({}), apply: () => "noted" });
  const { at, user } = await running((flow) =>
    Array.from({ length: 50 }).reduce(
      (steps, _, n) =>
        steps.branch(
          `if${n}`,
          () => true,
          (yes) => yes.tool(`do${n}`, note),
        ),
      flow,
    ),
  );
  await at("succeeded");
  expect(Object.keys((await user.view()).view.result)).toHaveLength(50);
});

test("large results stay out of the run's state, and later steps read them after a restart", async () => {
  const text = (n) => `${n}`.repeat(400);
  const { s, at } = await running((flow) =>
    Array.from({ length: 9 })
      .reduce((steps, _, n) => steps.tool(`s${n}`, echo, { input: () => ({ text: text(n) }) }), flow)
      .wait("rest", "1h")
      .tool("last", echo, { input: ({ steps }) => ({ first: steps.s0.text, late: steps.s7.text }) }),
  );
  await at("rest");
  const [{ id: session }] = (await s.runtime.sessions(s.as("manager").caller, "flow")).sessions;
  const { state } = await s.runtime.admin.peek({ tenant: "default", agent: "flow", session });
  expect(JSON.stringify(state).length).toBeLessThan(2_000);
  await s.restart({ down: "1h" });

  const { result } = (await at("succeeded")).view;
  expect(result).toMatchObject({ s8: { text: text(8) }, rest: null, last: { first: text(0), late: text(7) } });
});
