import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { MAIN, project } from "../cli/program.ts";

const commands = readFileSync("docs/quickstart.md", "utf8").match(/^npx troupe (send|show) .*/gm);

test("the quickstart's commands tell the discharge story on a real process, across a kill -9", async () => {
  const { folder, node } = project();
  const start = () => node(["dev", resolve("examples/discharge/app.ts")]);
  const run = async (command: string): Promise<string> => {
    const line = command.replace("npx troupe", `"${process.execPath}" "${MAIN}"`);
    const { stdout, stderr } = await promisify(execFile)("sh", ["-c", line], { cwd: folder, env: {} }).catch(
      (failure) => failure,
    );
    return stdout + stderr;
  };
  const discharges = () =>
    readFileSync(join(folder, ".troupe/hospital/records.jsonl"), "utf8").match(/"patientId":"\d+","dischargedBy"/g);
  const [propose, look, approve, proposeNext, lab, approveLate, lookAgain] = commands;

  const first = await start();
  expect(await run(propose)).toContain("i6 [proposal pending]");
  await first.stop("SIGKILL");
  const second = await start();
  expect(await run(look)).toMatch(/^i6 \[proposal pending\] (?!.*rationale)/);
  expect(await run(approve)).toContain("Patient 42 is discharged.");
  await second.stop("SIGKILL");
  await start();
  expect(await run(approve)).toContain("This proposal is discharged.");

  await run(proposeNext);
  expect(await run(lab)).toContain("Delivered to 2 sessions");
  expect(await run(approveLate)).toContain("invalidated: a new lab result came in (blood culture: positive)");
  await expect.poll(() => run(lookAgain)).toContain("I advise against discharging patient 43");
  expect(discharges()).toEqual(['"patientId":"42","dischargedBy"']);
});
