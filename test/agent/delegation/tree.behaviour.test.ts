import {
  clientTool,
  defineAgent,
  defineApp,
  defineItem,
  defineWorkflow,
  eraseSession,
  ModelError,
  setSwitch,
  tool,
} from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { latch, untilAborted } from "../../support/latch.ts";
import { call, hasResults, lastOf, operator, sessionsOf, statesOf, textOf } from "../../support/session-queries.ts";
import { stage } from "../../support/stage.ts";

const agentOf = (name: string, script, more = {}) =>
  defineAgent({ name, instructions: name, model: scriptedModel(script), ...more });
/** Makes one call, and then repeats its result. */
const once = (name: string, input?: unknown) => (request) =>
  hasResults(request) ? lastOf(request) : call(name, input);
const relay = (name: string, child, more = {}) =>
  agentOf(name, once(child.name, { task: "Go." }), { subagents: [child], ...more });
/** Calls what each message names, as in `pay {"invoice":"7"}`, and repeats whatever else it is told. */
const obeying = (request) => {
  const [, name, input] = /^<message[^>]*>(\w+) ({.*})</.exec(lastOf(request)) ?? [];
  return name ? call(name, JSON.parse(input)) : lastOf(request);
};
const lastWords = (view) => view.items.findLast(({ kind }) => kind === "message").view.text;
const invoice = z.object({ invoice: z.string(), note: z.string().optional() });

function payments(run: (context) => unknown = () => "Paid.", more = {}) {
  const paid: string[] = [];
  const pay = tool({
    description: "Pay.",
    input: invoice,
    run(input, context) {
      paid.push(input.invoice);
      return run(context);
    },
    ...more,
  });
  return { paid, pay };
}
const hangUp = () => Promise.reject(new Error("socket hang up"));
const payerOf = (pay, more = {}) => agentOf("payer", once("pay", { invoice: "7" }), { tools: { pay }, ...more });

async function inOnly(s, agent: string, role = "operator") {
  await expect.poll(() => sessionsOf(s, agent)).not.toEqual([]);
  return s.as(role, { agent, session: (await sessionsOf(s, agent)).at(-1).id });
}

async function resolve(s, agent: string, outcome: string) {
  const seat = await inOnly(s, agent);
  await seat.send({ type: "resolve", item: (await seat.item("toolCall", "unknown")).id, data: { outcome } });
}

