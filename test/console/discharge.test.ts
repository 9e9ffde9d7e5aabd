import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../support/servers.ts";
import { button, card, PHONE, say, sees, visit } from "./people.ts";

/** What `npm start` runs, in a folder of its own and with the stand-in for a model. */
async function startExample() {
  const data = mkdtempSync(join(tmpdir(), "discharge-"));
  const env = { PATH: process.env.PATH, TROUPE_DATA: data, TROUPE_PORT: String(await freePort()) };
  let child: ReturnType<typeof spawn>;
  let printed = "";
  async function start() {
    printed = "";
    child = spawn(process.execPath, ["dist/cli/main.js", "dev", "examples/discharge/app.ts"], { env });
    for (const output of [child.stdout, child.stderr])
      output.on("data", (text) => {
        printed += text;
      });
    await expect.poll(() => printed).toMatch(/--role nurse\n/);
  }
  async function kill() {
    if (child.exitCode === null && child.kill("SIGKILL")) await once(child, "close");
  }
  onTestFinished(async () => {
    await kill();
    rmSync(data, { recursive: true });
  });
  await start();
  const [link] = /http:\S+side-by-side\S+/.exec(printed);
  const [nurse, administrator] = [...link.matchAll(/pane=discharge\/ward\/([^&]+)/g)].map(([, token]) => token);
  return {
    start,
    kill,
    link,
    commands: printed.split("\n").filter((line) => line.includes("--role")),
    run: async (line: string) => (await promisify(execFile)("sh", ["-c", line], { env })).stdout,
    linkOf: (who: "nurse" | "administrator", page: string) =>
      `${new URL(link).origin}/#/${page}?token=${{ nurse, administrator }[who]}`,
    discharges: () => readFileSync(join(data, "hospital/records.jsonl"), "utf8").match(/dischargedBy/g)?.length ?? 0,
  };
}

test("the printed link and the printed commands each play the story, and a PDF invalidates before it is read", async () => {
  const example = await startExample();
  const page = await visit(example.link, { viewport: { width: 1440, height: 940 } });
  const [nurse, administrator, lab] = ["Nurse", "Administrator", "Lab"].map((name) =>
    page.getByRole("region", { name, exact: true }),
  );
  await button(nurse, "Send").click();
  await sees(card(nurse, "Proposal"), /The labs support a discharge/);
  await sees(nurse, /A nurse must approve it/);
  await sees(card(administrator, "Proposal"), "Pat Example");
  expect(await administrator.innerText()).not.toMatch(/lab result|go home|Approve/);
  expect(page.url()).toMatch(/#\/side-by-side$/);
  if (process.env.TROUPE_SCREENSHOTS)
    await page.screenshot({ path: join(process.env.TROUPE_SCREENSHOTS, "side-by-side.png") });

  await lab.getByLabel("PDF report").setInputFiles("examples/discharge/report.pdf");
  await page.locator("input[type=file]:valid:not([hidden])").waitFor();
  await button(lab, "Send").click();
  await sees(card(nurse, "Proposal"), /a new lab result came in \(blood culture: report received\)/);
  await sees(nurse, /advise against .* blood culture: positive/);
  await sees(card(lab, "Result"), /positive/);
  expect(await card(lab, "Result").count()).toBe(1);
  await sees(card(administrator, "Proposal"), "Invalidated");
  await sees(nurse.getByRole("alert"), "Proposal invalidated");
  expect(await button(nurse, "Approve").count()).toBe(0);
  if (process.env.TROUPE_SCREENSHOTS)
    await page.screenshot({ path: join(process.env.TROUPE_SCREENSHOTS, "side-by-side-2.png") });

  await button(page, "Open as operator").click();
  await sees(page, "Sends lab results to whoever");

  const outputs = [];
  for (const line of example.commands) outputs.push(await example.run(line));
  expect(outputs).toEqual([
    expect.stringMatching(/pending/),
    expect.stringMatching(/Sam Sample/),
    "Delivered to 2 sessions.\n",
    expect.stringMatching(/invalidated/),
  ]);
  expect(example.discharges()).toBe(0);
});

test("two people follow one discharge through a refresh and a crash, and it is approved once, from a phone", async () => {
  const example = await startExample();
  const ward = "agents/discharge/sessions/ward";
  const nurse = await visit(example.linkOf("nurse", ward));
  const administrator = await visit(example.linkOf("administrator", ward));
  await say(nurse, "Can patient 42 go home?");
  await sees(card(administrator, "Proposal"), "Pending");
  await sees(nurse, /A nurse must approve it/);
  await nurse.reload();
  await sees(card(nurse, "Proposal"), /The labs support a discharge/);

  const phone = await visit(example.linkOf("nurse", "inbox"), { viewport: PHONE });
  await button(phone, "Approve").waitFor();
  await example.kill();
  await sees(administrator, "Reconnecting…");
  await button(phone, "Approve").click();
  await example.start();

  await sees(card(phone, "Discharge Pat Example"), "Discharged");
  await sees(card(administrator, "Proposal"), "Discharged");
  await sees(nurse, "Patient 42 is discharged.");
  expect(await nurse.getByText("Can patient 42 go home?").count()).toBe(1);
  expect(example.discharges()).toBe(1);
});
