import { INBOX, ToolError, tool } from "troupe-runtime";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch } from "../support/latch.ts";
import { callRefund, lastSeen, refunds, summary } from "../support/refunds.ts";

const rule = { from: ["manager"], expiresAfter: "3d", invalidatedBy: ["orderChanged"] };
const changed = (orderId = "7") => ({ type: "orderChanged", data: { orderId } });

async function pending(script = ["Done."], approval = {}, refund = {}) {
  const world = await refunds([callRefund("7"), ...script], { approval: { ...rule, ...approval }, ...refund });
  await world.customer.say("Refund order 7");
  const { id } = await world.manager.item("approval", "pending");
  return { ...world, id, approve: { type: "approve", item: id } };
}

test("an approved call runs once, across a restart, and the model answers with its result", async () => {
  const { s, manager, paid, model, approve } = await pending();
  await s.restart();
  expect(await manager.view()).toMatchObject({ state: "waiting" });
  expect((await manager.item("approval")).can).toEqual(["approve", "reject", "edit"]);
  const view = await manager.ask(approve);
  expect(summary(view)).toEqual(["message sent", "toolCall succeeded", "approval approved", "message sent"]);
  expect(view.state).toBe("idle");
  expect(paid).toEqual(["7"]);
  expect(model.requests[1].messages.at(-1)).toMatchObject({ role: "tool", text: "refunded 7" });
});

test("only the roles in `from` see and decide an approval", async () => {
  const { customer, shop, operator, approve, paid, s } = await pending([]);
  expect(await customer.items("approval")).toEqual([]);
  for (const seat of [customer, shop, operator, s.as("auditor")])
    await expect(seat.send(approve)).rejects.toMatchObject({ status: 403 });
  expect(JSON.stringify(await operator.view())).not.toContain("orderId");
  expect(paid).toEqual([]);
});

test("fifty approvals at once run the effect once, and the others learn the decision", async () => {
  const { s, approve, paid, manager } = await pending();
  const results = await Promise.allSettled(
    Array.from({ length: 50 }, (_, n) => s.as("manager", { sub: `m${n}` }).send(approve)),
  );
  const refused = results.filter(({ status }) => status === "rejected");
  expect(refused).toHaveLength(49);
  for (const { reason } of refused)
    expect(reason).toMatchObject({ status: 409, message: expect.stringMatching(/already approved by m\d+/) });
  await manager.settled();
  expect(paid).toEqual(["7"]);
});

test.each([
  [0, 1, 2],
  [0, 2, 1],
  [1, 0, 2],
  [1, 2, 0],
  [2, 0, 1],
  [2, 1, 0],
])("three calls answered in the order %i %i %i each keep their own input and decision", async (...order) => {
  const { customer, manager, paid, model } = await refunds([callRefund("a", "b", "c"), "Done."], { approval: rule });
  await customer.say("Refund them");
  const approvals = await manager.items("approval");
  for (const at of order) {
    await manager.ask(
      at === 1
        ? { type: "reject", item: approvals[at].id, data: { reason: "too old" } }
        : { type: "approve", item: approvals[at].id },
    );
  }
  expect(paid.toSorted()).toEqual(["a", "c"]);
  expect(model.requests[1].messages.slice(-3).map(({ text }) => text)).toEqual([
    "refunded a",
    "Not done. Its approval was rejected by manager: too old",
    "refunded c",
  ]);
});

test("an answer that names no item, or an unknown one, is refused", async () => {
  const { manager, paid } = await pending([]);
  await expect(manager.send({ type: "approve" })).rejects.toMatchObject({ status: 400 });
  for (const item of ["i99", "nope", "i1", "__proto__"])
    await expect(manager.send({ type: "approve", item })).rejects.toMatchObject({ status: 404 });
  expect(paid).toEqual([]);
});

