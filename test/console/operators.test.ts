import { defineSession, exportSessions, importSessions, Schedules } from "troupe-runtime";
import { expect, test } from "vitest";
import { systemClock } from "../../src/actors/clock.ts";
import { act, button, card, sees, visit } from "./people.ts";
import { makeTrouble, openShop } from "./shop.ts";

test("an operator resolves an unknown refund and all else that needs attention, on record and with no content shown", async () => {
  const shop = await openShop();
  await makeTrouble(shop);
  const page = await visit(await shop.link("operator", "attention"));
  await sees(card(page, "Unknown outcome"), /^Refund$/);
  expect(await card(page, "Unknown outcome").innerText()).not.toContain("lost");
  await act(card(page, "Unknown outcome"), "Resolve", { Outcome: "Succeeded", Note: "The provider lists it." });
  await act(card(page, "Feedback overdue"), "Confirm", { Note: "The carrier has it." });
  await act(card(page, "Budget exhausted"), "Top up", { Tokens: "1000000" });
  await button(card(page, "Dead letter"), "Replay").click();
  shop.world.handlerWorks = true;
  await button(card(page, "Failed event"), "Retry").click();
  await expect.poll(() => page.getByText("Closed", { exact: true }).count()).toBe(5);
  await expect.poll(async () => (await shop.client("operator").list("attention")).entries).toEqual([]);

  await card(page, "Unknown outcome").getByRole("link").click();
  await sees(page.locator(".line", { hasText: "Refund" }), "Succeeded");
  await page.getByRole("link", { name: "Timeline" }).click();
  await sees(page.locator(".journal"), "Resolve by otto");
  expect(shop.world.paid).toEqual(["lost"]);
});

test("a session that was set aside is loaded again once the app is fixed", async () => {
  const counter = (more = {}) => ({
    agents: [defineSession({ name: "counter", roles: { customer: { sessions: "own", start: true } }, ...more })],
  });
  const first = await openShop({ app: counter() });
  await first.client("customer").session("counter", "a").start();
  await first.runtime.close();
  const broken = await openShop({
    data: first.data,
    app: counter({ version: 2, migrations: { 2: () => JSON.parse("") } }),
  });
  await expect(broken.client("customer").session("counter", "a").view()).rejects.toMatchObject({ code: "set_aside" });
  await expect.poll(async () => (await broken.client("operator").list("attention")).entries).toHaveLength(1);
  await broken.runtime.close();

  const fixed = await openShop({ data: first.data, app: counter({ version: 2, migrations: { 2: () => ({}) } }) });
  const page = await visit(await fixed.link("operator", "attention"));
  await button(card(page, "Session set aside"), "Load again").click();
  await sees(card(page, "Session set aside"), "Closed");
});

test("an operator releases an imported session, and the owner of a lapsed schedule renews it", async () => {
  const as = (role, sub = role) => ({ sub, roles: [role], tenant: "default" });
  const earlier = await openShop({ clock: { ...systemClock, now: () => Date.now() - 40 * 86_400_000 } });
  const terms = { agent: "refunds", name: "yearly", instruction: "Look.", every: "365d" };
  await new Schedules(earlier.runtime, as("customer", "carla")).create(terms);
  await earlier.runtime.close();
  const [source, shop] = [await openShop(), await openShop({ data: earlier.data })];
  await source.ask("a", 'refund {"orderId":"a"}');
  const bytes = await exportSessions(source.runtime, as("auditor"), { agent: "refunds" });
  await importSessions(shop.runtime, as("troupe:import"), bytes);

  const page = await visit(await shop.link("operator", "attention"));
  await act(card(page, "Imported session held"), "Release");
  await sees(card(page, "Imported session held"), "Closed");
  await button(card(page, "Schedule lapsed"), "Pause").waitFor();
  const own = await visit(await shop.link("customer", "agents/refunds/schedules"));
  await sees(card(own, "yearly"), "Lapsed");
  await button(card(own, "yearly"), "Renew").click();
  await sees(card(own, "yearly"), "Active");
  await expect.poll(async () => (await shop.client("operator").list("attention")).entries).toEqual([]);
});

