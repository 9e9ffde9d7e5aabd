/** Plays one purchase, with a restart while it waits for the manager. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { defineApp, openaiModel, type SessionView, startRuntime } from "troupe-runtime";
import { Ledger } from "./ledger.ts";
import { standInModel } from "./stand-in.ts";
import { procurement } from "./workflow.ts";

const { OPENAI_API_KEY, OPENAI_MODEL = "gpt-5-mini" } = process.env;
console.log(
  OPENAI_API_KEY ? "A real model reads the quote." : "No OPENAI_API_KEY: a rule-based stand-in reads the quote.",
);

const app = defineApp({
  agents: [procurement(OPENAI_API_KEY ? openaiModel(OPENAI_MODEL) : standInModel, new Ledger())],
});
const data = mkdtempSync(join(tmpdir(), "troupe-procurement-"));
let runtime = await startRuntime(app, { data });

const purchase = { agent: "procurement", session: "microscope" };
const person = (sub: string, role: string) => ({ tenant: "default", sub, roles: [role] });

async function viewWhen(sub: string, role: string, check: (view: SessionView) => boolean): Promise<SessionView> {
  for (const deadline = Date.now() + 120_000; Date.now() < deadline; await delay(50)) {
    const view = await runtime.view(person(sub, role), purchase);
    if (check(view)) return view;
    if (view.state === "failed") throw new Error(`The workflow failed: ${JSON.stringify(view.view)}`);
  }
  throw new Error("The workflow did not get there in time.");
}

async function approve(sub: string, role: string): Promise<void> {
  const waiting = ({ items }: SessionView) => items.find(({ can }) => can.includes("approve"));
  const approval = waiting(await viewWhen(sub, role, (view) => waiting(view) !== undefined));
  console.log(
    `   ${sub} (${role}) approves ${JSON.stringify((approval?.view as { input: object } | undefined)?.input)}`,
  );
  await runtime.send(person(sub, role), purchase, { type: "approve", item: approval?.id });
}

try {
  console.log("\n1. Ada hands in a quote. The budget is checked, and an agent reads the quote.");
  const quote = "From Example Optics: one microscope with stand. Total: $1,249.00";
  await runtime.start(person("ada", "employee"), purchase, { department: "research", quote });
  await viewWhen("ada", "employee", ({ state }) => state === "affordable");

  console.log("2. Troupe restarts. The manager signs, and finance pays.");
  await runtime.close();
  runtime = await startRuntime(app, { data });
  await approve("grace", "manager");
  await approve("linus", "finance");

  const { items, view } = await viewWhen("ada", "employee", ({ state }) => state === "succeeded");
  console.log(`3. The result is ${JSON.stringify(view)}, and each step is on record:`);
  for (const item of items)
    if (item.kind === "step") console.log(`   ${(item.view as { name: string }).name}: ${item.state}`);
} finally {
  await runtime.close();
  rmSync(data, { recursive: true, force: true });
}
