/** What a person wrote is never lost or doubled, whatever the network does. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { act, button, card, network, say, sees, visit } from "./people.ts";
import { openShop } from "./shop.ts";

const banner = (page) => page.getByRole("region", { name: "Not done" });
const composer = (page) => page.getByLabel("Message", { exact: true });
const goTo = (page, hash: string) => page.evaluate((place) => location.assign(place), hash);

async function said(shop, session: string): Promise<string[]> {
  const { items } = await shop.client("customer").session("refunds", session).view();
  return items.filter(({ view }) => view?.role === "user").map(({ view }) => view.text);
}

test("a message written offline shows as not sent on every page, and is stored once after a reload", async () => {
  const shop = await openShop();
  await shop.ask("a", "First");
  const page = await visit(await shop.link("customer", "agents/refunds/sessions/a"));
  const changes = await network(page, "down");
  await say(page, "Where is my parcel?");
  await sees(banner(page), "Not sent: Message");
  await say(page, "Where is my parcel?");
  await composer(page).fill("And another\nthing");
  await goTo(page, "#/inbox");
  await page.reload();
  await sees(banner(page), "Where is my parcel?");

  changes.mode = "up";
  await banner(page).waitFor({ state: "detached" });
  await goTo(page, "#/agents/refunds/sessions/a");
  await expect.poll(() => composer(page).inputValue()).toBe("And another\nthing");
  expect(await said(shop, "a")).toEqual(["First", "Where is my parcel?"]);
});

test("a draft waits for its writer through a new sign-in, and nobody else sees it", async () => {
  const shop = await openShop();
  const place = "agents/refunds/sessions/a";
  const page = await visit(await shop.link("manager", place, "max"));
  await composer(page).fill("For my eyes");
  await button(page, "Sign out").click();
  await sees(page, "prints one");
  for (const [sub, draft] of [
    ["mia", ""],
    ["max", "For my eyes"],
  ]) {
    await page.goto(await shop.link("manager", place, sub));
    await sees(page.locator(".account"), sub);
    expect(await composer(page).inputValue()).toBe(draft);
  }
});

test("signing in leads to the page that was asked for, with its filter", async () => {
  const shop = await openShop();
  const page = await visit(`${shop.url}/#/agents/refunds/runs?outcome=failed`);
  await page.getByLabel("Token").fill((await shop.link("operator")).split("token=")[1]);
  await button(page, "Sign in").click();
  await sees(page, "No runs match");
});

test("a top-up is added once, through a double click, a lost answer and a second try", async () => {
  const shop = await openShop();
  await shop.ask("a", "Tell me everything.", "thrifty");
  const page = await visit(await shop.link("operator", "system/budgets"));
  const added = async () => (await shop.client("operator").request("GET", "/v1/budgets")).budgets[0].added.tokens;
  const dialog = page.getByRole("dialog");
  async function topUp(tokens: string) {
    await button(page.getByRole("table"), "Top up").first().click();
    await dialog.getByLabel("Tokens").fill(tokens);
    await button(dialog, "Top up").evaluate((element) => [element.click(), element.click()]);
  }
  await topUp("2");
  await dialog.waitFor({ state: "detached" });
  expect(await added()).toBe(2);

  const changes = await network(page, "losesAnswers");
  await topUp("3");
  await sees(dialog, "Not sent yet");
  await page.reload();
  await topUp("3");
  changes.mode = "up";
  await dialog.waitFor({ state: "detached" });
  expect(await added()).toBe(5);
});

test("with two tabs, a form closes once the other has delivered it, and sends what it shows", async () => {
  const shop = await openShop();
  await shop.ask("a", "Tell me everything.", "thrifty");
  const link = await shop.link("operator", "system/budgets");
  const added = async () => (await shop.client("operator").request("GET", "/v1/budgets")).budgets[0].added.tokens;
  async function type(tab, tokens: string) {
    await button(tab.getByRole("table"), "Top up").first().click();
    await tab.getByRole("dialog").getByLabel("Tokens").fill(tokens);
    return tab.getByRole("dialog");
  }
  const one = await visit(link);
  const changes = await network(one, "down");
  const dialog = await type(one, "3");
  await button(dialog, "Top up").click();
  await sees(dialog, "Not sent yet");
  const two = await one.context().newPage();
  await two.goto(link);
  await dialog.waitFor({ state: "detached" });
  expect(await added()).toBe(3);

  changes.mode = "up";
  await type(one, "5");
  await type(two, "5000");
  await expect.poll(() => dialog.getByLabel("Tokens").inputValue()).toBe("5000");
});

test("a form keeps what was typed through a reload", async () => {
  const shop = await openShop();
  await shop.ask("a", 'refund {"orderId":"a"}');
  const page = await visit(await shop.link("manager", "inbox"));
  await button(page, "Reject").click();
  await page.getByLabel("Reason").fill("It was delivered.");
  await page.reload();
  await act(card(page, "Approval: Refund"), "Reject");
  await sees(page, "Rejected by max: It was delivered.");
  expect(await page.evaluate("document.activeElement.tagName")).toBe("ARTICLE");
});

test("whatever is clicked under a failing network, the screen ends as the server is, with each message once", {
  timeout: 240_000,
}, async () => {
  const shop = await openShop();
  const page = await visit(await shop.link("manager"));
  const changes = await network(page, "up");
  const move = fc.constantFrom("say", "say", "ask", "approve", "reload", "leave", "up", "down", "losesAnswers");
  const stories = fc.sample(fc.array(move, { minLength: 10, maxLength: 14 }), { seed: 19, numRuns: 4 });
  for (const [number, story] of stories.entries()) {
    const session = `story-${number}`;
    const place = `#/agents/refunds/sessions/${session}`;
    const written = ["Hello"];
    await shop.ask(session, "Hello");
    await goTo(page, place);
    for (const step of story) {
      await sees(page.getByRole("log"), "Hello");
      const order = `${number}-${written.length}`;
      if (step === "say" || step === "ask") {
        written.push(step === "say" ? `Note ${order}` : `refund {"orderId":"${order}"}`);
        await say(page, written.at(-1));
      } else if (step === "approve") {
        await button(page, "Approve").evaluateAll((buttons) => buttons[0]?.click());
      } else if (step === "reload") {
        await page.reload();
      } else if (step === "leave") {
        await goTo(page, "#/inbox");
        await sees(page, "that wait for you");
        await goTo(page, place);
      } else changes.mode = step;
    }
    changes.mode = "up";
    const unsent = () => page.evaluate(() => Object.keys(localStorage).filter((key) => key.includes("unsent")));
    await expect.poll(unsent, { message: story.join(" ") }).toEqual([]);
    expect((await said(shop, session)).toSorted(), story.join(" ")).toEqual(written.toSorted());
    const disagreement = async () => {
      const { items } = await shop.client("manager").session("refunds", session).view();
      const pending = items.filter(({ can }) => can.includes("approve")).length;
      const messages = items.filter(({ kind }) => kind === "message").length;
      const shown = page.getByRole("log").locator(".message");
      return [(await button(page, "Approve").count()) - pending, (await shown.count()) - messages];
    };
    await expect.poll(disagreement, { message: story.join(" ") }).toEqual([0, 0]);
  }
  expect(shop.world.paid).toEqual([...new Set(shop.world.paid)]);
});