test("an auditor moves through time and views a session as each role, and the chart follows the live state", async () => {
  const shop = await openShop();
  await shop.ask("a", 'refund {"orderId":"a"}');
  const page = await visit(await shop.link("auditor", "agents/refunds/sessions/a/statecharts"));
  await page.getByRole("img", { name: /now in waiting/ }).waitFor();
  await shop.approve("a");
  await page.getByRole("img", { name: /now in idle/ }).waitFor();

  await page.getByRole("link", { name: "Timeline" }).click();
  await sees(card(page, "Approval: Refund"), "Approved");
  await page.getByRole("slider").fill("2");
  await sees(card(page, "Approval: Refund"), "Pending");
  await page.getByLabel("View as").selectOption("customer");
  await sees(page, "What the customer saw at position 2");
  expect(await card(page, "Approval: Refund").count()).toBe(0);
  await page.getByLabel("View as").selectOption("model");
  await sees(page, "it is waiting for approval");
});

test("an operator finds a session, pauses it, forks it, erases the fork, and switches a capability off", async () => {
  const shop = await openShop();
  await Promise.all(Array.from({ length: 30 }, (_, number) => shop.ask(`order-${number}`, "Hello")));
  const page = await visit(await shop.link("operator", "agents/refunds"));
  const rows = page.locator("tbody tr");
  await expect.poll(() => rows.count()).toBe(25);
  await button(page, "Next").click();
  await expect.poll(() => rows.count()).toBe(5);
  await page.getByRole("searchbox").fill("order-17");
  await expect.poll(() => rows.count()).toBe(1);
  await rows.getByRole("link").click();
  await button(page, "Pause").click();
  await sees(page.getByRole("status"), "Paused");
  await button(page, "Resume").click();
  await sees(page.getByRole("status"), "Idle");

  await button(page, "Manage").click();
  await act(page, "Fork", { "The fork's ID": "trial" });
  await sees(page.getByRole("heading", { level: 1 }), "trial");
  await button(page, "Manage").click();
  await act(page, "Erase", { Reason: "It was only a trial." });
  await page.getByRole("link", { name: "Capabilities" }).click();
  await act(page.getByRole("row", { name: /^lookUp/ }), "Switch off", { Reason: "The shop is down." });
  await sees(page, "by otto: The shop is down.");
  const { items } = await shop.ask("later", 'lookUp {"orderId":"a"}');
  expect(items.find(({ kind }) => kind === "toolCall").state).toBe("failed");

  await page.getByRole("link", { name: "System" }).click();
  await page.getByRole("link", { name: "Record" }).click();
  await sees(page.getByRole("row", { name: /otto Erase/ }), "It was only a trial.");
  await page.getByRole("link", { name: "one of their own" }).click();
  await sees(page.locator(".journal"), "Set by otto");
});

test("a manager schedules a run, starts it at once, and shares a lesson after review", async () => {
  const shop = await openShop();
  const page = await visit(await shop.link("manager", "agents/refunds/schedules"));
  await act(page, "Add a schedule", { Name: "morning", Instruction: "List the open refunds." });
  await button(card(page, "morning"), "Run now").click();
  await card(page, "morning").getByRole("link", { name: "Open" }).waitFor();

  await page.getByRole("link", { name: "Lessons" }).click();
  await act(page, "Add a lesson", { Text: "Offer a replacement first." });
  await act(page, "Share");
  await page.getByRole("link", { name: "Inbox" }).click();
  await button(page, "Approve").click();
  await sees(page, "Approved");
  const shared = await shop
    .client("customer")
    .request("GET", "/v1/agents/refunds/lessons", { query: { scope: "shared" } });
  expect(shared.lessons).toMatchObject([{ text: "Offer a replacement first.", status: "active" }]);
});

test("the outline and the nodes are for those who oversee, and the outline holds no instructions", async () => {
  const shop = await openShop();
  for (const route of ["/v1/agents/refunds/outline", "/v1/nodes"]) {
    await expect(shop.client("manager").request("GET", route)).rejects.toMatchObject({ status: 403 });
  }
  const outline = await shop.client("operator").request("GET", "/v1/agents/refunds/outline");
  expect(JSON.stringify(outline)).not.toContain("Help with refunds.");
  expect(outline.charts.approval.transitions).toEqual(
    expect.arrayContaining([
      { from: "pending", to: "expired", on: "after deadline" },
      { from: "approved.unused", to: "invalidated", on: "withdraw" },
    ]),
  );
});
