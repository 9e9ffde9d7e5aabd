/** People get what they need in order to decide. */
import { defineAgent, defineWorkflow, ToolError, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { act, button, card, say, sees, visit } from "./people.ts";
import { obey, openShop } from "./shop.ts";

test("an operator sees an unknown outcome's reference and failure, and gives its result", async () => {
  const pay = tool({
    description: "Pay.",
    input: z.object({ invoice: z.string() }),
    reference: ({ invoice }) => `invoice ${invoice}`,
    visibleTo: ["customer"],
    run: () => Promise.reject(new Error("Hung up.")),
  });
  const roles = { customer: { sessions: "own", chat: true } };
  const desk = defineAgent({ name: "desk", model: scriptedModel(obey), instructions: "Help.", roles, tools: { pay } });
  const shop = await openShop({ app: { agents: [desk] } });
  await shop.ask("a", 'pay {"invoice":"7"}', "desk");
  const need = card(await visit(await shop.link("operator", "attention")), "Unknown outcome");
  for (const text of ["invoice 7", "Idempotency key", /^Failure$/]) await sees(need, text);
  await act(need, "Resolve", { Outcome: "Succeeded", Result: '{"receipt":12}' });
  const { items } = await shop.client("customer").session("desk", "a").view();
  expect(items.find(({ kind }) => kind === "toolCall").view.output).toEqual({ receipt: 12 });
});

test("a workflow shows its capabilities, and why a run failed", async () => {
  const book = tool({
    description: "Book a room.",
    input: z.object({}),
    run: () => Promise.reject(new ToolError("The hotel is full.")),
  });
  const roles = { customer: { sessions: "own", start: true } };
  const trip = defineWorkflow({ name: "trip", roles, steps: (flow) => flow.tool("book", book, { input: () => ({}) }) });
  const shop = await openShop({ app: { agents: [trip] } });
  await shop.client("customer").session("trip", "a").start();
  await sees(await visit(await shop.link("operator", "agents/trip/capabilities")), "Book a room.");
  await sees(await visit(await shop.link("customer", "agents/trip/sessions/a")), /The hotel is full/);
});

test("a built item that waits for a role is in that role's inbox", async () => {
  const shop = await openShop();
  const ticket = {
    states: ["open", "closed"],
    events: { close: { from: ["manager"], in: ["open"], to: "closed" } },
    views: { manager: "Call them back." },
  };
  const document = { name: "helper", model: "scripted", instructions: "Be kind.", items: { ticket } };
  await shop.client("builder").request("POST", "/v1/builder/agents/helper/versions", { body: { document } });
  await shop.ask("a", "create_ticket {}", "helper");
  const page = await visit(await shop.link("manager", "inbox"));
  await sees(page, "Call them back.");
  await button(page, "Close").click();
  await expect.poll(async () => (await shop.client("manager").list("inbox")).entries).toEqual([]);
});

test("the card keeps the focus after a rejection", async () => {
  const shop = await openShop();
  await shop.ask("a", 'refund {"orderId":"a"}');
  const approval = card(await visit(await shop.link("manager", "agents/refunds/sessions/a")), "Approval: Refund");
  await act(approval, "Reject");
  await sees(approval, /^Rejected$/);
  await expect.poll(() => approval.evaluate((element) => element === document.activeElement)).toBe(true);
});

test("a bad token and a file that is too large are explained in plain words", async () => {
  const shop = await openShop();
  const refused = (await visit(`${shop.url}/#/inbox?token=nonsense`)).getByRole("alert");
  expect(await refused.innerText()).not.toMatch(/JWS/);
  await shop.ask("a", "Hello");
  const page = await visit(await shop.link("customer", "agents/refunds/sessions/a"));
  const file = { name: "big.txt", mimeType: "text/plain", buffer: Buffer.alloc(21 * 2 ** 20, "a") };
  await page.locator("input[type=file]").setInputFiles(file);
  await say(page, "Here it is.");
  expect(await page.getByRole("alert").innerText()).toMatch(/20 Mi?B/);
});
