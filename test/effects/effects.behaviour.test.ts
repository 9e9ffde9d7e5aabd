import { setTimeout as delay } from "node:timers/promises";
import { ToolError } from "troupe-runtime";
import { expect, test } from "vitest";
import { latch, never, untilAborted } from "../support/latch.ts";
import { callRefund, lastSeen, refunds, summary } from "../support/refunds.ts";

const ask = { type: "message", data: { text: "Refund 7" } };
const thenTalk = (request) => (request.messages.length === 1 ? callRefund("7") : "Noted.");
const shortLease = { tuning: { leaseMs: 400 } };

test("a tool that outlasts its lease ten times over runs once", async () => {
  let runs = 0;
  const { customer } = await refunds(
    thenTalk,
    { run: () => delay(1_000, `run ${++runs}`) },
    {},
    { tuning: { leaseMs: 100 } },
  );
  expect(summary(await customer.ask(ask))).toContain("toolCall succeeded");
  expect(runs).toBe(1);
});

test("after a crash, an idempotent tool is retried with the same key", async () => {
  const keys = [];
  const acted = latch();
  const run = (_, { idempotencyKey }) => (keys.push(idempotencyKey) === 1 ? acted.pass() : "paid");
  const { s, customer } = await refunds(thenTalk, { effect: "idempotent", run }, {}, shortLease);
  await customer.send(ask);
  await acted.reached;
  await s.restart();
  await customer.item("toolCall", "succeeded");
  expect(keys).toEqual([keys[0], keys[0]]);
});

test("after a crash, a once tool is unknown, is not repeated, and an operator ends it", async () => {
  let runs = 0;
  const acted = latch();
  const script = [callRefund("7"), callRefund("7"), "I do not know.", "It went through."];
  const { s, customer, operator, model } = await refunds(script, { run: () => acted.pass(++runs) }, {}, shortLease);
  await customer.send(ask);
  await acted.reached;
  await s.restart();
  const call = await operator.item("toolCall", "unknown");
  await operator.settled();
  expect(lastSeen(model)).toMatch(/outcome is unknown[\s\S]*same call is still open/);
  expect(call.can).toEqual(["resolve"]);
  const attention = async () => (await s.runtime.list(operator.caller, "attention")).entries;
  expect(await attention()).toMatchObject([{ summary: { need: "unknown", item: call.id } }]);

  const resolve = { type: "resolve", item: call.id, data: { outcome: "succeeded", output: "paid by hand" } };
  await expect(customer.send(resolve)).rejects.toMatchObject({ status: 403 });
  await operator.ask(resolve);
  expect(lastSeen(model)).toContain("paid by hand");
  expect(await attention()).toEqual([]);
  expect(runs).toBe(1);
});

test("a ToolError is an ordinary failure, and any other throw of a once tool is unknown", async () => {
  const run = ({ orderId }) =>
    Promise.reject(orderId === "a" ? new ToolError("No such order.") : new Error("socket closed"));
  const { customer, model } = await refunds([callRefund("a", "b"), "Hm."], { run });
  expect(summary(await customer.ask(ask))).toEqual([
    "message sent",
    "toolCall failed",
    "toolCall unknown",
    "message sent",
  ]);
  expect(lastSeen(model)).toContain("Error: No such order.");
});

test.each([
  ["read", "failed"],
  ["idempotent", "unknown"],
])("a %s tool that keeps throwing is retried, and then is %s", async (effect, state) => {
  let runs = 0;
  const { customer } = await refunds(thenTalk, {
    effect,
    attempts: 2,
    run: () => Promise.reject(new Error(`try ${++runs}`)),
  });
  expect(summary(await customer.ask(ask))).toContain(`toolCall ${state}`);
  expect(runs).toBe(2);
});

test("a once tool that times out is unknown until its late result arrives", async () => {
  const slow = latch();
  let signal: AbortSignal;
  const run = (_, context) => {
    signal = context.signal;
    return slow.pass().then(() => "paid late");
  };
  const { customer, model } = await refunds(thenTalk, { timeout: 50, run });
  expect(summary(await customer.ask(ask))).toContain("toolCall unknown");
  expect(signal.aborted).toBe(true);
  slow.open();
  await customer.item("toolCall", "succeeded");
  await customer.settled();
  expect(lastSeen(model)).toContain("paid late");
});

