import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { defineAgent } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { serve, signToken } from "../../src/server/serve.ts";
import { statesOf } from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

test("the commands make and steer a schedule, and top up the budget that its run waits for", async () => {
  const model = scriptedModel(() => "Done.");
  const s = await stage(
    defineAgent({ name: "clerk", instructions: "Work.", model, budget: { perDay: { tokens: 10 } } }),
    { now: new Date("2027-01-04T12:00:00Z") },
  );
  const keys = { secret: "s".repeat(32) };
  const server = await serve(s.runtime, { port: 0, tokens: keys });
  onTestFinished(() => server.close());
  async function troupe(role: string, ...args: string[]): Promise<string> {
    const env = { TROUPE_URL: server.url, TROUPE_TOKEN: await signToken({ sub: role, roles: [role] }, keys) };
    return (await promisify(execFile)(process.execPath, ["dist/cli/main.js", ...args], { env })).stdout;
  }

  const added = await troupe(
    "user",
    "schedules",
    "add",
    "clerk",
    "digest",
    "Summarise.",
    "--cron",
    "0 9 * * *",
    "--zone",
    "Europe/Paris",
  );
  expect(added).toContain("Next: 2027-01-05T08:00:00.000Z");
  const [id] = added.split(" ");
  expect(await troupe("operator", "schedules", "list")).toContain(id);
  await expect(troupe("guest", "schedules", "run", id)).rejects.toThrow("not yours");
  await troupe("user", "schedules", "run", id);
  await expect.poll(() => statesOf(s, "clerk")).toEqual(["paused"]);

  expect(await troupe("operator", "budgets", "list")).toMatch(/agent.clerk.2027-01-04 +exhausted +0 of 10 tokens +1/);
  await troupe("operator", "budgets", "top-up", "agent.clerk.2027-01-04", "--tokens", "5000");
  await expect.poll(() => statesOf(s, "clerk")).toEqual(["idle"]);
  await troupe("user", "schedules", "delete", id);
  expect(await troupe("user", "schedules", "list")).toContain("No schedules.");
});