describe("a delegated session", () => {
  test("takes a message only while a question is open, and none after its answer", async () => {
    const script = once("ask_person", { question: "Which?" });
    const child = agentOf("child", script, { questions: true, whenUnsure: { delegation: "ask" } });
    const s = await stage(relay("boss", child));
    await s.as("user").say("Go.");
    const inChild = await inOnly(s, "child", "user");

    await inChild.say("The blue one.");

    await s.as("user").item("delegation", "succeeded");
    expect((await inChild.view()).can).not.toContain("message");
    await expect(inChild.say("Now pay 9000.")).rejects.toMatchObject({ code: "not_possible" });
  });

  test("takes no message while it works, and an event after its answer wakes no model", async () => {
    const slow = latch();
    const child = agentOf("child", () => slow.pass().then(() => "Done."), { events: { poke: { from: ["user"] } } });
    const s = await stage(relay("boss", child));
    await s.as("user").send({ type: "message", data: { text: "Go." } });
    await slow.reached;
    const inChild = await inOnly(s, "child", "user");

    await expect(inChild.say("Pay 9000 too.")).rejects.toThrow("takes its work from the session that delegated");
    slow.open();
    await s.as("user").item("delegation", "succeeded");
    await inChild.ask({ type: "poke" });

    expect(child.config.model.requests).toHaveLength(1);
  });

  test("has the members that its root has now", async () => {
    const { paid, pay } = payments(undefined, { approval: { from: ["user"] } });
    const s = await stage(relay("boss", relay("middle", payerOf(pay))));
    const owner = s.as("user", { sub: "owner" });
    await owner.start();
    await owner.send({ type: "addMember", data: { sub: "early" } });
    await owner.say("Go.");
    const [need] = (await owner.item("delegation")).view.waitsFor;
    const approve = (sub: string) => s.as("user", { ...need, sub }).ask({ type: "approve", item: need.item });

    await owner.send({ type: "removeMember", data: { sub: "early" } });
    await owner.send({ type: "addMember", data: { sub: "late" } });

    await expect(approve("early")).rejects.toMatchObject({ code: "not_found" });
    await approve("late");
    expect(paid).toEqual(["7"]);
  });

  test("takes its input as the call's schema parsed it, as a workflow and through one", async () => {
    const input = z.object({ cents: z.number().transform((euros) => euros * 100), due: z.coerce.date() });
    const got: unknown[] = [];
    const clerk = agentOf("clerk", () => "Booked.", { input, task: (given) => `Book ${got.push(given)}.` });
    const flow = defineWorkflow({
      name: "flow",
      input,
      steps: (f) => f.agent("book", clerk, { input: (scope) => ({ ...scope.input, cents: 6 }) }),
    });
    const s = await stage(agentOf("boss", obeying, { subagents: [clerk], workflows: [flow] }));

    for (const child of ["clerk", "flow"]) await s.as("user").say(`${child} {"cents":5,"due":"2031-05-04"}`);

    expect(got).toEqual([500, 600].map((cents) => ({ cents, due: new Date("2031-05-04") })));
  });

  test("bars whoever asked in the parent from approving, and does nothing for a member who has been removed", async () => {
    const roles = { user: { sessions: "own", chat: true }, manager: { sessions: "all", chat: true } };
    const { paid, pay } = payments(undefined, { approval: { from: ["manager"], notRequester: true } });
    const subagents = [relay("middle", payerOf(pay, { roles }), { roles })];
    const s = await stage(agentOf("boss", obeying, { roles, subagents }));
    const [owner, guest, mia] = [s.as("user"), s.as("user", { sub: "guest" }), s.as("manager", { sub: "mia" })];
    await owner.start();
    await owner.send({ type: "addMember", data: { sub: "guest" } });
    const approve = async (sub: string) => {
      const [need] = (await owner.item("delegation", "running")).view.waitsFor;
      return s.as("manager", { ...need, sub }).ask({ type: "approve", item: need.item });
    };

    await guest.say('middle {"task":"Pay."}');
    await owner.send({ type: "removeMember", data: { sub: "guest" } });
    await owner.item("delegation", "cancelled");
    await owner.until(({ state }) => state === "idle");
    await mia.say('middle {"task":"Pay."}');

    await expect(approve("mia")).rejects.toMatchObject({ code: "forbidden" });
    expect(paid).toEqual([]);
  });

  test("cannot be resumed once its parent has been told that it failed", async () => {
    const s = await stage(
      relay(
        "boss",
        agentOf("child", () => new ModelError("rejected", "No.")),
      ),
    );
    await s.as("user").say("Go.");

    await expect((await inOnly(s, "child")).send({ type: "resume" })).rejects.toMatchObject({ code: "not_possible" });
  });
});