test("a late answer is told that the approval expired, even if that happened while everything was down", async () => {
  const { s, manager, approve, model, paid } = await pending(["It expired."]);
  await s.restart({ down: "4d" });
  await expect.poll(() => model.requests.length).toBe(2);
  await expect(manager.send(approve)).rejects.toMatchObject({
    status: 409,
    message: /expired/,
    details: { state: "expired" },
  });
  await manager.settled();
  expect(model.requests).toHaveLength(2);
  expect(paid).toEqual([]);
});

test("a new fact invalidates a pending approval, the model re-evaluates, and a late answer is told why", async () => {
  const { shop, manager, approve, model, paid } = await pending(["It changed."]);
  await shop.ask(changed());
  await expect(manager.send(approve)).rejects.toMatchObject({
    status: 409,
    message: expect.stringMatching(/invalidated.*orderChanged/),
  });
  expect(lastSeen(model)).toMatch(/invalidated[\s\S]*<event type="orderChanged"/);
  expect((await manager.item("approval")).view.fact).toMatchObject({ type: "orderChanged", by: "shop" });
  expect(paid).toEqual([]);
});

test("a predicate limits which facts invalidate", async () => {
  const invalidatedBy = [{ event: "orderChanged", when: (data, input) => data.orderId === input.orderId }];
  const { shop, manager } = await pending(["Still waiting.", "It changed."], { invalidatedBy });
  await shop.ask(changed("8"));
  expect((await manager.item("approval")).state).toBe("pending");
  await shop.ask(changed("7"));
  expect((await manager.item("approval")).state).toBe("invalidated");
});

test("a proposal from a model call that missed a fact is invalidated at birth", async () => {
  const thinking = latch();
  const slow = async () => thinking.pass().then(() => callRefund("7"));
  const { customer, shop, manager, paid } = await refunds([slow, "I see that it changed."], { approval: rule });
  await customer.send({ type: "message", data: { text: "Refund 7" } });
  await thinking.reached;
  await shop.send(changed());
  thinking.open();
  expect(summary(await manager.settled())).toEqual([
    "message sent",
    "toolCall cancelled",
    "approval invalidated",
    "message sent",
  ]);
  expect(paid).toEqual([]);
});

test("a fact between the approval and the start wins", async () => {
  const checking = latch();
  const { shop, manager, approve, paid } = await pending(
    ["It changed."],
    {},
    { precondition: () => checking.pass().then(() => true) },
  );
  await manager.send(approve);
  await checking.reached;
  await shop.send(changed());
  checking.open();
  expect(summary(await manager.settled())).toContain("approval invalidated");
  expect(paid).toEqual([]);
});

test("a fact after the start is recorded as late, and the model is told", async () => {
  const paying = latch();
  const { shop, manager, approve, model } = await pending(
    ["Too late."],
    {},
    { run: () => paying.pass().then(() => "paid") },
  );
  await manager.send(approve);
  await paying.reached;
  await shop.send(changed());
  paying.open();
  expect(summary(await manager.settled())).toEqual([
    "message sent",
    "toolCall succeeded",
    "approval approved",
    "message sent",
  ]);
  expect((await manager.item("approval")).view.lateFact.type).toBe("orderChanged");
  expect(lastSeen(model)).toContain("came too late");
});

test.each([["the order shipped"], [false], [undefined]])(
  "a precondition that answers %s stops an approved call",
  async (answer) => {
    const { manager, approve, paid, model } = await pending(["Stopped."], {}, { precondition: () => answer });
    expect(summary(await manager.ask(approve))).toContain("toolCall failed");
    expect(lastSeen(model)).toContain(`It did not run. ${answer || "Its precondition"}`);
    expect(paid).toEqual([]);
  },
);

