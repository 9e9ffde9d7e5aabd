/** Plays one refund through a `kill -9` at the worst moment, and then asks why the money moved. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createClient, type ItemView } from "troupe-runtime/client";
import { startPayments } from "./payments.ts";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const APP = fileURLToPath(new URL("app.ts", import.meta.url));
const PATIENCE_MS = 120_000;

const PAYMENTS_KEY = `sk_${randomBytes(16).toString("hex")}`;
const payments = await startPayments(PAYMENTS_KEY);
const TROUPE_DATA = mkdtempSync(join(tmpdir(), "troupe-refund-"));
// Only the model's settings are passed on, so that the commands cannot reach another Troupe of yours.
const inherited = Object.entries(process.env).filter(([name]) => name.startsWith("OPENAI_"));
const env = {
  ...Object.fromEntries(inherited),
  TROUPE_DATA,
  TROUPE_PORT: "0",
  PAYMENTS_URL: payments.url,
  PAYMENTS_KEY,
};

const troupe = (...args: string[]): string =>
  execFileSync(process.execPath, [CLI, ...args], { env })
    .toString()
    .trimEnd();
const [customer, manager, bank] = ["customer ada", "manager grace", "payments bank"].map((who) => {
  const [role = "", sub = ""] = who.split(" ");
  return troupe("token", "--role", role, "--sub", sub);
}) as [string, string, string];

let node: ChildProcess | undefined;
let url = "";
const session = (token: string) => createClient({ url, token }).session("refunds", "order-7");

async function startNode(): Promise<void> {
  node = spawn(process.execPath, [CLI, "dev", APP], { env, stdio: ["ignore", "pipe", "inherit"] });
  url = "";
  for await (const chunk of node.stdout?.iterator({ destroyOnReturn: false }) ?? []) {
    url = /http:\/\/127\.0\.0\.1:\d+/.exec(String(chunk))?.[0] ?? "";
    if (url) return;
  }
  throw new Error("`troupe dev` did not start.");
}

async function killNode(): Promise<void> {
  if (node?.kill("SIGKILL")) await once(node, "exit");
}

async function waitFor(kind: string, state: string): Promise<ItemView> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await delay(100)) {
    const found = (await session(manager).view()).items.find((item) => item.kind === kind && item.state === state);
    if (found) return found;
  }
  throw new Error(`No ${kind} became ${state}.`);
}

try {
  console.log(
    process.env.OPENAI_API_KEY
      ? "The agent uses a real model."
      : "No OPENAI_API_KEY: a rule-based stand-in plays the model.",
  );
  await startNode();
  console.log("\n1. Ada asks for a refund. The policy wants a manager's approval.");
  await session(customer).send({ type: "message", data: { text: "Please refund order 7, it is broken." } });
  const approval = await waitFor("approval", "pending");

  console.log("2. Grace approves. The payment service pays, and Troupe is killed before it hears the answer.");
  const killed = new Promise((resolve) => {
    payments.afterPaying = () => killNode().then(resolve);
  });
  const approving = createClient({ url, token: manager, retryForMs: 0 }).session("refunds", "order-7");
  // The kill can overtake the answer to this request too.
  approving.send({ type: "approve", item: approval.id }).catch(() => {});
  await killed;

  console.log("3. Troupe restarts. The outcome is unknown, so it asks the payment service and does not pay again.");
  await startNode();
  const feedback = await waitFor("feedback", "unconfirmed");
  console.log(`   Refunds paid: ${payments.refunds.length}. The call is completed, and its outcome ${feedback.state}.`);

  console.log("4. The settlement webhook arrives.");
  for (const refund of payments.refunds) await payments.settle(refund, { url, token: bank });
  console.log(`   The outcome is ${(await waitFor("feedback", "confirmed")).state}.`);

  const command = ["explain", `refunds/order-7/${feedback.id}`, "--direction", "causes"];
  console.log(`\n$ troupe ${command.join(" ")}\n${troupe(...command)}`);
} finally {
  await killNode();
  payments.close();
  rmSync(TROUPE_DATA, { recursive: true, force: true });
}
