/** With TROUPE_SCREENSHOTS set to a folder, this also saves a picture of each page there. */
import { join } from "node:path";
import { expect, test } from "vitest";
import { axeSource } from "./browser.ts";
import { button, card, PHONE, sees, visit, WIDE } from "./people.ts";
import { makeTrouble, openShop } from "./shop.ts";

const LOOKS = { wide: [WIDE, "light"], phone: [PHONE, "dark"] } as const;

async function check(page, name: string, text: string | RegExp): Promise<void> {
  await sees(page, text);
  await page.locator(".loading").first().waitFor({ state: "detached" });
  if (!(await page.evaluate("window.axe !== undefined"))) await page.evaluate(axeSource());
  for (const [look, [viewport, colorScheme]] of Object.entries(LOOKS)) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    if (process.env.TROUPE_SCREENSHOTS)
      await page.screenshot({ path: join(process.env.TROUPE_SCREENSHOTS, `${name}-${look}.png`) });
    const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect
      .soft(
        serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
        `${name}, ${look}`,
      )
      .toEqual([]);
    const overflow = await page.evaluate(
      "[document.documentElement, document.querySelector('main')].some((it) => it.scrollWidth > it.clientWidth)",
    );
    expect.soft(overflow, `${name}, ${look}, scrolls sideways`).toBe(false);
  }
  await page.setViewportSize(WIDE);
}

async function tour(page, prefix: string, stops: Record<string, string | RegExp>): Promise<void> {
  for (const [place, text] of Object.entries(stops)) {
    await page.evaluate((hash) => location.assign(hash), `#/${place}`);
    await check(page, `${prefix}-${place.replaceAll("/", "-")}`, text);
  }
}

test("every empty page fits a phone, and axe finds nothing serious in light or dark", {
  timeout: 180_000,
}, async () => {
  const shop = await openShop();
  await check(await visit(shop.url), "sign-in", "prints one");
  await tour(await visit(await shop.link("manager,operator,builder", "", "max")), "empty", {
    builder: "No agents have been built",
    "builder/new": "Chat with the draft",
    inbox: "Nothing is waiting for you",
    attention: "Nothing needs attention",
    "system/budgets": "No budgets in use",
    "system/erasure": "Find what is held",
    "system/record": "Nothing on record yet",
    "agents/thrifty/triggers": "No triggers",
    "agents/refunds": "No sessions yet",
    "agents/refunds/activity": "No runs have ended yet",
    "agents/refunds/lessons": "No lessons yet",
    "agents/refunds/sessions/new": "Write the first message",
  });
});

test("every full page fits a phone, and axe finds nothing serious in light or dark", { timeout: 180_000 }, async () => {
  const shop = await openShop();
  await makeTrouble(shop);
  await shop.ask("order-1020", "say Your order has **two** items, and `1020` was delivered on Monday.");
  await shop.ask("order-1020", 'researcher {"task":"Has this customer had refunds before?"}');
  await shop.ask("order-1020", 'lookUp {"orderId":"1020"}');
  await shop.ask("order-1020", 'refund {"orderId":"1020","amount":48.5}');
  await shop.ask(
    "order-1021",
    'ask_person {"question":"Which size should the replacement be?","answer":"choice","choices":["Small","Large"]}',
  );
  await shop
    .client("manager")
    .request("POST", "/v1/agents/refunds/lessons", { body: { text: "Offer a replacement before a refund." } });

  await shop.client("manager").request("POST", "/v1/schedules", {
    body: { agent: "refunds", name: "morning", instruction: "List the open refunds.", cron: "0 9 * * 1-5" },
  });
  await shop.client("operator").request("POST", "/v1/agents/refunds/sessions/order-1018/forks");

  await tour(await visit(await shop.link("manager")), "manager", {
    inbox: "48.5",
    "agents/refunds/lessons": "Offer a replacement",
    "agents/refunds/sessions/order-1020": "Approval: Refund",
  });
  await tour(await visit(await shop.link("operator")), "operator", {
    agents: /Version 1/,
    attention: "Discard",
    system: "Sessions awake",
    "system/budgets": "Top up",
    "system/record": "Fork",
    "agents/refunds/triggers": "Run now",
    "agents/refunds": "order-1020",
    "agents/refunds/activity": "Median time",
    "agents/refunds/search": "order-1020",
    "agents/refunds/runs": "order-1017",
    "agents/refunds/capabilities": "Refund an order.",
    "agents/refunds/statecharts": "runs model",
    "agents/refunds/sessions/order-1017": "Resolve",
    "agents/refunds/sessions/order-1020/delegation": "This session",
  });
  const document = {
    name: "helper",
    description: "Answers questions about orders.",
    model: "scripted",
    instructions: "Be kind.",
    tools: ["lookUp", "ship"],
  };
  const ticket = {
    states: ["open", "closed"],
    fields: { title: { type: "text" } },
    events: { close: { from: ["manager"], in: ["open"], to: "closed" } },
    views: { manager: "{{title}}" },
  };
  for (const more of [{}, { approvals: { ship: { from: ["manager"] } }, items: { ticket } }]) {
    await shop
      .client("builder")
      .request("POST", "/v1/builder/agents/helper/versions", { body: { document: { ...document, ...more } } });
  }
  const builder = await visit(await shop.link("builder"));
  await tour(builder, "builder", {
    builder: "Version 2 is live",
    "builder/helper/versions": "Roll back",
    "builder/helper": "Who may decide",
  });
  await builder.getByText("Who may decide").evaluate((element) => element.scrollIntoView({ block: "center" }));
  await check(builder, "builder-approvals", "Who may decide");
  await builder
    .getByText("Buttons", { exact: true })
    .evaluate((element) => element.scrollIntoView({ block: "center" }));
  await check(builder, "builder-items", "Who may press it");
  const auditor = await visit(await shop.link("auditor"));
  await tour(auditor, "auditor", { "agents/refunds/sessions/order-1020/timeline": "The session at position" });
  await button(card(auditor, "Approval: Refund"), "Why?").click();
  await check(auditor, "auditor-why", /Run r\d/);
  await auditor.keyboard.press("Escape");
  await button(auditor, "Manage").click();
  await check(auditor, "auditor-manage", "Download the whole session");
  await auditor.keyboard.press("Escape");
  await auditor.getByRole("link", { name: "Statecharts" }).click();
  await auditor.getByLabel("Statechart of", { exact: true }).selectOption({ index: 1 });
  await check(auditor, "auditor-chart", "Unused");
});
