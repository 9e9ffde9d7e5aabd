/** Forms come from the right schema, and send what was meant. */
import { defineAgent, defineSession, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { act, button, card, PHONE, sees, visit } from "./people.ts";
import { obey, openShop } from "./shop.ts";

const roles = { customer: { sessions: "own", chat: true }, manager: { sessions: "all", chat: true } };

test("an approval is edited in the tool's own schema, line breaks survive, and no change is refused", async () => {
  const ran = [];
  const ship = tool({
    description: "Ship.",
    input: z.object({
      address: z.string(),
      device: z.enum(["iPhone", "pixel"]),
      floor: z.string().nullable(),
      parcels: z.array(z.string()),
      insured: z.number().optional(),
    }),
    approval: { from: ["manager"] },
    run: (input) => void ran.push(input),
  });
  const roles = { customer: { sessions: "own", chat: true }, manager: { sessions: "all" } };
  const desk = defineAgent({ name: "desk", model: scriptedModel(obey), instructions: "Ship.", roles, tools: { ship } });
  const shop = await openShop({ app: { agents: [desk] } });
  const input = { address: "1 Elm Road\nSpringfield", device: "pixel", floor: "2", parcels: ["box"] };
  await shop.ask("a", `ship ${JSON.stringify(input)}`, "desk");

  const page = await visit(await shop.link("manager"));
  const dialog = page.getByRole("dialog");
  await button(page, "Edit").click();
  await button(dialog, "Edit").click();
  await sees(dialog, "Nothing has been changed.");
  await dialog.getByLabel("Address").press("Control+End");
  await dialog.getByLabel("Address").pressSequentially(" East");
  await dialog.getByLabel("Device").selectOption({ label: "iPhone" });
  await dialog.getByLabel("Floor").fill("");
  await dialog.getByLabel("Insured").fill("12345678901234567890");
  expect(await dialog.getByLabel("Insured").evaluate((field) => field.validationMessage)).toMatch(/too many digits/);
  await dialog.getByLabel("Insured").fill("80");
  await button(dialog, "Edit").click();
  await button(card(page, "Approval: Ship").filter({ hasText: "East" }), "Approve").click();
  await expect
    .poll(() => ran)
    .toEqual([
      { address: "1 Elm Road\nSpringfield East", device: "iPhone", floor: null, parcels: ["box"], insured: 80 },
    ]);
});

test("a yes-or-no question has no answer until one is chosen", async () => {
  const shop = await openShop();
  await shop.ask("a", 'ask_person {"question":"Send it today?","answer":"boolean"}');
  const page = await visit(await shop.link("customer"));
  await button(page, "Answer").click();
  expect(
    await page
      .getByRole("dialog")
      .locator("form")
      .evaluate((form) => form.checkValidity()),
  ).toBe(false);
  await page.keyboard.press("Escape");
  await act(page, "Answer", { "Your answer": "No" });
  await sees(page, "carla answered: No");
});

test("an open session keeps the forms of its own version after a rollback", async () => {
  const shop = await openShop();
  const builder = shop.client("builder");
  const documentWith = (reply) => ({
    name: "tickets",
    model: "scripted",
    instructions: "Open tickets.",
    items: {
      ticket: {
        fields: { answer: { type: "text", optional: true } },
        states: ["open", "answered"],
        events: { reply: { from: ["manager"], in: ["open"], to: "answered", ...reply } },
        views: { manager: "Answer: {{answer}}" },
      },
    },
  });
  for (const reply of [{}, { sets: ["answer"] }])
    await builder.request("POST", "/v1/builder/agents/tickets/versions", { body: { document: documentWith(reply) } });
  await shop.ask("a", "create_ticket {}", "tickets");
  await builder.request("POST", "/v1/builder/agents/tickets/rollback", { body: { version: 1 } });

  const page = await visit(await shop.link("manager", "inbox"));
  await act(card(page, "Ticket"), "Reply", { Answer: "On its way." });
  await sees(card(page, "Ticket"), "Answer: On its way.");
});

test.each([5, 8])("a form of %i fields leaves room for the session's items", async (count) => {
  const fields = Object.fromEntries(Array.from({ length: count }, (_, n) => [`field${n}`, z.string()]));
  const roles = { customer: { sessions: "own" }, manager: { sessions: "all", start: true }, shop: { sessions: "all" } };
  const events = { file: { from: ["shop"], data: z.object(fields) } };
  const shop = await openShop({
    app: { agents: [defineSession({ name: "filing", roles, events, on: { file() {} } })] },
  });
  await shop.client("manager").session("filing", "a").start();
  const page = await visit(await shop.link("shop", "agents/filing/sessions/a"), { viewport: PHONE });
  await page.getByRole("button", { name: /^(File|Send)$/ }).waitFor();
  expect((await page.getByRole("log").boundingBox()).height).toBeGreaterThan(150);
});

test("an abandoned edit is marked as such and can be dropped, and an empty text may stay empty", async () => {
  const sent = [];
  const input = z.object({ to: z.string(), comment: z.string() });
  const mail = tool({ description: "Mail.", input, approval: { from: ["manager"] }, run: (given) => sent.push(given) });
  const desk = defineAgent({ name: "desk", model: scriptedModel(obey), instructions: "Help.", roles, tools: { mail } });
  const shop = await openShop({ app: { agents: [desk] } });
  await shop.ask("a", 'mail {"to":"ada","comment":""}', "desk");
  const page = await visit(await shop.link("manager", "agents/desk/sessions/a"));
  const dialog = page.getByRole("dialog");
  await button(page, "Edit").click();
  await dialog.getByLabel("To").fill("nobody");
  await button(dialog, "Back").click();
  await button(page, "Edit").click();
  await button(dialog, "Start again").click();
  expect(await dialog.getByLabel("To").inputValue()).toBe("ada");
  await dialog.getByLabel("To").fill("bob");
  await button(dialog, "Edit").click();
  await dialog.waitFor({ state: "detached" });
  await expect
    .poll(async () => (await shop.client("manager").session("desk", "a").view()).items.at(-1).view.input)
    .toEqual({ to: "bob", comment: "" });
  expect(sent).toEqual([]);
});

test("what is typed for one event is not sent as the next, and an event whose handler failed is not offered again", async () => {
  const event = { from: ["clerk"], data: z.object({ amount: z.number() }) };
  const till = defineSession({
    name: "till",
    roles: { clerk: { sessions: "all", start: true } },
    events: { quote: event, refund: event },
    machine: (chart) =>
      chart({
        initial: "quoting",
        states: { quoting: { on: { quote: "refunding" } }, refunding: { on: { refund: "quoting" } } },
      }),
    on: {
      refund() {
        throw new Error("The till is stuck.");
      },
    },
  });
  const shop = await openShop({ app: { agents: [till] } });
  const colleague = shop.client("clerk", "cole").session("till", "a");
  await colleague.start();
  const page = await visit(await shop.link("clerk", "agents/till/sessions/a", "cleo"));
  await page.getByLabel("Amount").fill("900");
  await colleague.send({ type: "quote", data: { amount: 1 } });
  await page.getByRole("heading", { name: "Refund" }).waitFor();
  expect(await page.getByLabel("Amount").inputValue()).toBe("");
  await page.getByLabel("Amount").fill("10");
  await button(page, "Send").click();
  await sees(page.getByRole("alert"), /stored/);
  expect(await page.getByLabel("Amount").inputValue()).toBe("");
});
