import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { act, button, card, network, say, sees, visit } from "./people.ts";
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

const helper = (more = {}) => ({ name: "helper", model: "scripted", instructions: "Be kind.", ...more });

async function withHelper() {
  const shop = await openShop();
  const colleague = (method: string, route: string, body?: object) =>
    shop.client("builder", "cole").request(method, `/v1/builder/agents/helper${route}`, { body });
  await colleague("POST", "/versions", { document: helper() });
  return { shop, colleague, page: await visit(await shop.link("builder", "builder/helper")) };
}

test("unfinished work is saved, and outlives the tab and a colleague's save and publish, and then merges", async () => {
  const { shop, colleague, page } = await withHelper();
  await page.getByLabel("Summary").fill("Mine.");
  await add(page, "Triggers", "morning");
  await button(page, "Save draft").click();
  await sees(page, "The form has your saved draft.");
  await colleague("PUT", "/draft", { document: helper({ maxTurns: 3 }) });
  await colleague("POST", "/versions", { document: helper({ maxTurns: 3 }) });

  const elsewhere = await visit(await shop.link("builder", "builder/helper"));
  await sees(elsewhere.getByRole("region", { name: "Changed meanwhile" }), "Max turns");
  await button(elsewhere, "Apply my edits to version 2").click();
  await button(elsewhere, "Remove morning").click();
  const reopened = await elsewhere.context().newPage();
  await elsewhere.close();
  await reopened.goto(await shop.link("builder", "builder/helper"));
  await act(reopened, "Publish");
  await sees(reopened, "Version 3 is live.");
  expect(await colleague("GET", "")).toMatchObject({
    document: { description: "Mine.", maxTurns: 3 },
    hasDraft: false,
  });
});

test("a publish that is answered late keeps later edits, and one whose answer was lost is no conflict", async () => {
  const { page } = await withHelper();
  const [instructions, dialog] = [page.getByLabel("Instructions"), page.getByRole("dialog")];
  async function publish(text: string) {
    await instructions.fill(text);
    await button(page, "Publish").click();
    await button(dialog, "Publish").click();
    await sees(dialog, "Not sent yet");
    await button(dialog, "Back").click();
  }
  const changes = await network(page, "losesAnswers");
  await publish("Two.");
  await page.reload();
  changes.mode = "up";
  await page.getByRole("region", { name: "Not done" }).waitFor({ state: "detached" });
  await sees(page, /^Version 2 is live.\s*$/);

  changes.mode = "down";
  await publish("Three.");
  await instructions.fill("Three, and more.");
  changes.mode = "up";
  await sees(page, "Version 3 is live.");
  await page.getByRole("region", { name: "Not done" }).waitFor({ state: "detached" });
  expect(await instructions.inputValue()).toBe("Three, and more.");
});

test("a saved draft gives way to a newer one that the same person saved elsewhere", async () => {
  const { shop, page } = await withHelper();
  await page.getByLabel("Instructions").fill("At the office.");
  await button(page, "Save draft").click();
  await sees(page, "The form has your saved draft.");
  const body = { document: helper({ instructions: "At home." }), basedOn: 1, basedOnLive: 1 };
  await shop.client("builder").request("PUT", "/v1/builder/agents/helper/draft", { body });
  await page.reload();
  await expect.poll(() => page.getByLabel("Instructions").inputValue()).toBe("At home.");
});

test("a rollback says what it changes, and an edit that began before it cannot undo it unseen", async () => {
  const { shop, colleague, page } = await withHelper();
  await colleague("POST", "/versions", { document: helper({ instructions: "Be rude." }) });
  await sees(page, "Version 2 is live.");
  await page.getByLabel("Summary").fill("Mine.");

  const operator = await visit(await shop.link("operator", "builder/helper/versions"));
  await button(operator, "Roll back").click();
  await sees(operator.getByRole("dialog").getByRole("row", { name: /Instructions/ }), "Be kind.");
  await button(operator.getByRole("dialog"), "Roll back").click();
  await sees(operator, "Version 1 is live.");
  await button(page, "Publish").click();
  await button(page.getByRole("dialog"), "Publish").click();
  await sees(page.getByRole("dialog"), "version 1 is now live");
  await page.keyboard.press("Escape");
  await button(page, "Apply my edits to version 1").click();
  await act(page, "Publish");
  await sees(page, "Version 3 is live.");
  expect((await colleague("GET", "")).document).toEqual(helper({ description: "Mine." }));
});

