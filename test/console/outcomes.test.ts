/** What is on screen is current, and every outcome is shown as it was. */
import { defineAgent, ModelError, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { act, button, card, sees, visit } from "./people.ts";
import { makeTrouble, obey, openShop } from "./shop.ts";

const roles = { customer: { sessions: "own", chat: true }, manager: { sessions: "all", chat: true } };
const deskWith = (more) => ({
  agents: [defineAgent({ name: "desk", model: scriptedModel(obey), instructions: "Help.", roles, ...more })],
});

test("a card that I have voted on goes on to show the other person's vote", async () => {
  const approval = { from: ["manager"], quorum: 2 };
  const pay = tool({ description: "Pay.", input: z.object({}), approval, run: () => "paid" });
  const shop = await openShop({ app: deskWith({ tools: { pay } }) });
  await shop.ask("a", "pay {}", "desk");
  const [max, mia] = [await visit(await shop.link("manager")), await visit(await shop.link("manager", "", "mia"))];
  await button(max, "Approve").click();
  await sees(max, "It has 1 of 2 approvals.");
  await button(mia, "Approve").click();
  await sees(card(max, "Approval: Pay"), "Approved by max, mia.");
  await sees(card(max, "Approval: Pay"), /^Approved$/);
});

test("an approval says when it will escalate, and then that it has", async () => {
  const pay = (after) => {
    const approval = { from: ["manager"], escalate: { after, to: ["supervisor"] } };
    return tool({ description: "Pay.", input: z.object({}), approval, run: () => "paid" });
  };
  const all = { ...roles, supervisor: { sessions: "all" } };
  const shop = await openShop({ app: deskWith({ roles: all, tools: { later: pay("1d"), soon: pay("1ms") } }) });
  await shop.ask("a", "later {}", "desk");
  await shop.ask("b", "soon {}", "desk");
  await sees(card(await visit(await shop.link("manager")), "Approval: Later"), "Escalates to supervisor");
  const supervisor = await visit(await shop.link("supervisor", "inbox", "sue"));
  await sees(card(supervisor, "Approval: Soon"), "Escalated to supervisor.");
  expect(await card(supervisor, "Approval: Later").count()).toBe(0);
});

test("a reviewer sees a learned workflow's steps, guards and evidence in words", async () => {
  const model = scriptedModel(({ messages }) => {
    const order = /order (\d+)/.exec(messages[0].text)[1];
    const names = order < "9" ? ["find", "refund"] : ["find"];
    const name = names[messages.filter(({ role }) => role === "assistant").length];
    return name ? { calls: [{ name, arguments: JSON.stringify({ order }) }] } : "Done.";
  });
  const input = z.object({ order: z.string() });
  const tools = {
    find: tool({ description: "Find.", input, effect: "read", run: ({ order }) => ({ refundable: order < "9" }) }),
    refund: tool({ description: "Refund.", input, run: () => "paid" }),
  };
  const shop = await openShop({ app: deskWith({ model, tools, proposals: { reviewers: ["manager"], afterRuns: 9 } }) });
  for (const order of [101, 902, 103, 104, 905, 106, 107, 108, 109])
    await shop.ask(`s${order}`, `Refund order ${order}`, "desk");
  const page = await visit(await shop.link("manager", "inbox"));
  await sees(page.getByRole("listitem"), /steps\.s1-find\.refundable/);
  await sees(page.getByRole("listitem"), /with order = input\./);
  await sees(page, /agreed, 0 handed back, 0 differed/);
  await sees(page, /a run now, 2 with the workflow/);
  if (process.env.TROUPE_SCREENSHOTS) await page.screenshot({ path: `${process.env.TROUPE_SCREENSHOTS}/proposal.png` });
});

test("a Reject that comes too late says so, although its button has gone", async () => {
  const shop = await openShop();
  await shop.ask("a", 'refund {"orderId":"a"}');
  const page = await visit(await shop.link("manager", "inbox", "mia"));
  await page.route("**/events", async (route) => {
    await shop.approve("a");
    await route.continue();
  });
  await act(card(page, "Approval: Refund"), "Reject");
  await sees(page.getByRole("alert"), /Reject did not go through.*already approved by max/);
});

test("a retry that fails again, a refused replay and a contrary resolve are each shown as they were", async () => {
  const shop = await openShop();
  await makeTrouble(shop);
  await shop.runtime.deadLetter({
    caller: { sub: "webshop", roles: ["shop"], tenant: "default" },
    to: { agent: "refunds", session: "gone" },
    event: { type: "delivered" },
    key: "hopeless",
    reason: { code: "not_found", message: "There is no such session." },
  });
  const page = await visit(await shop.link("operator", "attention"));
  await button(card(page, "Failed event"), "Retry").click();
  await sees(page, "otto retried it, and it failed again.");
  await button(card(page, "Dead letter").filter({ hasText: "hopeless" }), "Replay").click();
  await sees(page.getByRole("alert"), "It was refused again");

  await sees(card(page, "Unknown outcome"), "Idempotency key");
  await page.route("**/order-1017/events", async (route) => {
    const event = route.request().postDataJSON();
    const contrary = { ...event, data: { ...event.data, outcome: "failed", output: undefined } };
    await shop.client("operator", "olga").session("refunds", "order-1017").send(contrary);
    await route.continue();
  });
  await act(card(page, "Unknown outcome"), "Resolve", { Outcome: "Succeeded", Result: '{"id":"r-1"}' });
  await sees(card(page, "Unknown outcome"), "olga resolved it as failed.");
  await sees(page.getByRole("alert"), "Resolve did not go through.");
});

test("an agent's page follows its switch, and an auditor is not told that nothing needs attention", async () => {
  const shop = await openShop();
  const page = await visit(await shop.link("auditor", "agents/refunds"));
  await sees(page, "No sessions yet");
  await shop.client("operator").request("POST", "/v1/switches", { body: { agent: "refunds", on: false } });
  await sees(page, "otto switched this agent off");
  await page.evaluate(() => location.assign("#/attention"));
  await sees(page, "Only operators can see what needs attention.");
});

test("a switch that is sent again after a lost answer does not undo a colleague's stop", async () => {
  const shop = await openShop();
  const set = (sub: string, on: boolean, key: string) =>
    shop.client("operator", sub).request("POST", "/v1/switches", { body: { agent: "refunds", on }, key });
  await set("otto", false, "first");
  await set("otto", true, "lost");
  await set("olga", false, "incident");
  expect(await set("otto", true, "lost")).toMatchObject({ off: [{ agent: "refunds", by: "olga" }] });
});

test("an erased session's card loses its content and its buttons", async () => {
  const shop = await openShop();
  await shop.ask("a", 'refund {"orderId":"secret"}');
  const page = await visit(await shop.link("manager", "inbox"));
  await sees(page, "secret");
  await shop.client("operator").request("DELETE", "/v1/agents/refunds/sessions/a");
  await sees(page, "There is no such session");
  expect(await page.getByText("secret").count()).toBe(0);
});

test("a session that was opened during an outage gets its buttons afterwards", async () => {
  const shop = await openShop();
  await shop.ask("a", 'refund {"orderId":"a"}');
  const page = await visit(await shop.link("manager", "agents"));
  await page.clock.install();
  let refusals = 0;
  await page.route(/\/v1\/agents\/refunds\?/, (route) => route.abort().then(() => refusals++));
  await page.evaluate(() => location.assign("#/agents/refunds/sessions/a"));
  await sees(page, "Approval: Refund");
  for (const before of [1, 2, 3])
    await expect.poll(() => page.clock.fastForward(60_000).then(() => refusals)).toBeGreaterThan(before);
  await page.unrouteAll();
  await button(page, "Approve").click();
  await expect.poll(() => shop.world.paid).toEqual(["a"]);
});

test("runs are listed with their cost, and Back returns to a list's filter and page", async () => {
  const shop = await openShop();
  await Promise.all(Array.from({ length: 27 }, (_, n) => shop.ask(`s-${n + 10}`, "Hello")));
  const page = await visit(await shop.link("operator", "agents/refunds/runs"));
  await sees(page.getByRole("table", { name: "Runs" }).locator("td:nth-child(8)"), /^0\.\d+$/);
  await page.getByRole("link", { name: "Sessions" }).click();
  await page.getByLabel("Session ID starts with").fill("s-");
  await sees(page.getByRole("row").nth(1), "s-10");
  await button(page, "Next").click();
  await sees(page.getByRole("row").nth(1), "s-35");
  await page.getByRole("link", { name: "s-36" }).click();
  await sees(page.getByRole("heading", { level: 1 }), "s-36");
  await page.goBack();
  await sees(page, "Page 2");
  expect(await page.getByLabel("Session ID starts with").inputValue()).toBe("s-");
});

test("an operator resumes all the runs that one cause has stopped", async () => {
  let hasKey = false;
  const generate = async () => {
    if (!hasKey) throw new ModelError("rejected", "The key is wrong.");
    return { text: "Hello.", toolCalls: [] };
  };
  const shop = await openShop({ app: deskWith({ model: { name: "keyed", generate } }) });
  for (const session of ["a", "b", "c"]) await shop.ask(session, "Hi", "desk");
  const page = await visit(await shop.link("operator", "attention"));
  await sees(page, /3 runs of Desk/);
  hasKey = true;
  await button(page, "Resume all").click();
  const states = async () => (await shop.client("operator").sessions("desk")).sessions.map(({ state }) => state);
  await expect.poll(states).toEqual(["idle", "idle", "idle"]);
});

test("the timeline hides an auditor's reads, and the model's view names each speaker and tool", async () => {
  const shop = await openShop();
  await shop.ask("a", 'lookUp {"orderId":"a"}');
  for (let reads = 0; reads < 45; reads++) await shop.client("auditor").session("refunds", "a").view();
  const page = await visit(await shop.link("auditor", "agents/refunds/sessions/a/timeline"));
  await sees(page.locator(".journal"), "Message by carla");
  expect(await page.locator(".journal").innerText()).not.toMatch(/Audit/);
  await page.getByLabel("View as").selectOption("model");
  await sees(card(page, "Message from carla"), "orderId");
  await sees(page.locator(".line"), "Look up");
});

test("a fork is marked, its id cannot be taken twice, and Erase lists what goes with a session", async () => {
  const shop = await openShop();
  await shop.ask("a", 'researcher {"task":"Look."}');
  const page = await visit(await shop.link("operator", "agents/refunds/sessions/a"));
  await button(page, "Manage").click();
  await act(page, "Fork", { "The fork's ID": "copy" });
  await sees(page, /This is a fork of a, from position \d+/);

  await page.goBack();
  await button(page, "Manage").click();
  await button(page, "Fork").click();
  const form = page.getByRole("dialog", { name: "Fork", exact: true });
  await form.getByLabel("The fork's ID").fill("copy");
  await button(form, "Fork").click();
  await sees(form.getByRole("alert"), /copy|exists|taken/);
  await button(form, "Back").click();
  await button(page, "Erase").click();
  await sees(page, "Will be erased: 3");
  await sees(page, "refunds/copy");
});

test("an operator erases a person, and decides about the session that they shared", async () => {
  const shop = await openShop();
  for (const session of ["own", "shared", "kept"]) await shop.ask(session, "Hello");
  for (const session of ["shared", "kept"])
    await shop
      .client("manager")
      .session("refunds", session)
      .ask({ type: "message", data: { text: "Hi" } });
  const page = await visit(await shop.link("operator", "system/erasure"));
  await page.getByLabel("The person's ID").fill("carla");
  await button(page, "Find what is held").click();
  await sees(page, "Would be erased: 1");
  await page.getByLabel("refunds/shared").check();
  await act(page, "Erase");
  await sees(page, "Erased: 2");
  expect((await shop.client("operator").sessions("refunds")).sessions.map(({ id }) => id)).toEqual(["kept"]);
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain("carla");
});

test("sessions are found and sorted by the attributes that the viewer's role sees", async () => {
  const attributes = { amount: { type: "number", visibleTo: ["manager"], value: ({ input }) => input.amount } };
  const shop = await openShop({ app: deskWith({ input: z.object({ amount: z.number() }), attributes }) });
  for (const amount of [900, 7000, 5500]) await shop.client("customer").session("desk", `c${amount}`).start({ amount });
  const page = await visit(await shop.link("manager", "agents/desk/search"));
  await button(page, "Add a condition").click();
  await page.getByLabel("Attribute").selectOption("amount");
  await page.getByLabel("Value").fill("5000");
  await page.getByLabel("Order").selectOption("-amount");
  await page.reload();
  await expect.poll(() => page.getByRole("table").getByRole("link").allInnerTexts()).toEqual(["c7000", "c5500"]);

  const customer = await visit(await shop.link("customer", "agents/desk/search"));
  await sees(customer, "c900");
  expect(await customer.getByRole("table").innerText()).not.toContain("Amount");
});