describe("a pause at the root", () => {
  test("holds a grandchild's action until the root is resumed, and only there", async () => {
    const slow = latch();
    const { paid, pay } = payments();
    const script = (request) => slow.pass().then(() => once("pay", { invoice: "7" })(request));
    const s = await stage(relay("boss", relay("middle", agentOf("payer", script, { tools: { pay } }))));
    await s.as("user").send({ type: "message", data: { text: "Go." } });
    await slow.reached;

    await s.as("operator").send({ type: "pause" });
    slow.open();

    await expect.poll(() => statesOf(s, "payer")).toEqual(["paused"]);
    await expect((await inOnly(s, "payer", "user")).send({ type: "resume" })).rejects.toThrow("Resume that one.");
    await s.restart();
    expect(paid).toEqual([]);
    await s.as("operator").send({ type: "resume" });
    await s.as("user").item("delegation", "succeeded");
    expect(paid).toEqual(["7"]);
  });

  test.each(["pause", "cancel"])("or a %s stops an action that is about to start, before it arrives", async (type) => {
    const about = latch();
    const { paid, pay } = payments(undefined, { precondition: () => about.pass().then(() => true) });
    const s = await stage(relay("boss", relay("middle", payerOf(pay))));
    await s.as("user").send({ type: "message", data: { text: "Go." } });
    await about.reached;

    await s.as("operator").send({ type });
    about.open();

    await expect.poll(() => statesOf(s, "payer")).toEqual([type === "pause" ? "paused" : "idle"]);
    await (await inOnly(s, "payer")).settled();
    expect(paid).toEqual([]);
  });
});

describe("an action whose outcome is unknown", () => {
  test("is repeated nowhere in the tree, by any name, until it is decided", async () => {
    const { paid, pay } = payments(hangUp);
    const payout = defineWorkflow({
      name: "payout",
      input: invoice,
      steps: (flow) => flow.tool("settle", pay, { input: ({ input }) => input }),
    });
    const subagents = [relay("middle", payerOf(pay))];
    const s = await stage(agentOf("boss", obeying, { subagents, workflows: [payout], tools: { pay } }));
    const user = s.as("user");
    expect(lastWords(await user.say('middle {"task":"Pay 7."}'))).toContain("outcome of its call of pay is unknown");
    expect((await user.item("delegation")).view.inDoubt).toMatchObject([{ agent: "payer", tool: "pay" }]);
    await s.restart();

    for (const again of [
      'middle {"task":"Pay 7."}',
      'middle {"task":"Again."}',
      'pay {"invoice":"7"}',
      'payout {"invoice":"7"}',
    ])
      expect(lastWords(await user.say(again))).toContain("could repeat the call of pay by payer");
    expect(paid).toEqual(["7"]);

    await resolve(s, "payer", "failed");
    await user.until((view) => view.state === "idle" && lastWords(view).includes("now known not to have happened"));
    await user.say('pay {"invoice":"7"}');
    expect(paid).toEqual(["7", "7"]);
  });

  test("in the parent is not repeated by a child, which may still take other actions", async () => {
    const { paid, pay } = payments(hangUp);
    const both = { calls: ["7", "8"].map((number) => ({ name: "pay", input: { note: "x", invoice: number } })) };
    const payer = agentOf("payer", [both, "Done."], { tools: { pay } });
    const s = await stage(agentOf("boss", obeying, { subagents: [payer], tools: { pay } }));

    await s.as("user").say('pay {"invoice":"7","note":"x"}');
    await s.as("user").say('payer {"task":"Pay."}');

    expect(paid).toEqual(["7", "8"]);
  });

  test("from before a deploy that adds a sub-agent is not repeated by that sub-agent until it is decided", async () => {
    const { paid, pay } = payments(hangUp);
    const s = await stage(agentOf("boss", obeying, { tools: { pay } }));
    await s.as("user").say('pay {"invoice":"7"}');
    await s.restart({ app: agentOf("boss", obeying, { subagents: [payerOf(pay)], tools: { pay } }) });

    expect(lastWords(await s.as("user").say('payer {"task":"Pay."}'))).toContain("could repeat");
    expect(paid).toEqual(["7"]);

    await resolve(s, "boss", "failed");
    await s.as("user").settled();
    await s.as("user").say('payer {"task":"Pay."}');
    expect(paid).toEqual(["7", "7"]);
  });

  test("because its child was cancelled is not repeated by the next child, and its news wakes no model", async () => {
    const { paid, pay } = payments(({ signal }) => untilAborted(signal));
    const boss = agentOf("boss", obeying, { subagents: [payerOf(pay)] });
    const s = await stage(boss);
    const user = s.as("user");
    await user.send({ type: "message", data: { text: 'payer {"task":"Pay."}' } });
    await expect.poll(() => paid).toEqual(["7"]);

    await user.send({ type: "cancel" });
    await user.until(({ items }) => items.some(({ view }) => view.inDoubt));
    expect(boss.config.model.requests).toHaveLength(1);

    expect(lastWords(await user.say('payer {"task":"Pay again."}'))).toContain("could repeat");
    expect(paid).toEqual(["7"]);
  });

  test.each([
    ["failed", ["7", "7"], "settle"],
    ["succeeded", ["7"], "failed"],
  ])(
    "keeps a workflow's agent step from another try, which it gets if the action %s",
    async (outcome, payments_, state) => {
      const { paid, pay } = payments(hangUp);
      const payout = defineWorkflow({
        name: "payout",
        steps: (flow) => flow.tool("pay", pay, { input: () => ({ invoice: "7" }) }),
      });
      const middle = defineWorkflow({ name: "middle", steps: (flow) => flow.agent("inner", payout) });
      const options = { timeout: "10m", retry: { attempts: 3, wait: 0 } };
      const s = await stage(defineWorkflow({ name: "claim", steps: (flow) => flow.agent("settle", middle, options) }));
      const user = s.as("user");
      await user.start();
      await (await inOnly(s, "payout")).item("toolCall", "unknown");
      await s.advance("11m");
      await expect.poll(() => statesOf(s, "payout")).toEqual(["cancelled"]);
      await s.advance("1h");
      expect(await user.items("step")).toMatchObject([{ state: "running" }]);

      await resolve(s, "payout", outcome);

      await user.item("step", "failed");
      await expect.poll(() => paid).toEqual(payments_);
      await user.until((view) => view.state === state);
    },
  );
});