test("a new message leaves an approval pending, and the model cannot ask for the same call twice", async () => {
  const { customer, manager, approve, paid, model } = await pending([callRefund("7"), "Still waiting.", "Done."]);
  expect((await customer.say("Any news?")).state).toBe("waiting");
  expect((await manager.items("approval")).map(({ state }) => state)).toEqual(["pending"]);
  await manager.ask(approve);
  expect(paid).toEqual(["7"]);
  const [earlier, later] = model.requests.slice(-2).map(({ messages }) => messages);
  expect(later.slice(0, earlier.length)).toEqual(earlier);
  expect(later.at(-1).text).toContain("refunded 7");
});

test("a quorum counts each person once", async () => {
  const { s, manager, approve, paid } = await pending(["Done."], { quorum: 2 });
  await manager.ask(approve);
  await expect(manager.send(approve)).rejects.toMatchObject({ status: 409 });
  expect((await manager.item("approval")).can).toEqual(["reject", "edit"]);
  expect(paid).toEqual([]);
  await s.as("manager", { sub: "second" }).ask(approve);
  expect(paid).toEqual(["7"]);
});

test("the inbox lists an approval only for those whose vote it can still take", async () => {
  const approval = { ...rule, quorum: 2, notRequester: true };
  const { s } = await refunds([callRefund("7")], { approval });
  const [asker, voter, other] = ["asker", "voter", "other"].map((sub) => s.as("manager", { sub }));
  const inboxes = () =>
    Promise.all([asker, voter, other].map(async ({ caller }) => (await s.runtime.list(caller, INBOX)).entries));
  const listed = [{ summary: { kind: "approval", title: "refund" } }];
  await asker.say("Refund 7");
  expect(await inboxes()).toMatchObject([[], listed, listed]);
  await voter.send({ type: "approve", item: (await voter.item("approval")).id });
  expect(await inboxes()).toMatchObject([[], [], listed]);
});

test("an edit makes a new item, and no earlier vote counts for it", async () => {
  const { s, manager, approve, id, paid, model } = await pending(["Done."], { quorum: 2 });
  const second = s.as("manager", { sub: "second" });
  await manager.send(approve);
  await expect(second.send({ type: "edit", item: id, data: { input: { orderId: 8 } } })).rejects.toMatchObject({
    status: 400,
  });
  await second.send({ type: "edit", item: id, data: { input: { orderId: "8" } } });
  await expect(second.send(approve)).rejects.toMatchObject({ status: 409, message: expect.stringContaining("edited") });
  const edited = await manager.item("approval", "pending");
  expect(edited.view).toMatchObject({ input: { orderId: "8" }, votes: [], replaces: id });
  await second.ask({ type: "approve", item: edited.id });
  expect(paid).toEqual([]);
  await manager.ask({ type: "approve", item: edited.id });
  expect(paid).toEqual(["8"]);
  expect(lastSeen(model)).toContain('second changed the input to {"orderId":"8"}');
});

test("with notRequester, neither the asker nor an editor can approve", async () => {
  const { s, manager, paid } = await refunds([callRefund("7"), "Done."], { approval: { ...rule, notRequester: true } });
  await manager.say("Refund 7");
  const { id } = await manager.item("approval");
  await expect(manager.send({ type: "approve", item: id })).rejects.toMatchObject({ status: 403 });
  const editor = s.as("manager", { sub: "editor" });
  await editor.send({ type: "edit", item: id, data: { input: { orderId: "8" } } });
  const approve = { type: "approve", item: (await manager.item("approval", "pending")).id };
  await expect(editor.send(approve)).rejects.toMatchObject({ status: 403 });
  await s.as("manager", { sub: "third" }).ask(approve);
  expect(paid).toEqual(["8"]);
});

test("a finished tool beside a pending approval does not run again after a restart", async () => {
  let lookups = 0;
  const lookUp = tool({ description: "Look up.", input: z.object({}), run: () => `lookup ${++lookups}` });
  const script = [{ calls: [{ name: "lookUp", input: {} }, ...callRefund("7").calls] }, "Done."];
  const { s, customer, manager, paid } = await refunds(script, { approval: rule }, { tools: { lookUp } });
  await customer.say("Go");
  await s.restart();
  await manager.ask({ type: "approve", item: (await manager.item("approval")).id });
  expect({ lookups, paid }).toEqual({ lookups: 1, paid: ["7"] });
});

