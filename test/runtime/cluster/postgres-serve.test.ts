import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { project } from "../../cli/program.ts";
import { startServers } from "../../support/cluster-ports.ts";

const APP = `import { defineAgent, defineApp, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";
const pay = tool({ description: "Pay.", input: z.object({}), queue: "payments", limit: { concurrency: 1 }, run: () => "paid" });
const model = scriptedModel(({ messages }) => messages.at(-1).role === "user" ? { calls: [{ name: "pay", input: {} }] } : "All done.");
export default defineApp({ agents: [defineAgent({ name: "desk", instructions: "Help.", model, tools: { pay } })] });`;

test("nodes with split roles need only PostgreSQL and NATS, outlive its kill -9, and stop cleanly", {
  timeout: 180_000,
}, async () => {
  const servers = await startServers("postgres");
  onTestFinished(() => servers.stop());
  const { folder, node, run } = project({ ...servers.env, TROUPE_JWT_SECRET: "s".repeat(40) });
  writeFileSync(join(folder, "app.ts"), APP);
  const both = await run("serve app.ts", { env: { REDIS_URL: "redis://127.0.0.1:1" } });
  expect(both).toMatchObject({ code: 1, stderr: expect.stringContaining("Both REDIS_URL and TROUPE_POSTGRES_URL") });

  const nodes = await Promise.all(
    ["api,actors", "workers"].map((roles) => node(["serve", "app.ts", "--roles", roles])),
  );
  const turn = (session) =>
    run(`send desk ${session} message {"text":"Pay"} --wait`, { env: { TROUPE_URL: nodes[0].url } });
  expect((await turn("before")).stdout).toContain("All done.");
  await servers.store.restart();
  expect((await turn("after")).stdout).toContain("All done.");
  expect((await run("check app.ts")).stdout).toMatch(/^Checked \d+ in PostgreSQL: 0 would fail/);
  expect(await run("doctor")).toMatchObject({ code: 0, stdout: expect.stringContaining("last held 64 shards") });
  expect(await Promise.all(nodes.map(({ stop }) => stop("SIGTERM")))).toMatchObject([{ code: 0 }, { code: 0 }]);
});