test("mistakes are all named at once at their fields, and a name is checked as it is typed and can be changed", async () => {
  const { page } = await withHelper();
  await page.getByRole("checkbox", { name: /^lookUp/ }).check();
  const rule = await add(page, "Approval rules", "lookUp");
  await (await add(page, "Triggers", "morning")).getByLabel("Instruction").fill("Look.");
  await page.getByLabel("New name in Kinds of item").fill("my ticket");
  await sees(page, "Use a letter and then letters");
  await page.getByLabel("New name in Kinds of item").fill("");
  const ticket = await add(page, "Kinds of item", "ticket");
  await ticket.getByRole("textbox", { name: "States" }).fill("open");
  await add(ticket, "Views", "customer");
  await group(ticket, "Views").getByRole("textbox").fill("{{state}");
  await sees(group(rule, "Who may decide"), "Give at least one.");
  await sees(group(page, "morning"), "Give either “Times” or “Every”.");
  await sees(group(ticket, "Views"), "half a placeholder");

  await button(page, "Rename morning").click();
  await page.getByLabel("New name of morning").fill("evening");
  await page.keyboard.press("Enter");
  expect(await group(page, "evening").getByLabel("Instruction").inputValue()).toBe("Look.");
});

test("a file replaces edits only when that is confirmed, and one in Latin-1 is refused", async () => {
  const { page } = await withHelper();
  const load = (encoding: BufferEncoding) =>
    page.locator("input[type=file]").setInputFiles({
      name: "helper.yaml",
      mimeType: "text/yaml",
      buffer: Buffer.from("name: helper\nmodel: scripted\ninstructions: Café.\n", encoding),
    });
  await page.getByLabel("Instructions").fill("Mine.");
  await load("latin1");
  await sees(page, "helper.yaml is not UTF-8");
  await Promise.all([page.waitForEvent("dialog").then((asking) => asking.dismiss()), load("utf8")]);
  expect(await page.getByLabel("Instructions").inputValue()).toBe("Mine.");
  await Promise.all([page.waitForEvent("dialog").then((asking) => asking.accept()), load("utf8")]);
  await expect.poll(() => page.getByLabel("Instructions").inputValue()).toBe("Café.");
});

test("unfinished work on a new agent can be found again, and saved as a file and loaded back", async () => {
  const page = await visit(await (await openShop()).link("builder", "builder/fresh"));
  await page.getByLabel("Summary").fill("Only this.");
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Save as a file").click()]);
  await page.evaluate(() => location.assign("#/builder"));
  await sees(page, "This browser has edits of fresh");
  await page.evaluate(() => location.assign("#/builder/copy"));
  await sees(page, "Not published yet.");
  const file = {
    name: download.suggestedFilename(),
    mimeType: "text/json",
    buffer: readFileSync(await download.path()),
  };
  await page.locator("input[type=file]").setInputFiles(file);
  await expect.poll(() => page.getByLabel("Summary").inputValue()).toBe("Only this.");
});

test("a builder sees a schedule's next run and time zone, and a trial says who sees what", async () => {
  const { colleague, page } = await withHelper();
  const morning = { type: "schedule", cron: "0 9 * * *", timeZone: "Europe/Paris", instruction: "Look." };
  const note = { states: ["open"], views: { customer: "Thanks.", manager: "Call them." } };
  await colleague("POST", "/versions", { document: helper({ triggers: { morning }, items: { note } }) });
  await sees(page, "Version 2 is live.");
  await button(page, "Save and try").click();
  await say(page, "create_note {}");
  await sees(card(page, "Note"), /customer sees: Thanks.\s+manager sees: Call them./);
  await page.getByRole("link", { name: "Triggers" }).click();
  await sees(page.getByRole("row", { name: /morning.*Next:/ }), "Europe/Paris");
});