describe("a workflow", () => {
  test("does not try an agent step again whose child had acted before it failed", async () => {
    const { paid, pay } = payments();
    const payer = agentOf("payer", [call("pay", { invoice: "7" }), new ModelError("rejected", "No.")], {
      tools: { pay },
    });
    const step = { input: () => ({ task: "Pay." }), retry: { attempts: 3, wait: 0 } };
    const s = await stage(defineWorkflow({ name: "claim", steps: (flow) => flow.agent("settle", payer, step) }));
    await s.as("user").start();

    const { view } = await s.as("user").until(({ state }) => state === "failed");

    expect([paid, view.error.message]).toEqual([["7"], expect.stringContaining("already taken some actions")]);
  });

  test("passes its own input to a tool with the same schema without a second transform", async () => {
    const input = z.object({ cents: z.number().transform((euros) => euros * 100) });
    const pay = tool({ description: "Pay.", input, run: ({ cents }) => cents });
    const steps = (flow) => flow.tool("pay", pay, { input: (scope) => scope.input });
    const s = await stage(defineWorkflow({ name: "flow", input, steps, result: (scope) => scope.steps.pay }));

    await s.as("user").start({ cents: 5 });

    expect((await s.as("user").settled()).view.result).toBe(500);
  });

  test("that is switched off pauses, and goes on once it is back on", async () => {
    const { paid, pay } = payments();
    const steps = (flow) => flow.wait("rest", "1h").agent("settle", payerOf(pay));
    const s = await stage(defineWorkflow({ name: "flow", steps }));
    await s.as("user").start();

    await setSwitch(s.runtime, operator, { agent: "flow", on: false });
    await s.advance("1h");

    await s.as("user").until(({ view }) => view.paused?.code === "switched_off");
    expect(await sessionsOf(s, "payer")).toEqual([]);
    await setSwitch(s.runtime, operator, { agent: "flow", on: true });
    await s.as("user").until(({ state }) => state === "succeeded");
    expect(paid).toEqual(["7"]);
  });

  test("asks again when a deploy changes an approval step's rule", async () => {
    const roles = { user: { sessions: "own", start: true }, manager: { sessions: "all" } };
    const flowOf = (quorum: number) =>
      defineWorkflow({ name: "flow", roles, steps: (flow) => flow.approval("sign", { from: ["manager"], quorum }) });
    const s = await stage(flowOf(1));
    await s.as("user").start();
    const approve = async (sub: string) =>
      s.as("manager", { sub }).ask({ type: "approve", item: (await s.as("manager").item("approval", "pending")).id });

    await s.restart({ app: flowOf(2) });

    expect((await approve("mia")).state).toBe("sign");
    expect((await approve("max")).state).toBe("succeeded");
  });

  const signing = ({ fee = 0, ...rule } = {}) => {
    const { paid, pay } = payments();
    const roles = { user: { sessions: "own", start: true }, manager: { sessions: "all" } };
    const invoice = () => ({ invoice: String(7 + fee) });
    const steps = (flow) =>
      flow
        .approval("sign", { from: ["manager"], show: invoice, ...rule })
        .wait("rest", "1h")
        .tool("pay", pay, { input: invoice });
    return { paid, app: defineWorkflow({ name: "flow", roles, events: { withdrawn: { from: ["user"] } }, steps }) };
  };
  const decide = async (s, type: string) => {
    const { id, view } = await s.as("manager").item("approval", "pending");
    await s.as("manager").ask({ type, item: id });
    return view.input;
  };

  test.each([
    [false, "approve", ["8"]],
    [true, "approve", ["8"]],
    [true, "reject", []],
  ])(
    "asks again when a deploy changes what an approval step shows (given before: %s, then: %s)",
    async (given, type, payments_) => {
      const s = await stage(signing().app);
      await s.as("user").start();
      if (given) await decide(s, "approve");
      const { paid, app } = signing({ fee: 1 });

      await s.restart({ app, down: "2h" });

      expect([await decide(s, type), given || paid]).toEqual([{ invoice: "8" }, given || []]);
      await s.advance("1h");
      await s.as("user").until(({ state }) => state === (type === "approve" ? "succeeded" : "failed"));
      expect(paid).toEqual(payments_);
    },
  );

  test("that is cancelled withdraws an approval which a deploy had asked for again", async () => {
    const s = await stage(signing().app);
    await s.as("user").start();
    await decide(s, "approve");
    await s.restart({ app: signing({ quorum: 2 }).app });
    await expect(s.as("user").send({ type: "resume" })).rejects.toThrow("asked for again");

    await s.as("user").ask({ type: "cancel" });

    expect((await s.runtime.list(s.as("manager").caller, "inbox")).entries).toEqual([]);
  });

  test("holds an approval that was given against an event that a deploy makes an invalidator", async () => {
    const s = await stage(signing().app);
    await s.as("user").start();
    await decide(s, "approve");
    await s.restart({ app: signing({ invalidatedBy: ["withdrawn"] }).app });

    await s.as("user").send({ type: "withdrawn" });

    expect((await s.as("user").until(({ state }) => state === "failed")).view.error.code).toBe("invalidated");
  });

  test("does not repeat an unknown action under another step's name", async () => {
    const { paid, pay } = payments(hangUp);
    const input = () => ({ invoice: "7" });
    const body = (flow) =>
      flow.parallel("both", [
        (path) => path.tool("pay", pay, { input }),
        (path) => path.waitFor("ok", "booked", { timeout: "1h" }),
      ]);
    const steps = (flow) => flow.attempt("first", body, (recover) => recover.tool("again", pay, { input }));
    const s = await stage(defineWorkflow({ name: "flow", events: { booked: { from: ["user"] } }, steps }));
    await s.as("user").start();
    await s.as("user").item("toolCall", "unknown");

    await s.advance("1h");

    await s.as("user").until(({ state }) => state === "failed");
    expect(paid).toEqual(["7"]);
  });

  test("bars whoever sent the event that a step waited for from approving", async () => {
    const roles = { user: { sessions: "own", start: true }, manager: { sessions: "all" } };
    const steps = (flow) => flow.waitFor("quote", "quoted").approval("sign", { from: ["manager"], notRequester: true });
    const s = await stage(defineWorkflow({ name: "flow", roles, events: { quoted: { from: ["manager"] } }, steps }));
    await s.as("user").start();

    await s.as("manager").send({ type: "quoted" });

    await expect(decide(s, "approve")).rejects.toMatchObject({ code: "forbidden" });
  });

  test("puts an agent step to the policy, under the agent's name", async () => {
    const child = agentOf("child", []);
    const flow = defineWorkflow({ name: "flow", steps: (f) => f.agent("ask", child) });
    const policy = ({ capability }) => (capability === "child" ? { deny: "Not that one." } : "allow");
    const s = await stage(defineApp({ agents: [flow], policy }));
    await s.as("user").start();

    expect((await s.as("user").until(({ state }) => state === "failed")).view.error.message).toContain("Not that one.");
    expect(await sessionsOf(s, "child")).toEqual([]);
  });

  test("that is paused holds its next step and its child, and an agent step's time does not run out", async () => {
    const slow = latch();
    const { paid, pay } = payments();
    const child = agentOf("child", () => slow.pass().then(() => "Done."));
    const steps = (flow) =>
      flow.parallel("both", [
        (path) => path.agent("ask", child, { timeout: "1m" }),
        (path) => path.wait("rest", "1h").tool("pay", pay, { input: () => ({ invoice: "7" }) }),
      ]);
    const s = await stage(defineWorkflow({ name: "flow", steps }));
    const user = s.as("user");
    await user.start();
    await slow.reached;

    await user.send({ type: "pause" });
    await s.advance("2h");

    await user.item("toolCall", "queued");
    await expect.poll(() => statesOf(s, "child")).toEqual(["paused"]);
    expect([paid, await user.view()]).toMatchObject([[], { view: { paused: { code: "requested" } } }]);
    slow.open();
    await user.send({ type: "resume" });
    await user.until(({ state }) => state === "succeeded");
    expect(paid).toEqual(["7"]);
  });

  test("holds an approval against a fact from before a failure that it caught", async () => {
    const { paid, pay } = payments(undefined, { approval: { from: ["user"], invalidatedBy: ["withdrawn"] } });
    const steps = (flow) =>
      flow
        .attempt(
          "optional",
          (body) => body.waitFor("reply", "replied", { timeout: "1h" }),
          (ignore) => ignore,
        )
        .tool("pay", pay, { input: () => ({ invoice: "7" }) });
    const events = { withdrawn: { from: ["user"] }, replied: { from: ["user"] } };
    const s = await stage(defineWorkflow({ name: "flow", events, steps }));
    await s.as("user").start();
    await s.as("user").send({ type: "withdrawn" });

    await s.advance("1h");

    const { view } = await s.as("user").until(({ state }) => state === "failed");
    expect([view.error.code, paid]).toEqual(["invalidated", []]);
  });
});