test("a late result is journalled even after an operator has decided", async () => {
  const slow = latch();
  const { s, customer, operator } = await refunds(thenTalk, {
    timeout: 50,
    run: () => slow.pass().then(() => "paid late"),
  });
  await customer.ask(ask);
  await operator.ask({ type: "resolve", item: (await operator.item("toolCall")).id, data: { outcome: "failed" } });
  slow.open();
  const late = async () =>
    (await s.runtime.journal(operator.caller, { agent: "refunds", session: "test" })).filter(
      ({ event }) => event.type === "effect.late",
    );
  await expect.poll(late).toHaveLength(1);
});

test("reconcile ends an unknown outcome with what the outside system says", async () => {
  const keys = [];
  const { customer, model } = await refunds(thenTalk, {
    run: (_, { idempotencyKey }) => Promise.reject(new Error(`reset ${keys.push(idempotencyKey)}`)),
    reconcile: (_, { idempotencyKey }) =>
      keys.includes(idempotencyKey) ? { outcome: "succeeded", output: "found it" } : { outcome: "absent" },
  });
  await customer.send(ask);
  await customer.item("toolCall", "succeeded");
  await customer.settled();
  expect(lastSeen(model)).toContain("found it");
  expect(keys).toHaveLength(1);
});

test("finding nothing is final only once the worker has stopped", async () => {
  const slow = latch();
  let checks = 0;
  const { customer } = await refunds(thenTalk, {
    timeout: 50,
    run: () => slow.pass().then(() => Promise.reject(new Error("gave up"))),
    reconcile: () => ({ outcome: "absent", checks: ++checks }),
  });
  await customer.send(ask);
  await expect.poll(() => checks).toBeGreaterThan(1);
  expect((await customer.item("toolCall")).state).toBe("unknown");
  slow.open();
  await customer.item("toolCall", "failed");
});

test("finding nothing is final at once when the outside system dedupes the key", async () => {
  const { customer } = await refunds(thenTalk, {
    timeout: 50,
    dedupes: true,
    run: never,
    reconcile: () => ({ outcome: "absent" }),
  });
  await customer.send(ask);
  expect(await customer.item("toolCall", "failed")).toBeDefined();
});

test("a cancel aborts a started once tool, which is then unknown and not cancelled", async () => {
  const running = latch();
  const { customer, model } = await refunds([callRefund("7")], {
    run: (_, { signal }) => Promise.race([running.pass(), untilAborted(signal)]),
  });
  await customer.send(ask);
  await running.reached;
  const view = await customer.ask({ type: "cancel" });
  expect([view.state, ...summary(view)]).toEqual(["idle", "message sent", "toolCall unknown"]);
  expect(model.requests).toHaveLength(1);
});

test("a once tool that finishes after a cancel keeps its result, and the model hears of it next time", async () => {
  const running = latch();
  const { customer, model } = await refunds([callRefund("7"), "It went through."], {
    run: () => running.pass().then(() => "paid anyway"),
  });
  await customer.send(ask);
  await running.reached;
  await customer.send({ type: "cancel" });
  running.open();
  expect(summary(await customer.settled())).toEqual(["message sent", "toolCall succeeded"]);
  await customer.say("Did it?");
  expect(lastSeen(model)).toContain("paid anyway");
});

test("a concurrency limit holds per effect, and calls without one run in parallel", async () => {
  for (const [limit, expected] of [
    [{ concurrency: 2 }, 2],
    [undefined, 5],
  ]) {
    let now = 0;
    let most = 0;
    const run = async () => {
      most = Math.max(most, ++now);
      await expect.poll(() => most).toBeGreaterThanOrEqual(expected);
      await delay(20);
      now--;
    };
    const { customer } = await refunds([callRefund("a", "b", "c", "d", "e"), "Done."], { limit, run });
    await customer.ask(ask);
    expect(most).toBe(expected);
  }
});

test("effects that find no room go through the queue, and one delivered again does not run again", async () => {
  const { s, customer, paid } = await refunds(
    [callRefund("a", "b", "c"), "Done.", "Yes."],
    {},
    {},
    { tuning: { capacity: 1 } },
  );
  await customer.ask(ask);
  for (let n = 1; n < 12; n++)
    s.runtime.ports.queue.push("default", { session: "default/refunds/test", effect: `e${n}` });
  await customer.say("Sure?");
  expect(paid.toSorted()).toEqual(["a", "b", "c"]);
});
