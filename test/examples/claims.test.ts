import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { claimsAgent } from "../../examples/claims/agent.ts";
import { launchChromium } from "../console/browser.ts";
import { PNG } from "../server/chat-agent.ts";
import { freePort } from "../support/servers.ts";
import { stage } from "../support/stage.ts";

function newLedger() {
  const data = mkdtempSync(join(tmpdir(), "troupe-claims-"));
  onTestFinished(() => rmSync(data, { recursive: true, force: true }));
  const file = join(data, "ledger.txt");
  return { data, file, paid: () => (existsSync(file) ? readFileSync(file, "utf8") : "") };
}

test("a claim with a photo waits through a reload and kill -9, and an adjuster's approval pays it once", {
  timeout: 180_000,
}, async () => {
  execFileSync("npx", ["vite", "build", "examples/claims/web"]);
  const browser = await launchChromium();
  const { data, paid } = newLedger();
  onTestFinished(() => browser.close());
  const env = { PATH: process.env.PATH, PORT: String(await freePort()), TROUPE_DATA: data };
  const url = `http://127.0.0.1:${env.PORT}/`;
  async function start() {
    const args = ["node_modules/jiti/lib/jiti-cli.mjs", "examples/claims/server.ts"];
    const child = spawn(process.execPath, args, { env, stdio: ["ignore", "pipe", "inherit"] });
    const exited = once(child, "exit");
    const kill = async () => void (await (child.kill("SIGKILL") && exited));
    onTestFinished(kill);
    await once(child.stdout, "data");
    return kill;
  }
  async function signIn(name) {
    const page = await (await browser.newContext()).newPage();
    await page.goto(url);
    await page.getByRole("button", { name }).click();
    return page;
  }
  const showsPhoto = (page) =>
    expect.poll(() => page.getByAltText("car.png").evaluate((image) => image.naturalWidth)).toBe(1);
  const kill = await start();

  const ann = await signIn("Ann");
  await ann.getByLabel("Message").fill("A tree fell on my car. The repair is 1,200 euros.");
  await ann.getByLabel("Photo").setInputFiles({ name: "car.png", mimeType: "image/png", buffer: PNG });
  await ann.getByRole("button", { name: "Send" }).click();
  await ann.getByText("Payout of 1200 euros: waits for approval").waitFor();
  await ann.reload();
  await ann.getByText("waits for approval").waitFor();
  await showsPhoto(ann);
  expect(await ann.getByRole("button", { name: "Approve" }).count()).toBe(0);

  await kill();
  await start();
  const bob = await signIn("Bob");
  await bob.getByRole("button", { name: "Open claim-of-ann" }).click();
  await showsPhoto(bob);
  expect([paid(), await bob.getByLabel("Message").count()]).toEqual(["", 0]);
  await bob.getByRole("button", { name: "Approve" }).click();
  for (const page of [bob, ann]) await page.getByText("Your claim is settled").waitFor();
  expect([paid(), await ann.locator("article").count(), await ann.getByRole("alert").count()]).toEqual([
    "1200 to ann\n",
    2,
    0,
  ]);

  await bob.goto(`${url}troupe`);
  await bob.getByRole("link", { name: /Inbox/ }).waitFor();
});

test("a small claim is paid at once, and a large one escalates to a supervisor after a day", async () => {
  const { file, paid } = newLedger();
  const payOut = (amount) => ({ calls: [{ name: "payOut", input: { amount } }] });
  const s = await stage(claimsAgent(scriptedModel([payOut(1_000), "Paid.", payOut(1_001), "Paid."]), file));
  for (const text of ["Small", "Large"]) await s.as("customer").say(text);
  const waiting = async () =>
    (await s.runtime.list({ tenant: "default", sub: "sue", roles: ["supervisor"] }, "inbox")).entries;
  await s.advance("23h");
  expect([paid(), await waiting()]).toEqual(["1000 to customer\n", []]);
  await s.advance("1h");
  const [{ item }] = await waiting();
  await s.as("supervisor").ask({ type: "approve", item });
  expect(paid()).toBe("1000 to customer\n1001 to customer\n");
});