test("a call approved while the run is paused waits for the resume, and a fact can still stop it", async () => {
  const { customer, manager, shop, approve, paid } = await pending(["It changed."]);
  await customer.send({ type: "pause" });
  expect(summary(await manager.ask(approve))).toContain("toolCall queued");
  await shop.send(changed());
  expect(summary(await manager.ask({ type: "resume" }))).toContain("approval invalidated");
  expect(paid).toEqual([]);
});

test("a cancel withdraws the approval, and the inbox follows", async () => {
  const { s, customer, manager, approve, id } = await pending([]);
  const inbox = async (seat) => (await s.runtime.list(seat.caller, "inbox")).entries;
  expect(await inbox(manager)).toMatchObject([
    { agent: "refunds", session: "test", item: id, summary: { title: "refund" } },
  ]);
  expect(await inbox(customer)).toEqual([]);
  expect((await customer.ask({ type: "cancel" })).state).toBe("idle");
  await expect(manager.send(approve)).rejects.toMatchObject({ message: expect.stringContaining("cancelled") });
  expect(await inbox(manager)).toEqual([]);
});

test("an invalidating fact that a handler failed on holds back the start until an operator retries it", async () => {
  let broken = true;
  const on = {
    orderChanged() {
      if (broken) throw new Error("a bug");
    },
  };
  const { customer, manager, shop, operator, paid } = await refunds(
    [callRefund("7"), "It changed."],
    { approval: rule },
    { on },
  );
  await customer.say("Refund 7");
  const failure = await shop.send(changed()).catch((problem) => problem);
  expect(failure).toMatchObject({ code: "handler_failed" });
  await manager.ask({ type: "approve", item: (await manager.item("approval", "pending")).id });
  expect((await operator.view()).can).toContain("retryEvent");
  broken = false;
  await operator.ask({ type: "retryEvent", data: { seq: failure.details.seq } });
  expect((await manager.item("approval")).state).toBe("invalidated");
  expect(paid).toEqual([]);
});

test("a `when` that throws asks for approval, and a topic that the model made too long fails only its call", async () => {
  const approval = { ...rule, when: ({ missing }) => missing.amount > 10 };
  const { customer, paid } = await refunds([callRefund("7", "8".repeat(300))], {
    approval,
    topics: ({ orderId }) => [orderId],
  });
  expect(summary(await customer.say("Refund both"))).toEqual([
    "message sent",
    "toolCall awaitingApproval",
    "toolCall failed",
  ]);
  expect(paid).toEqual([]);
});

test.each([
  ["once", "during", 1],
  ["once", "after", 1],
  ["idempotent", "during", 2],
  ["idempotent", "after", 2],
])(
  "a call with effect %s that did nothing is not tried again once a fact came %s try %i",
  async (effect, when, last) => {
    const gate = latch();
    let tries = 0;
    const run = async () => {
      if (++tries === last) await gate.pass();
      throw new ToolError("The bank is busy.", { retry: { afterMs: tries < last ? 0 : 60_000 } });
    };
    const { s, manager, shop, operator, approve } = await pending(["It changed."], {}, { effect, run });
    await manager.send(approve);
    await gate.reached;
    if (when === "during") await shop.send(changed());
    gate.open();
    const journal = () => s.runtime.journal(operator.caller, { agent: "refunds", session: "test" });
    const errors = async () => (await journal()).filter(({ event }) => event.type === "effect.error").length;
    await expect.poll(errors).toBe(last);
    if (when === "after") await shop.send(changed());
    expect(summary(await manager.view())).toEqual(
      expect.arrayContaining(["toolCall cancelled", "approval invalidated"]),
    );
    await s.advance("2m");
    expect((await manager.settled()).state).toBe("idle");
    expect(tries).toBe(last);
  },
);