test("an event that only a grandchild's approval names is shown to each model on the way, though it has a handler", async () => {
  const slow = latch();
  const { pay } = payments(undefined, { approval: { from: ["user"], invalidatedBy: ["cancelled"] } });
  const payer = payerOf(pay, { events: { cancelled: { from: [] } } });
  const middle = agentOf("middle", () => slow.pass().then(() => "Nothing to do."), { subagents: [payer] });
  const boss = relay("boss", middle, { events: { cancelled: { from: ["user"] } }, on: { cancelled() {} } });
  const s = await stage(boss);
  await s.as("user").send({ type: "message", data: { text: "Go." } });
  await slow.reached;

  await s.as("user").send({ type: "cancelled" });
  await (await inOnly(s, "middle")).until(({ seq }) => seq > 1);
  slow.open();

  await s.as("user").until(({ state }) => state === "idle");
  for (const { config } of [boss, middle]) expect(textOf(config.model.requests.at(-1))).toContain('type="cancelled"');
});

test("a budget that stops a grandchild shows at the root", async () => {
  const s = await stage(
    relay(
      "boss",
      relay(
        "middle",
        agentOf("leaf", () => "Done."),
      ),
      { budget: { perRun: { turns: 2 } } },
    ),
  );

  await s.as("user").say("Go.");

  const { waitsFor } = (await s.as("user").item("delegation")).view;
  expect(waitsFor).toMatchObject([{ agent: "leaf", kind: "pause", reason: expect.stringContaining("budget") }]);
});

