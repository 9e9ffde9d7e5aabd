import { defineAgent, defineApp, listSwitches, setSwitch, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { latch } from "../../support/latch.ts";
import { callRefund, lastSeen, refunds } from "../../support/refunds.ts";
import { stage } from "../../support/stage.ts";

const decisions = async (operator) =>
  (await operator.items("policyDecision")).map(({ view }) => `${view.when} ${view.verdict}`);
const askManager = { approval: { from: ["manager"] } };

describe("a policy", () => {
  test("sees the caller, the trigger, the capability and the input, and its decision is recorded", async () => {
    const asked = [];
    const policy = (request) => asked.push(request) && { allow: true, rule: "small" };
    const { customer, operator, paid } = await refunds([callRefund("7"), "Done."], {}, { policy });
    const view = await customer.say("Refund 7");

    expect(asked[0]).toMatchObject({
      agent: "refunds",
      caller: { sub: "customer", roles: ["customer"] },
      trigger: { type: "person" },
      capability: "refund",
      effect: "once",
      input: { orderId: "7" },
    });
    expect(paid).toEqual(["7"]);
    expect((await operator.item("policyDecision")).view).toMatchObject({ verdict: "allow", rule: "small" });
    expect(view.items.map(({ kind }) => kind)).not.toContain("policyDecision");
  });

  test("that denies stops the call, and the model is told why", async () => {
    const policy = () => ({ deny: "Not on Sundays." });
    const { customer, operator, paid, model } = await refunds([callRefund("7"), "Sorry."], {}, { policy });
    await customer.say("Refund 7");

    expect(paid).toEqual([]);
    expect(lastSeen(model)).toContain("Not on Sundays.");
    expect(await decisions(operator)).toEqual(["proposed deny"]);
  });

  test.each([
    ["throws", () => JSON.parse("private detail")],
    ["is async", async () => "allow"],
    ["answers nothing", () => undefined],
    ["answers true", () => true],
    ["answers allow: false", () => ({ allow: false })],
    ["names no approver", () => ({ approval: { from: [] } })],
    ["names a role that does not exist", () => ({ approval: { from: ["boss"] } })],
  ])("that %s denies, and only auditors read the cause", async (_, policy) => {
    const { s, customer, operator, paid, model } = await refunds([callRefund("7"), "Sorry."], {}, { policy });
    await customer.say("Refund 7");

    expect(paid).toEqual([]);
    expect(lastSeen(model)).toMatch(/The policy could not decide\.$/);
    expect((await operator.item("policyDecision")).view.error).toBeUndefined();
    expect((await s.as("auditor").item("policyDecision")).view.error).toEqual(expect.any(String));
  });

  test("can require an approval, which a fact invalidates", async () => {
    const policy = () => ({ approval: { from: ["manager"], invalidatedBy: ["orderChanged"] } });
    const { customer, manager, shop, paid } = await refunds([callRefund("7"), "It changed."], {}, { policy });
    await customer.say("Refund 7");
    await shop.ask({ type: "orderChanged", data: { orderId: "7" } });

    expect((await manager.item("approval")).state).toBe("invalidated");
    expect(paid).toEqual([]);
  });

  test.each([
    ["the same", askManager, ["7"], "starting approval"],
    ["a denial", "deny", [], "starting deny"],
  ])("is asked again when an approved call starts days later, and now answers %s", async (_, later, pays, record) => {
    let answer = askManager;
    const script = [callRefund("7"), "That is all."];
    const { s, customer, manager, operator, paid } = await refunds(script, {}, { policy: () => answer });
    await customer.say("Refund 7");
    answer = later;
    await s.restart({ down: "3d" });
    await manager.ask({ type: "approve", item: (await manager.item("approval", "pending")).id });

    expect(paid).toEqual(pays);
    expect(await decisions(operator)).toEqual(["proposed approval", record]);
  });

  test.each([
    ["a larger quorum", { from: ["manager"], quorum: 2 }],
    ["other approvers", { from: ["shop"] }],
  ])("that comes to want %s has the approval asked for again, even as the last vote comes", async (_, approval) => {
    let answer = askManager;
    const { s, customer, manager, paid } = await refunds([callRefund("7"), "Done."], {}, { policy: () => answer });
    await customer.say("Refund 7");
    const { id } = await manager.item("approval", "pending");
    answer = { approval };
    await manager.ask({ type: "approve", item: id }).catch(({ status }) => expect(status).toBe(409));
    expect(paid).toEqual([]);

    for (let votes = 0; votes < (approval.quorum ?? 1); votes++) {
      const voter = s.as(approval.from[0], { sub: `voter${votes}` });
      await voter.ask({ type: "approve", item: (await voter.item("approval", "pending")).id });
    }
    expect(paid).toEqual(["7"]);
  });

  test("is asked again on the worker, for a call that waited for a permit", async () => {
    let answer = "allow";
    const first = latch();
    const ran = [];
    const run = async ({ orderId }) => ran.push(orderId) && first.pass();
    const script = [callRefund("7", "8"), "One of two."];
    const { customer, operator } = await refunds(script, { run, limit: { concurrency: 1 } }, { policy: () => answer });
    await customer.send({ type: "message", data: { text: "Refund both" } });
    await first.reached;
    answer = "deny";
    first.open();
    await customer.settled();

    expect(ran).toHaveLength(1);
    expect(await decisions(operator)).toEqual(["proposed allow", "proposed allow", "starting deny"]);
  });

  test("of the app holds over an agent's own, and covers tools that only change the session", async () => {
    const model = scriptedModel([{ calls: [{ name: "note" }] }, "No."]);
    const note = tool({ description: "Note.", input: z.object({}), apply: () => "noted" });
    const agent = defineAgent({ name: "a", model, instructions: "x", tools: { note }, policy: () => "allow" });
    const s = await stage(defineApp({ agents: [agent], policy: () => "deny" }));
    await s.as("user").say("Go");

    expect((await s.as("operator").item("toolCall")).state).toBe("failed");
    expect((await s.as("operator").item("policyDecision")).view).toMatchObject({ policy: "app", verdict: "deny" });
  });
});

describe("a switch", () => {
  const flip = (s, change, tenant = "default") =>
    setSwitch(s.runtime, s.as("operator", { tenant }).caller, { agent: "refunds", ...change });

  test("stops one capability, also for a call that was already awaiting approval, and lasts through a restart", async () => {
    const script = [callRefund("7"), callRefund("8"), "It is off.", callRefund("9")];
    const { s, customer, manager, operator, paid, model } = await refunds(script, askManager);
    await customer.say("Refund 7");
    await flip(s, { capability: "refund", on: false, reason: "Incident" });
    await s.restart();
    await manager.ask({ type: "approve", item: (await manager.item("approval", "pending")).id });

    expect(paid).toEqual([]);
    expect(lastSeen(model).match(/An operator has switched "refund" off/g)).toHaveLength(2);
    expect(await listSwitches(s.runtime, operator.caller)).toMatchObject([{ by: "operator", reason: "Incident" }]);

    expect(await flip(s, { capability: "refund", on: true })).toEqual([]);
    await customer.say("Refund 9");
    expect((await manager.item("approval")).state).toBe("pending");
  });

  test("pauses an agent's runs before the model is called, and they carry on when it is back on", async () => {
    const { s, customer, model } = await refunds(["Hello."]);
    await flip(s, { on: false });
    await customer.send({ type: "message", data: { text: "Hi" } });

    const paused = await customer.until(({ state }) => state === "paused");
    expect(paused.view.error.code).toBe("switched_off");
    expect(model.requests).toHaveLength(0);

    await s.restart();
    await flip(s, { on: true });
    await s.advance("1m");
    const view = await customer.until(({ state }) => state === "idle");
    expect(view.items.at(-1).view.text).toBe("Hello.");
  });

  test("holds for its own tenant alone", async () => {
    const { s, customer, paid } = await refunds([callRefund("7"), "Done."]);
    await flip(s, { on: false }, "other");
    await customer.say("Refund 7");
    expect(paid).toEqual(["7"]);
  });

  test("is refused to others than operators, and for a name that would stop nothing", async () => {
    const { s, manager } = await refunds([]);
    await expect(setSwitch(s.runtime, manager.caller, { agent: "refunds", on: false })).rejects.toThrow("operators");
    await expect(listSwitches(s.runtime, manager.caller)).rejects.toThrow("operators");
    await expect(flip(s, { agent: "refund", on: false })).rejects.toThrow("no such agent");
    await expect(flip(s, { capability: "refnud", on: false })).rejects.toThrow('no capability "refnud"');
  });
});
