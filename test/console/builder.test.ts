import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { act, button, card, say, sees, visit } from "./people.ts";
import { openShop } from "./shop.ts";

const group = (within, name: string) => within.getByRole("group", { name, exact: true });

async function add(within, list: string, name: string) {
  const input = within.getByLabel(`New name in ${list}`);
  if ((await input.evaluate(({ tagName }) => tagName)) === "SELECT") await input.selectOption(name);
  else await input.pressSequentially(`${name}\n`);
  return group(group(within, list), name);
}

test("someone builds an agent from the form, tries it, publishes it, sees it used, and rolls it back", async () => {
  const shop = await openShop();
  const page = await visit(await shop.link("builder", "builder"));
  await act(page, "New agent", { Name: "helper" });
  await page.getByLabel("Instructions").fill("I am the first.");
  await page.getByRole("checkbox", { name: /^refund/ }).check();
  await page.getByRole("checkbox", { name: /^lookUp/ }).check();
  await group(await add(page, "Approval rules", "lookUp"), "Who may decide")
    .getByLabel("manager")
    .check();
  const trigger = await add(page, "Triggers", "morning");
  await trigger.getByLabel("Every").fill("1s");
  await trigger.getByLabel("Instruction").fill("Look around.");
  const ticket = await add(page, "Kinds of item", "ticket");
  await ticket.getByRole("textbox", { name: "States" }).fill("open\nclosed");
  await add(ticket, "Fields", "title");
  const close = await add(ticket, "Buttons", "close");
  await close.getByLabel("customer").check();
  await close.getByRole("checkbox", { name: "open" }).check();
  await close.getByLabel("It leads to").selectOption({ label: "Closed" });
  await add(ticket, "Views", "customer");
  await group(ticket, "Views").getByRole("textbox").fill("About {{title}}");
  await page.reload();

  const trial = page.getByRole("region", { name: "Trial" });
  await button(trial, "Save and try").click();
  await sees(trial.getByRole("alert"), /morning/);
  await trigger.getByLabel("Every").fill("12h");
  await button(trial, "Save and try").click();
  await say(trial, 'refund {"orderId":"a"}');
  await button(trial, "Approve").click();
  await sees(trial, "I have taken care of it.");
  expect(shop.world.paid).toEqual([]);
  await act(page, "Publish", { Note: "To begin with." });
  await sees(page, "Version 1 is live.");

  const customer = await visit(await shop.link("customer", "agents"));
  await customer.getByRole("link", { name: /^Helper/ }).click();
  await button(customer, "New session").click();
  await say(customer, 'create_ticket {"title":"a late parcel"}');
  await sees(card(customer, "Ticket"), "About a late parcel");
  await button(customer, "Close").click();
  await sees(card(customer, "Ticket"), "Closed");
  const { items } = await shop.ask("gated", 'lookUp {"orderId":"a"}', "helper");
  expect(items.at(-1)).toMatchObject({ kind: "toolCall", state: "awaitingApproval" });

  const whoIn = async (session: string) => (await shop.ask(session, "Who are you?", "helper")).items.at(-1).view.text;
  await page.getByRole("link", { name: "Definition" }).click();
  await page.getByLabel("Instructions").fill("I am the second.");
  await act(page, "Publish");
  await sees(page, "Version 2 is live.");
  expect(await whoIn("second")).toBe("I am the second.");
  await act(page, "Roll back");
  await sees(page, "Version 1 is live.");
  await sees(page.getByRole("row", { name: /bea Rolled back/ }), "1");
  expect(await whoIn("third")).toBe("I am the first.");
});

test("an exported version loads into another agent, and a colleague's newer version is not overwritten", async () => {
  const shop = await openShop();
  const publish = (name: string, instructions: string) =>
    shop.client("builder", "colleague").request("POST", `/v1/builder/agents/${name}/versions`, {
      body: { document: { name, model: "scripted", instructions } },
    });
  await publish("first", "From the file.");
  const page = await visit(await shop.link("builder", "builder/first/versions"));
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Export").click()]);
  await page.evaluate(() => location.assign("#/builder/copy"));
  await sees(page, "Not published yet.");
  await page
    .locator("input[type=file]")
    .setInputFiles({ name: "first.yaml", mimeType: "text/yaml", buffer: readFileSync(await download.path()) });
  await expect.poll(() => page.getByLabel("Instructions").inputValue()).toBe("From the file.");
  await publish("copy", "The colleague's.");
  await button(page, "Publish").click();
  await button(page.getByRole("dialog"), "Publish").click();
  await page.getByRole("dialog").getByRole("alert").waitFor();
  expect(await shop.client("builder").request("GET", "/v1/builder/agents/copy")).toMatchObject({
    latest: 1,
    by: "colleague",
  });
});