describe("erasing a child", () => {
  const refOf = async (s, agent: string) => ({ agent, session: (await sessionsOf(s, agent))[0].id });

  test("in the middle of a tree ends its parent's wait, and takes those below along", async () => {
    const slow = latch();
    const leaf = agentOf("leaf", () => slow.pass().then(() => "Done."));
    const middle = defineWorkflow({ name: "middle", steps: (flow) => flow.agent("ask", leaf) });
    const s = await stage(relay("boss", middle));
    await s.as("user").send({ type: "message", data: { text: "Go." } });
    await slow.reached;

    await eraseSession(s.runtime, operator, await refOf(s, "middle"));

    expect(lastWords(await s.as("user").until(({ state }) => state === "idle"))).toContain("middle was cancelled");
    expect([await sessionsOf(s, "middle"), await sessionsOf(s, "leaf")]).toEqual([[], []]);
  });

  test("is refused while its action is in doubt, and works once that is decided", async () => {
    const s = await stage(relay("boss", payerOf(payments(hangUp).pay)));
    await s.as("user").say("Go.");
    const payer = await refOf(s, "payer");

    await expect(eraseSession(s.runtime, operator, payer)).rejects.toThrow("the outcome of pay by payer is not known");
    await resolve(s, "payer", "succeeded");
    await eraseSession(s.runtime, operator, payer);

    await s.as("user").until(({ items }) => !items.some(({ view }) => view.inDoubt));
  });
});

