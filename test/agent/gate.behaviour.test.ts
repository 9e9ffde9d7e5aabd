import { CallHeld, defineAgent, defineItem, INBOX, ModelError, setSwitch, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { callRefund, lastSeen, refunds } from "../support/refunds.ts";
import { stage } from "../support/stage.ts";

const operator = { sub: "op", tenant: "default", roles: ["operator"] };
const all = { sessions: "all" } as const;
const roles = { customer: { sessions: "own", chat: true }, adjuster: all, supervisor: all, shop: all } as const;
const amount = z.object({ amount: z.number() });

/** An agent whose model writes `args` for its one tool, once for each message. */
async function paying(args: string, options = {}, agent = {}) {
  const paid: unknown[] = [];
  const model = scriptedModel(({ messages }) =>
    messages.at(-1).text.startsWith("<message") ? { calls: [{ name: "pay", arguments: args }] } : "Done.",
  );
  const version = (changes = {}, more = {}) =>
    defineAgent({
      name: "claims",
      model,
      instructions: "Pay.",
      roles,
      events: { changed: { from: ["shop"] } },
      tools: {
        pay: tool({
          description: "Pay.",
          input: amount,
          run: (input) => void paid.push(input),
          ...options,
          ...changes,
        }),
      },
      ...agent,
      ...more,
    });
  const s = await stage(version());
  const pending = (role = "adjuster") => s.as(role).item("approval", "pending");
  const approve = async (role = "adjuster", sub = role) =>
    s.as(role, { sub }).ask({ type: "approve", item: (await pending(role)).id });
  const deploy = (changes = {}, more = {}) => s.restart({ app: version(changes, more) });
  const attention = async () => (await s.runtime.list(operator, "attention")).entries.map(({ summary }) => summary);
  return { s, paid, model, pending, approve, deploy, attention, customer: s.as("customer") };
}
const approval = { from: ["adjuster"] };

describe("a call's input is parsed once", () => {
  let references = 0;
  const input = z.object({
    amount: z.number().transform((euros) => euros * 100),
    due: z.date().optional(),
    reference: z.number().default(() => ++references),
  });

  test("so what runs after a restart is what the approver saw, and an edit starts from what was written", async () => {
    const { s, paid, customer, pending, approve } = await paying('{"amount":5,"due":"2031-05-04"}', {
      input,
      approval,
    });
    await customer.say("Pay.");
    const first = await pending();
    expect(first.view).toMatchObject({ input: { amount: 500 }, written: { amount: 5 } });
    const edit = (written) => s.as("adjuster").ask({ type: "edit", item: first.id, data: { input: written } });
    await expect(edit(first.view.written)).rejects.toMatchObject({ message: "Nothing was changed." });
    await edit({ ...first.view.written, amount: 6 });
    const { reference } = (await pending()).view.input;
    await s.restart();
    await approve();
    expect(paid).toEqual([{ amount: 600, due: new Date("2031-05-04"), reference }]);
  });

  test("and a repeat of an unknown call is known by what was written", async () => {
    let tries = 0;
    const run = () => Promise.reject(new Error(`Hang-up ${++tries}`));
    const { customer, model } = await paying('{"amount":5}', { input, run });
    await customer.say("Pay.");
    await customer.say("Again.");
    expect(tries).toBe(1);
    expect(lastSeen(model)).toContain("The same call is still open");
  });

  test("into a value that the tool may change, and that keeps an instance of a class", async () => {
    const got: unknown[] = [];
    const rich = z.object({ url: z.string().transform((text) => new URL(text)), list: z.array(z.number()) });
    const run = ({ url, list }) => void got.push(url.host, list.sort());
    const { customer, approve } = await paying('{"url":"https://a.example/","list":[2,1]}', {
      input: rich,
      run,
      approval,
    });
    await customer.say("Pay.");
    await approve();
    expect(got).toEqual(["a.example", [1, 2]]);
  });

  test("and an instance that shows no content is told from another by what was written", async () => {
    class Money {
      readonly #euros: number;
      constructor(euros: number) {
        this.#euros = euros;
      }
      valueOf() {
        return this.#euros;
      }
    }
    const opaque = z.object({ amount: z.number().transform((euros) => new Money(euros)) });
    const { s, customer, pending, approve, paid } = await paying('{"amount":5}', { input: opaque, approval });
    await customer.say("Pay.");
    await s.as("adjuster").ask({ type: "edit", item: (await pending()).id, data: { input: { amount: 6 } } });
    await approve();
    expect(paid.map((given) => Number(given.amount))).toEqual([6]);
  });

  test.each([
    ["9007199254740993", z.bigint(), [{ amount: 9007199254740993n }]],
    ["9007199254740993", z.number(), []],
    ["0.12345678901234567890123", z.number(), []],
  ])("and %s arrives exactly or not at all", async (digits, type, expected) => {
    const { customer, paid } = await paying(`{"amount":${digits}}`, { input: z.object({ amount: type }) });
    await customer.say("Pay.");
    expect(paid).toEqual(expected);
  });

  test("and a result that cannot be stored leaves the call succeeded", async () => {
    const result: Record<string, unknown> = { id: 7n, close() {} };
    result.self = result;
    const { customer, model } = await paying('{"amount":5}', { run: () => result });
    await customer.say("Pay.");
    expect((await customer.item("toolCall")).state).toBe("succeeded");
    expect(lastSeen(model)).toContain('"id":"7"');
  });
});

describe("after a deploy, a waiting approval", () => {
  const waiting = async (rule = {}, options = {}) => {
    const world = await paying('{"amount":7}', { approval: { ...approval, ...rule }, ...options });
    await world.customer.say("Pay.");
    return { ...world, first: await world.pending() };
  };

  test.each([
    ["approvers", { approval: { from: ["adjuster", "supervisor"] } }, { amount: 7 }],
    ["invalidators", { approval: { ...approval, invalidatedBy: ["changed"] } }, { amount: 7 }],
    ["default", { input: amount.extend({ currency: z.string().default("USD") }) }, { amount: 7, currency: "USD" }],
    ["transform", { input: z.object({ amount: z.number().transform((euros) => euros * 100) }) }, { amount: 700 }],
  ])("is asked again for new %s, with its old deadline", async (_, changes, runsWith) => {
    const { s, first, deploy, pending, approve, paid } = await waiting({ expiresAfter: "3d" });
    await s.advance("1d");
    await deploy(changes);
    await expect(s.as("adjuster").send({ type: "approve", item: first.id })).rejects.toMatchObject({ status: 409 });
    expect((await pending()).view).toMatchObject({
      replaces: first.id,
      input: runsWith,
      expiresAt: first.view.expiresAt,
    });
    await approve();
    expect(paid).toEqual([runsWith]);
  });

  test("hears the topics that its tool has gained", async () => {
    const { s, customer, deploy, pending } = await waiting();
    await deploy({ topics: () => ["claim:7"], approval: { ...approval, invalidatedBy: ["changed"] } });
    await customer.settled();
    await pending();
    await s.runtime.publish(s.as("shop").caller, "claim:7", { type: "changed" });
    expect((await customer.item("toolCall", "cancelled")).state).toBe("cancelled");
  });

  test("is held against a fact that only its old predicate found harmless", async () => {
    const { s, customer, deploy } = await waiting({ invalidatedBy: [{ event: "changed", when: () => false }] });
    await s.as("shop").ask({ type: "changed" });
    await deploy({ approval: { ...approval, invalidatedBy: ["changed"] } });
    expect((await customer.item("toolCall", "cancelled")).state).toBe("cancelled");
  });

  test("reaches the inbox of its new approvers though nobody opens the session", async () => {
    const { s, deploy } = await waiting();
    await deploy({ approval: { from: ["supervisor"] } });
    const inbox = async () => (await s.runtime.list(s.as("supervisor").caller, INBOX)).entries;
    await expect.poll(inbox, { timeout: 10_000 }).toHaveLength(1);
  });

  test("keeps its votes and computed values if nothing that was agreed has changed", async () => {
    const input = amount.extend({ reference: z.string().default(() => crypto.randomUUID()) });
    const { first, deploy, approve, paid } = await waiting({ quorum: 2 }, { input });
    await approve("adjuster", "one");
    await deploy({ input: input.extend({ note: z.string().optional() }) });
    await approve("adjuster", "two");
    expect(paid).toEqual([first.view.input]);
  });

  test.each([
    ["its input no longer fits", { input: amount.refine((given) => given.amount < 5) }, "failed"],
    ["nobody can decide it", { approval: undefined }, "cancelled"],
  ])("ends its call when %s", async (_, changes, state) => {
    const { customer, deploy, paid } = await waiting();
    await deploy(changes);
    await customer.item("toolCall", state);
    expect(paid).toEqual([]);
  });

  test("that was granted during a pause is asked again under a larger quorum", async () => {
    const { customer, deploy, approve, paid } = await waiting();
    await customer.send({ type: "pause" });
    await approve();
    await deploy({ approval: { ...approval, quorum: 2 } });
    await customer.ask({ type: "resume" });
    await approve("adjuster", "one");
    expect(paid).toEqual([]);
    await approve("adjuster", "two");
    expect(paid).toHaveLength(1);
  });
});

describe("an approval", () => {
  test("escalates to other roles after a time, which an edit does not put off", async () => {
    const escalate = { after: "1d", to: ["supervisor"] };
    const { s, customer, pending, approve, paid } = await paying('{"amount":7}', {
      approval: { ...approval, escalate },
    });
    await customer.say("Pay.");
    await s.advance("23h");
    await s.as("adjuster").ask({ type: "edit", item: (await pending()).id, data: { input: { amount: 8 } } });
    expect(await s.as("supervisor").items("approval")).toEqual([]);
    await s.advance("2h");
    await pending("supervisor");
    await s.restart();
    await approve("supervisor");
    expect(paid).toEqual([{ amount: 8 }]);
  });

  test("keeps its own deadline when another approval of its call is edited", async () => {
    const policy = () => ({ approval: { from: ["supervisor"], expiresAfter: "1d" } });
    const { s, customer, pending } = await paying('{"amount":7}', { approval }, { policy });
    await customer.say("Pay.");
    const { expiresAt } = (await pending("supervisor")).view;
    await s.advance("1h");
    await s.as("adjuster").ask({ type: "edit", item: (await pending()).id, data: { input: { amount: 8 } } });
    expect((await pending("supervisor")).view).toMatchObject({ input: { amount: 8 }, expiresAt });
  });

  test("that no member can decide is on the attention list until an operator adds one", async () => {
    const { s, customer, attention, approve, paid } = await paying('{"amount":7}', {
      approval: { from: ["customer"], notRequester: true },
    });
    await customer.say("Pay.");
    expect(await attention()).toMatchObject([{ need: "approver", from: ["customer"] }]);
    await s.as("operator").send({ type: "addMember", data: { sub: "partner" } });
    expect(await attention()).toEqual([]);
    await approve("customer", "partner");
    expect(paid).toHaveLength(1);
  });
});

test("an approval that rests on a member of unknown role is on the attention list after a day", async () => {
  const { s, customer, attention } = await paying('{"amount":7}', {
    approval: { from: ["customer"], notRequester: true },
  });
  await customer.start();
  await customer.send({ type: "addMember", data: { sub: "someone" } });
  await customer.say("Pay.");
  expect(await attention()).toEqual([]);
  await s.advance("25h");
  await expect.poll(attention, { timeout: 10_000 }).toMatchObject([{ need: "approver" }]);
});

describe("an event with a handler", () => {
  const events = { changed: { from: ["shop"], data: z.object({ n: z.number() }) }, secret: { from: ["shop"] } };
  const on = { changed() {}, secret() {} };
  const policy = () => ({ approval: { ...approval, invalidatedBy: ["changed"] } });

  test("that only a policy names counts until the model has been shown it, and no other is shown", async () => {
    const { s, customer, model, approve, paid } = await paying('{"amount":7}', {}, { events, on, policy });
    await customer.start();
    for (const n of [1, 2]) await s.as("shop").send({ type: "changed", data: { n } });
    await s.as("shop").send({ type: "secret" });
    await customer.say("Pay.");
    expect((await s.as("adjuster").item("approval")).state).toBe("invalidated");
    expect(lastSeen(model)).toMatch(/\{"n":1\}[\s\S]*\{"n":2\}/);
    expect(lastSeen(model)).not.toContain("secret");
    await customer.say("Pay all the same.");
    await approve();
    expect(paid).toHaveLength(1);
  });

  test("counts against every call of the reply that was made without it", async () => {
    const asks = () => ({ approval: { from: ["manager"], invalidatedBy: ["orderChanged"] } });
    const { customer, shop, manager } = await refunds(
      [callRefund("7", "8"), "Done."],
      {},
      { on: { orderChanged() {} }, policy: asks },
    );
    await customer.start();
    await shop.send({ type: "orderChanged", data: { orderId: "8" } });
    await customer.say("Refund both.");
    expect((await manager.items("approval")).map(({ state }) => state)).toEqual(["invalidated", "invalidated"]);
  });

  test("counts against a waiting approval once a deploy names it", async () => {
    const { s, customer, deploy, paid } = await paying('{"amount":7}', { approval }, { events, on });
    await customer.say("Pay.");
    await s.as("shop").send({ type: "changed", data: { n: 1 } });
    await deploy({ approval: { ...approval, invalidatedBy: ["changed"] } });
    await customer.item("toolCall", "cancelled");
    expect(paid).toEqual([]);
  });
});

describe("the gate holds, and does not fail,", () => {
  test("an approved call while its agent is switched off", async () => {
    const { s, customer, approve, paid } = await paying('{"amount":7}', { approval });
    await customer.say("Pay.");
    await setSwitch(s.runtime, operator, { agent: "claims", on: false });
    await approve();
    expect(await customer.settled()).toMatchObject({ state: "paused", view: { error: { code: "switched_off" } } });
    expect(paid).toEqual([]);
    await setSwitch(s.runtime, operator, { agent: "claims", on: true });
    await customer.item("toolCall", "succeeded");
    expect(paid).toHaveLength(1);
  });

  test("an approved call in a failed session that an operator has paused", async () => {
    const script = [callRefund("7"), new ModelError("rejected", "No."), "Waiting.", "Done."];
    const { customer, manager, operator: onCall, paid } = await refunds(script, { approval: { from: ["manager"] } });
    await customer.say("Refund 7");
    expect((await customer.say("Well?")).state).toBe("failed");
    await onCall.send({ type: "pause" });
    await manager.ask({ type: "approve", item: (await manager.item("approval")).id });
    expect(paid).toEqual([]);
    await onCall.ask({ type: "resume" });
    expect(paid).toEqual(["7"]);
  });

  test("a call that was paused on request, when the switch that also held it comes back on", async () => {
    const { s, customer, approve, paid } = await paying('{"amount":7}', { approval });
    await customer.say("Pay.");
    await setSwitch(s.runtime, operator, { agent: "claims", on: false });
    await approve();
    await customer.send({ type: "pause" });
    await setSwitch(s.runtime, operator, { agent: "claims", on: true });
    await customer.until(({ view }) => !view.error);
    expect([(await customer.settled()).state, paid]).toEqual(["paused", []]);
  });

  test("a call that its worker sends back, whose approval a fact can then still invalidate", async () => {
    const run = () => Promise.reject(new CallHeld("Later.", { untilReleased: true }));
    const { s, customer, approve } = await paying('{"amount":7}', {
      run,
      approval: { ...approval, invalidatedBy: ["changed"] },
    });
    await customer.say("Pay.");
    await approve();
    await customer.item("toolCall", "queued");
    await s.as("shop").send({ type: "changed" });
    expect((await customer.item("toolCall")).state).toBe("cancelled");
  });

  test("a call that a feature holds, as often as it likes", async () => {
    let asked = 0;
    const features = [{ name: "later", precondition: () => (++asked < 3 ? { hold: "Later." } : undefined) }];
    const { s, customer, paid } = await paying('{"amount":7}', { attempts: 1 }, { features });
    await customer.say("Pay.");
    await expect.poll(() => s.advance("1m").then(() => paid), { timeout: 10_000 }).toHaveLength(1);
    expect(asked).toBe(3);
  });

  test.each(["a pause", "a switch"])("the effect of an item during %s", async (cause) => {
    let sent = 0;
    const parcel = defineItem({
      kind: "parcel",
      data: z.object({}),
      effects: { ship: { run: () => void sent++ } },
      machine: (chart) =>
        chart({
          initial: "due",
          states: { due: { invoke: { src: "ship", onDone: "gone", onError: "gone" } }, gone: { type: "final" } },
        }),
      views: { customer: () => ({}) },
    });
    const { s, customer } = await paying(
      "{}",
      {},
      { items: [parcel], on: { changed: (step) => void step.add(parcel.create({})) } },
    );
    const turn = (on: boolean) =>
      cause === "a pause"
        ? customer.send({ type: on ? "resume" : "pause" })
        : setSwitch(s.runtime, operator, { agent: "claims", on });
    await customer.start();
    await turn(false);
    await s.as("shop").ask({ type: "changed" });
    expect([sent, (await customer.view()).state]).toEqual([0, "paused"]);
    await turn(true);
    await customer.item("parcel", "gone");
    expect(sent).toBe(1);
  });
});

test("a call that runs within the step is refused if it was switched off while it waited for approval", async () => {
  let applied = 0;
  const { s, customer, approve } = await paying('{"amount":7}', {
    approval,
    run: undefined,
    apply: () => void applied++,
  });
  await customer.say("Pay.");
  await setSwitch(s.runtime, operator, { agent: "claims", capability: "pay", on: false });
  await approve();
  expect([applied, (await customer.item("toolCall")).state]).toEqual([0, "failed"]);
});

test("a call that runs within the step waits while a stored event could not be applied", async () => {
  let applied = 0;
  const options = {
    approval: { ...approval, invalidatedBy: ["changed"] },
    run: undefined,
    apply: () => void applied++,
  };
  const { s, customer, approve } = await paying('{"amount":7}', options, { on: { changed: () => JSON.parse("") } });
  await customer.say("Pay.");
  await expect(s.as("shop").send({ type: "changed" })).rejects.toMatchObject({ code: "handler_failed" });
  await approve();
  expect(applied).toBe(0);
});

test("a child's approved call waits while its parent is switched off", async () => {
  let paid = 0;
  const once = (name: string, input: object) => scriptedModel([{ calls: [{ name, input }] }, "Done."]);
  const pay = tool({ description: "Pay.", input: z.object({}), approval, run: () => void paid++ });
  const payer = defineAgent({ name: "payer", instructions: "Pay.", roles, model: once("pay", {}), tools: { pay } });
  const s = await stage(
    defineAgent({
      name: "desk",
      instructions: "Help.",
      roles,
      model: once("payer", { task: "Pay." }),
      subagents: [payer],
    }),
  );
  await s.as("customer").say("Pay.");
  await setSwitch(s.runtime, operator, { agent: "desk", on: false });
  const [{ item, ...child }] = (await s.runtime.list(s.as("adjuster").caller, INBOX)).entries;
  await s.as("adjuster", { agent: child.agent, session: child.session }).ask({ type: "approve", item });
  await s.as("customer").until(({ state }) => state === "paused");
  expect(paid).toBe(0);
  await setSwitch(s.runtime, operator, { agent: "desk", on: true });
  await s.as("customer").until(({ state }) => state === "idle");
  expect(paid).toBe(1);
});

test("a repeat of an unknown call is refused though a deploy has renamed its tool", async () => {
  let tries = 0;
  const pay = tool({ description: "Pay.", input: amount, run: () => Promise.reject(new Error(`Hang-up ${++tries}`)) });
  const version = (name: string) => {
    const model = scriptedModel([{ calls: [{ name, input: { amount: 1 } }] }, "Done."]);
    return defineAgent({ name: "claims", instructions: "Pay.", model, tools: { [name]: pay } });
  };
  const s = await stage(version("pay"));
  await s.as("user").say("Pay.");
  await s.restart({ app: version("payClaim") });
  await s.as("user").say("Again.");
  expect(tries).toBe(1);
});

test("a repeat of an unknown call is refused though it spells out a default", async () => {
  let tries = 0;
  const input = amount.extend({
    currency: z.string().default("EUR"),
    reference: z.string().default(() => crypto.randomUUID()),
  });
  const script = [{ amount: 1 }, { amount: 1, currency: "EUR" }].map((given) => ({
    calls: [{ name: "refund", input: given }],
  }));
  const { customer } = await refunds([...script, "Done."], {
    input,
    run: () => Promise.reject(new Error(`Hang-up ${++tries}`)),
  });
  await customer.say("Pay.");
  expect(tries).toBe(1);
});

test("`finish` beside another call is refused, so that the result follows from that call's outcome", async () => {
  const finish = (paid: boolean) => ({ name: "finish", input: { paid } });
  const script = [{ calls: [finish(true), ...callRefund("7").calls] }, { calls: [finish(false)] }];
  const { customer, manager, model } = await refunds(
    script,
    { approval: { from: ["manager"] } },
    { result: z.object({ paid: z.boolean() }) },
  );
  await customer.say("Refund 7");
  const view = await manager.ask({ type: "reject", item: (await manager.item("approval")).id });
  expect(view).toMatchObject({ state: "done", view: { result: { paid: false } } });
  expect(lastSeen(model)).toMatch(/has not ended[\s\S]*rejected/);
});
