/** How soon each page of the console is usable, from a cold load, over a large store. */
import { mkdtempSync, rmSync } from "node:fs";
import { loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import type { Page } from "playwright-core";
import { z } from "zod";
import { DefinitionEditor } from "../dist/app/builder/definition-editor.js";
import {
  builder,
  defineAgent,
  defineApp,
  lessonsOf,
  type Model,
  type Runtime,
  Schedules,
  tool,
} from "../dist/index.js";
import { launchChromium } from "../test/console/browser.ts";
import { median } from "./load/callers.ts";
import { many, words } from "./paths/inputs.ts";
import { MODES, startNode } from "./paths/node.ts";

const TARGET_MS = 1_000;
const LOADS = 5;
const SEEDERS = 128;

const text = { type: "string" } as const;
const count = z.coerce.number().int().min(200);
const { sessions, items, mode } = z
  .object({ sessions: count.default(100_000), items: count.default(10_000), mode: z.enum(MODES).default("embedded") })
  .parse(parseArgs({ options: { sessions: text, items: text, mode: text } }).values);

const model: Model = {
  name: "instant",
  async generate({ messages }) {
    const { role, text } = messages.at(-1) ?? { role: "user", text: "" };
    if (role !== "user" || !text.includes("refund"))
      return { text: "It is **on its way**, and should arrive on `Monday`." };
    return { text: "", toolCalls: [{ id: `call_${messages.length}`, name: "refund", arguments: "{}" }] };
  },
};

const shop = defineAgent({
  name: "shop",
  model,
  instructions: "Help with orders.",
  compaction: false,
  lessons: { visibleTo: ["manager"] },
  roles: { customer: { sessions: "own", chat: true }, manager: { sessions: "all", chat: true } },
  tools: {
    refund: tool({
      description: "Refund the order.",
      input: z.object({}),
      approval: { from: ["manager"] },
      run: () => "refunded",
    }),
  },
});

/** Every session has a run. One in ten waits for an approval, and one in a hundred has left a dead letter. */
async function seed(runtime: Runtime): Promise<void> {
  const caller = { sub: "carla", roles: ["customer"], tenant: "default" };
  const say = (session: string, text: string): ReturnType<Runtime["ask"]> =>
    runtime.ask(caller, { agent: "shop", session }, { type: "message", data: { text } }, { limit: 1 });
  let next = 0;
  async function seeder(): Promise<void> {
    for (let number = next++; number < sessions; number = next++) {
      await say(`order-${number}`, number % 10 === 0 ? "I want a refund." : "Where is my order?");
      const reason = { code: "unknown_event", message: "There is no such event." } as const;
      if (number % 100 === 0)
        await runtime.deadLetter({ caller, event: { type: "shipped" }, key: `letter-${number}`, reason });
    }
  }
  await Promise.all(Array.from({ length: SEEDERS }, seeder));
  // A message, its answer and the record of their run are three items.
  for (let made = 0; made < items; made += 3) await say("long", "Where is my order?");

  const manager = { ...caller, sub: "manager", roles: ["manager"] };
  for (let made = 0; made < items / 10; made++) await lessonsOf(runtime, manager, "shop").add(words(15));
  const desk = new DefinitionEditor(runtime, { ...caller, roles: ["builder"] });
  for (const name of many(Math.min(100, items / 100), (at) => `made${at}`)) {
    await new Schedules(runtime, manager).create({ agent: "shop", name, cron: "0 9 1 1 *", instruction: words(20) });
    await desk.publish(name, { document: { name, model: "instant", instructions: words(200) } });
  }
}

interface Stop {
  readonly name: string;
  readonly role: string;
  readonly place: string;
  /** What is done once the page is up. The time then runs from here. */
  readonly act?: (page: Page) => Promise<unknown>;
  /** What must be visible for the page to count as usable. */
  readonly ready: string;
}

const LONG = "agents/shop/sessions/long";
const STOPS: readonly Stop[] = [
  { name: "Inbox", role: "manager", place: "inbox", ready: "button:text-is('Approve') >> nth=9" },
  { name: "Agents", role: "operator", place: "agents", ready: "text=Version 1" },
  { name: "Sessions", role: "operator", place: "agents/shop", ready: "tbody tr >> nth=24" },
  {
    name: "Search by id",
    role: "operator",
    place: "agents/shop",
    act: (page) => page.getByRole("searchbox").fill("order-123"),
    ready: "a:text-is('order-123')",
  },
  {
    name: "Filter that matches nothing",
    role: "operator",
    place: "agents/shop",
    act: (page) => page.getByLabel("State").selectOption("failed"),
    ready: "text=No sessions match",
  },
  { name: "Search", role: "operator", place: "agents/shop/search", ready: "tbody tr >> nth=9" },
  { name: "Activity", role: "operator", place: "agents/shop/activity", ready: "text=Median time" },
  { name: "Runs", role: "operator", place: "agents/shop/runs", ready: "tbody tr >> nth=9" },
  { name: "Capabilities", role: "operator", place: "agents/shop/capabilities", ready: "text=Refund the order." },
  { name: "Lessons", role: "manager", place: "agents/shop/lessons", ready: "button:text-is('Edit') >> nth=9" },
  { name: "Schedules", role: "manager", place: "agents/shop/schedules", ready: "button:text-is('Run now') >> nth=1" },
  { name: "Builder", role: "builder", place: "builder", ready: "text=made0" },
  { name: "A definition", role: "builder", place: "builder/made0", ready: "textarea" },
  { name: "Its versions", role: "builder", place: "builder/made0/versions", ready: "text=History" },
  { name: "Attention", role: "operator", place: "attention", ready: "button:text-is('Replay') >> nth=1" },
  { name: "Nodes", role: "operator", place: "system", ready: "text=Sessions awake" },
  { name: "Budgets", role: "operator", place: "system/budgets", ready: "text=No budgets in use" },
  { name: "Erasure", role: "operator", place: "system/erasure", ready: "text=Find what is held" },
  { name: "Record", role: "operator", place: "system/record", ready: "text=Nothing on record yet" },
  { name: "Long session", role: "manager", place: LONG, ready: ".bubble strong >> nth=49" },
  {
    name: "Earlier items",
    role: "manager",
    place: LONG,
    act: (page) => page.getByText("Show earlier items").click(),
    ready: ".bubble strong >> nth=65",
  },
  { name: "Timeline", role: "auditor", place: `${LONG}/timeline`, ready: ".bubble >> nth=9" },
  {
    name: "Move in time",
    role: "auditor",
    place: `${LONG}/timeline`,
    act: (page) => page.getByRole("slider").fill("100"),
    ready: "text='The session at position 100'",
  },
  { name: "Statecharts", role: "operator", place: `${LONG}/statecharts`, ready: ".node[data-active]" },
  { name: "Delegation", role: "operator", place: `${LONG}/delegation`, ready: "text=No delegated work" },
  {
    name: "Fact chain",
    role: "operator",
    place: LONG,
    act: (page) => page.getByText("Why?").last().click(),
    ready: ".node[data-active]",
  },
];

const data = mkdtempSync(join(tmpdir(), "troupe-console-"));
const browser = await launchChromium();
const app = defineApp({ agents: [shop], extensions: [builder({ models: { instant: model } })] });
const { runtime, url, token, stop } = await startNode(mode, app, data);
try {
  console.log(`Storing ${sessions} sessions, and one of ${items} items.`);
  await seed(runtime);
  console.log(`Load average ${loadavg()[0]?.toFixed(1)}.\n\n| Page | Median ms | Slowest ms |\n|---|--:|--:|`);
  for (const { name, role, place, act, ready } of STOPS) {
    const link = `${url}/#/${place}?token=${await token(role)}`;
    const samplesMs: number[] = [];
    for (let load = 0; load < LOADS; load++) {
      const page = await browser.newPage();
      let startedMs = performance.now();
      await page.goto(link, { waitUntil: "commit" });
      if (act) {
        await page.locator("tbody tr, .bubble strong, .line").first().waitFor();
        startedMs = performance.now();
        await act(page);
      }
      // Playwright's own waiting backs off to half a second, which would be most of what is measured.
      const shown = page.locator(ready).first();
      for (
        const giveUpMs = startedMs + 60_000;
        !(await shown.isVisible().catch(() => false));
        await page.waitForTimeout(15)
      ) {
        if (performance.now() > giveUpMs) throw new Error(`"${name}" never showed ${ready}.`);
      }
      samplesMs.push(performance.now() - startedMs);
      await page.close();
    }
    console.log(`| ${name} | ${Math.round(median(samplesMs))} | ${Math.round(Math.max(...samplesMs))} |`);
    if (median(samplesMs) > TARGET_MS) process.exitCode = 1;
  }
} finally {
  await browser.close();
  await stop();
  rmSync(data, { recursive: true });
}