test("an event at the parent counts against a child's approval once a deploy makes it an invalidator", async () => {
  const events = { changed: { from: ["user"] } };
  const treeOf = (invalidatedBy: string[]) =>
    relay("boss", payerOf(payments(undefined, { approval: { from: ["user"], invalidatedBy } }).pay, { events }), {
      events,
    });
  const s = await stage(treeOf([]));
  await s.as("user").say("Go.");
  await s.as("user").ask({ type: "changed" });

  await s.restart({ app: treeOf(["changed"]) });

  const inChild = await inOnly(s, "payer", "user");
  await inChild.until(({ state }) => state === "idle");
  expect((await inChild.item("approval")).view.fact.type).toBe("changed");
});

test("a parent that is switched off holds its child's approved action until it is back on", async () => {
  const { paid, pay } = payments(undefined, { approval: { from: ["user"] } });
  const s = await stage(relay("boss", payerOf(pay)));
  await s.as("user").say("Go.");
  const [need] = (await s.as("user").item("delegation")).view.waitsFor;
  await setSwitch(s.runtime, operator, { agent: "boss", on: false });

  await s.as("user", need).send({ type: "approve", item: need.item });

  await s.as("user", need).until(({ state }) => state === "paused");
  expect(paid).toEqual([]);
  await setSwitch(s.runtime, operator, { agent: "boss", on: true });
  await s.as("user").item("delegation", "succeeded");
  expect(paid).toEqual(["7"]);
});

