import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { consoleCards } from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";
import { latch } from "../support/latch.ts";
import { act, button, card, PHONE, say, sees, visit } from "./people.ts";
import { obey, openShop } from "./shop.ts";

test("text streams in, and a refresh in the middle loses and repeats nothing", async () => {
  const writing = latch();
  const generate = async (_, { onToken }) => {
    onToken("First half, ");
    await writing.pass();
    onToken("second half.");
    return { text: "First half, second half." };
  };
  const shop = await openShop({ model: { name: "slow", generate } });
  const page = await visit(await shop.link("customer", "agents/refunds"));
  await button(page, "New session").click();
  await say(page, "Hello");
  await sees(page.locator(".draft"), "First half,");
  await page.reload();
  await sees(page.locator(".draft"), "First half,");
  writing.open();
  await expect.poll(() => page.locator(".bubble").allInnerTexts()).toEqual(["Hello", "First half, second half."]);
  await page.locator(".draft").waitFor({ state: "detached" });
});

test("an approval in the inbox stays in its place once it is invalidated, and names the fact", async () => {
  const shop = await openShop();
  await shop.ask("a", 'refund {"orderId":"a"}');
  const page = await visit(await shop.link("manager"), { viewport: PHONE });
  await button(page, "Approve").waitFor();
  await shop.ask("b", 'refund {"orderId":"b"}');
  await shop
    .client("shop")
    .session("refunds", "a")
    .ask({ type: "orderChanged", data: { note: "Returned." } });
  const approvals = card(page, "Approval: Refund");
  await sees(approvals.nth(0), "Invalidated by “Order changed” from webshop");
  expect(await approvals.nth(0).getByRole("button").count()).toBe(0);

  await act(approvals.nth(1), "Edit", { Amount: "10" });
  await sees(approvals.nth(2), /^10$/);
  await button(approvals.nth(2), "Approve").click();
  await sees(approvals.nth(2), "Approved by max");
  await expect.poll(() => shop.world.paid).toEqual(["b"]);
});

test("a question is answered with a form of its own type, by keyboard alone", async () => {
  const shop = await openShop();
  await shop.ask("a", 'ask_person {"question":"How many?","answer":"number"}');
  const page = await visit(await shop.link("customer"));
  await button(page, "Answer").waitFor();
  for (
    let presses = 0;
    presses < 12 && (await page.evaluate("document.activeElement.textContent")) !== "Answer";
    presses++
  ) {
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.type("3\n");
  await sees(page, "carla answered: 3");
  const { items } = await shop.client("customer").session("refunds", "a").view();
  expect(items.find(({ kind }) => kind === "question").view.value).toBe(3);
});

test("markup stays text wherever it comes from, and markdown fetches nothing, even with no policy to stop it", async () => {
  const asked: string[] = [];
  const listener = createServer((request, response) => response.end(void asked.push(request.url))).listen(
    0,
    "127.0.0.1",
  );
  await once(listener, "listening");
  onTestFinished(() => void listener.close());
  const far = `http://127.0.0.1:${listener.address().port}`;
  const markup = `<img src=${far}/tag onerror=document.title=1>`;
  const markdown = `**Bold** ![chart](${far}/image) [click](${far}/link) [run](javascript:document.title=1) ![by name][it] ${markup}\n\n[it]: ${far}/named`;
  const shop = await openShop({
    script: (request) => (request.messages.at(-1).text.includes("Draw") ? markdown : obey(request)),
  });
  const session = shop.client("customer", markup).session("refunds", markup);
  for (const text of [markup, `lookUp {"orderId":"${markup}"}`, "Draw", `refund {"orderId":"${markup}"}`]) {
    await session.ask({ type: "message", data: { text } });
  }

  const page = await visit(await shop.link("manager,auditor", "inbox", markup), { bypassCSP: true });
  const isInert = async () =>
    expect(await page.locator("img:not(.brand img), main script, main a:not([href^='#/'])").count()).toBe(0);
  await sees(card(page, "Approval: Refund").locator("dd"), markup);
  await isInert();
  await page.getByRole("link", { name: markup }).click();
  await sees(page.locator(".bubble strong"), "Bold");
  await sees(page.getByRole("heading", { level: 1 }), markup);
  await sees(page, "[Image not loaded: chart]");
  await sees(page, `(${far}/link)`);
  await page.getByText("Details").first().click();
  await sees(page.locator("details"), markup);
  await isInert();
  await page.getByRole("link", { name: "Timeline" }).click();
  await sees(page.locator(".journal"), markup);
  await button(card(page, "Approval: Refund"), "Why?").click();
  await sees(page.getByRole("dialog"), markup);
  await isInert();
  expect(asked).toEqual([]);
});

test("an attached file reaches the others in the chat as a download", async () => {
  const shop = await openShop();
  const customer = await visit(await shop.link("customer", "agents/refunds/sessions/a"));
  await button(customer, "Attach files").waitFor();
  await customer
    .locator("input[type=file]")
    .setInputFiles({ name: "receipt.html", mimeType: "text/html", buffer: Buffer.from("<b>paid</b>") });
  await say(customer, "Here it is.");
  await sees(customer, "With 1 file");
  const manager = await visit(await shop.link("manager", "agents/refunds/sessions/a"));
  const [download] = await Promise.all([manager.waitForEvent("download"), button(manager, "Download").click()]);
  expect([download.suggestedFilename(), readFileSync(await download.path(), "utf8")]).toEqual([
    "receipt.html",
    "<b>paid</b>",
  ]);
});

test("an app's own card replaces the body, and the standard one stands in when it throws", async () => {
  const shop = await openShop({ app: { extensions: [consoleCards(new URL("own-cards.js", import.meta.url))] } });
  await shop.ask("a", 'refund {"orderId":"a","amount":12}');
  await shop.ask("b", 'refund {"orderId":"breaks the card"}');
  const page = await visit(await shop.link("manager"));
  await sees(page, "breaks the card");
  await button(page, "Pay back 12").click();
  await expect.poll(() => shop.world.paid).toEqual(["a"]);
});

test("a token that is refused leads to the sign-in page, and signing out forgets a good one", async () => {
  const shop = await openShop();
  const page = await visit(`${shop.url}/#/inbox?token=not.a.token`);
  await sees(page.getByRole("alert"), /token/i);
  await page.getByLabel("Token").fill((await shop.link("manager")).split("token=")[1]);
  await button(page, "Sign in").click();
  await sees(page, "Nothing is waiting for you");
  await button(page, "Sign out").click();
  await page.getByLabel("Token").waitFor();
  expect(await page.evaluate("sessionStorage.length + localStorage.length")).toBe(0);
});
