import { INBOX } from "troupe-runtime";
import { ATTENTION } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch } from "../../support/latch.ts";
import { callRefund, lastSeen, refunds } from "../../support/refunds.ts";

const confirmedBy = {
  events: ["settlement"],
  within: "2d",
  escalateTo: ["manager"],
  verdict: ({ data }, { input }) => (data.orderId === input.orderId ? data.verdict : undefined),
};
const events = {
  settlement: { from: ["shop"], model: false, data: z.object({ orderId: z.string(), verdict: z.string() }) },
};
const settlement = (orderId, verdict = "confirmed") => ({ type: "settlement", data: { orderId, verdict } });
const script = (...orders) => [callRefund(...orders), ...Array(5).fill("Noted.")];
const listed = async (s, seat, list) => (await s.runtime.list(seat.caller, list)).entries.map(({ summary }) => summary);

test("a completed call stays unconfirmed until its own feedback arrives, and the model is told both", async () => {
  const { s, customer, shop, model } = await refunds(script("7", "8"), { confirmedBy }, { events });
  const view = await customer.say("Refund 7 and 8");
  expect(view.state).toBe("idle");
  expect((await customer.items("toolCall")).map(({ state }) => state)).toEqual(["succeeded", "succeeded"]);
  expect(lastSeen(model)).toContain("its outcome is unconfirmed");

  await s.restart();
  await shop.ask(settlement("8"));
  const states = (await s.as("manager").items("feedback")).map(({ state, view }) => `${view.input.orderId} ${state}`);
  expect(states.sort()).toEqual(["7 unconfirmed", "8 confirmed"]);
  expect(lastSeen(model)).toContain('{"orderId":"8"} is confirmed');
  expect(JSON.stringify(await customer.items("feedback"))).not.toContain("orderId");
});

test("feedback that overtakes the call's result still counts", async () => {
  const acting = latch();
  const { customer, shop } = await refunds(script("7"), { confirmedBy, run: acting.pass }, { events });
  await customer.send({ type: "message", data: { text: "Refund 7" } });
  await acting.reached;
  await shop.send(settlement("7"));
  acting.open();
  await customer.settled();
  expect((await customer.item("feedback")).state).toBe("confirmed");
});

test("feedback from before the call started does not confirm it", async () => {
  const refund = { confirmedBy, approval: { from: ["manager"] } };
  const { customer, manager, shop } = await refunds(script("7"), refund, { events });
  await customer.say("Refund 7");
  await shop.ask(settlement("7"));
  await manager.ask({ type: "approve", item: (await manager.item("approval")).id });
  expect((await customer.item("feedback")).state).toBe("unconfirmed");
});

test("an overdue action escalates, also after downtime, and late feedback takes it off the lists", async () => {
  const { s, customer, manager, operator, shop } = await refunds(script("7"), { confirmedBy }, { events });
  await customer.say("Refund 7");
  await s.restart({ down: "3d" });
  await customer.item("feedback", "overdue");
  expect(await listed(s, operator, ATTENTION)).toMatchObject([{ need: "overdue", tool: "refund" }]);
  expect(await listed(s, manager, INBOX)).toMatchObject([{ kind: "feedback" }]);

  await shop.ask(settlement("7"));
  expect((await customer.item("feedback")).state).toBe("confirmed");
  expect([...(await listed(s, operator, ATTENTION)), ...(await listed(s, manager, INBOX))]).toEqual([]);
});

test("a contradicted action leaves its call completed, and is listed until someone acknowledges it", async () => {
  const { s, customer, manager, operator, shop } = await refunds(script("7"), { confirmedBy }, { events });
  await customer.say("Refund 7");
  await shop.ask(settlement("7", "contradicted"));
  const feedback = await manager.item("feedback", "contradicted");
  expect((await customer.item("toolCall")).state).toBe("succeeded");
  expect(await listed(s, operator, ATTENTION)).toMatchObject([{ need: "contradicted" }]);

  await manager.send({ type: "acknowledge", item: feedback.id });
  expect(await manager.item("feedback")).toMatchObject({ state: "contradicted", can: [] });
  expect(await listed(s, operator, ATTENTION)).toEqual([]);
});

test("a person to whom it escalates can confirm by hand, and the customer cannot", async () => {
  const { customer, manager } = await refunds(script("7"), { confirmedBy }, { events });
  await customer.say("Refund 7");
  const event = { type: "confirm", item: (await customer.item("feedback")).id, data: { note: "On the statement." } };
  await expect(customer.send(event)).rejects.toMatchObject({ code: "forbidden" });
  await manager.ask(event);
  expect(await manager.item("feedback")).toMatchObject({ state: "confirmed", view: { report: { by: "manager" } } });
});

test("a verdict that throws confirms nothing and blocks nothing", async () => {
  const refund = { confirmedBy: { ...confirmedBy, verdict: () => JSON.parse("") } };
  const { customer, shop } = await refunds(script("7"), refund, { events });
  await customer.say("Refund 7");
  await shop.ask(settlement("7"));
  expect((await customer.item("feedback")).state).toBe("unconfirmed");
});

test("a call that failed awaits no feedback, and an undeclared event is refused when the agent is defined", async () => {
  const { customer } = await refunds(script("7"), { confirmedBy, precondition: () => false }, { events });
  await customer.say("Refund 7");
  expect(await customer.items("feedback")).toEqual([]);
  await expect(refunds([], { confirmedBy })).rejects.toThrow('confirmed by "settlement"');
});