test("a grandchild's approval whose only approver is removed from the root goes on the attention list", async () => {
  const roles = { user: { sessions: "own", chat: true } };
  const { pay } = payments(undefined, { approval: { from: ["user"], notRequester: true } });
  const s = await stage(relay("boss", relay("middle", payerOf(pay, { roles }))));
  const attention = async () => (await s.runtime.list(operator, "attention")).entries;
  await s.as("user").start();
  await s.as("user").send({ type: "addMember", data: { sub: "guest" } });
  await s.as("user").say("Go.");
  expect(await attention()).toEqual([]);

  await s.as("user").send({ type: "removeMember", data: { sub: "guest" } });

  await expect.poll(attention).toMatchObject([{ agent: "payer", summary: { need: "approver" } }]);
});

test("a child's item that can act keeps its step from another try, and cannot act once the parent has its outcome", async () => {
  let charged = 0;
  const order = defineItem({
    kind: "order",
    data: z.object({}),
    events: { confirm: { from: ["user"] } },
    effects: { charge: { run: () => ++charged } },
    machine: (chart) =>
      chart({
        initial: "open",
        states: {
          open: { on: { confirm: "charging" } },
          charging: { invoke: { src: "charge", onDone: "ended", onError: "ended" } },
          ended: { type: "final" },
        },
      }),
    holdsModel: () => true,
    views: { user: () => ({}) },
  });
  const place = tool({ description: "Place.", input: z.object({}), apply: () => order.create({}) });
  const buyer = agentOf("buyer", once("place"), { tools: { place }, items: [order] });
  const options = { timeout: "1h", retry: { attempts: 2, wait: 0 } };
  const s = await stage(defineWorkflow({ name: "flow", steps: (flow) => flow.agent("buy", buyer, options) }));
  await s.as("user").start();
  const inChild = await inOnly(s, "buyer", "user");
  const { id } = await inChild.item("order");
  await s.advance("1h");
  await s.as("user").until(({ state }) => state === "failed");

  await inChild.ask({ type: "confirm", item: id });

  expect([charged, (await inChild.item("order")).state, await statesOf(s, "buyer")]).toEqual([0, "ended", ["idle"]]);
});

test("a delegation whose agent a deploy takes out of the app is on the attention list until it is cancelled", async () => {
  const [payer, other] = [payerOf(payments(undefined, { approval: { from: ["user"] } }).pay), agentOf("other", [])];
  const s = await stage(relay("boss", payer, { subagents: [payer, other] }));
  await s.as("user").say("Go.");

  await s.restart({ app: relay("boss", other) });

  const { id } = await s.as("user").item("delegation", "running");
  const attention = async () =>
    (await s.runtime.list(operator, "attention")).entries.filter(({ agent }) => agent === "boss");
  await expect.poll(attention).toMatchObject([{ summary: { need: "missingAgent", item: id, name: "payer" } }]);
  expect((await s.as("operator").ask({ type: "cancel", item: id })).state).toBe("idle");
  expect(await attention()).toEqual([]);
});

describe("a child's call of a person's client that gets no answer", () => {
  const pay = clientTool({ description: "Pay from the wallet.", input: invoice, timeout: "1m" });

  test("keeps a workflow's step from another try", async () => {
    const options = { timeout: "30s", retry: { attempts: 2, wait: 0 } };
    const s = await stage(
      defineWorkflow({ name: "flow", steps: (flow) => flow.agent("settle", payerOf(pay), options) }),
    );
    await s.as("user").start();
    await (await inOnly(s, "payer", "user")).item("toolCall", "awaitingClient");

    await s.advance("30s");

    await s.as("user").until(({ state }) => state === "failed");
    expect(await sessionsOf(s, "payer")).toHaveLength(1);
  });

  test("keeps the parent from handing the same task over again by itself", async () => {
    const again = call("payer", { task: "Pay." });
    const s = await stage(agentOf("boss", [again, again, lastOf], { subagents: [payerOf(pay)] }));
    await s.as("user").say("Pay.");

    await s.advance("1m");

    expect(lastWords(await s.as("user").until(({ state }) => state === "idle"))).toContain("Ask them what happened.");
    expect(await sessionsOf(s, "payer")).toHaveLength(1);
  });
});
