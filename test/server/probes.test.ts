import { readFileSync } from "node:fs";
import { defineAgent, defineApp, ModelError, serve, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { sharedServers } from "../support/cluster-nodes.ts";
import { never } from "../support/latch.ts";
import { redisCommand } from "../support/servers.ts";
import { call, hasResults, lastOf } from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

const newCluster = sharedServers();
const input = z.object({});
const desk = defineAgent({
  name: "desk",
  instructions: "Help.",
  model: scriptedModel((request) => {
    const name = /call (\w+)/.exec(lastOf(request))?.[1];
    if (name === "nothing") throw new ModelError("rejected", "No.");
    return name && !hasResults(request) ? call(name) : "Done.";
  }),
  tools: {
    slow: tool({ description: "Take hours.", input, timeout: "9h", run: never }),
    broken: tool({ description: "Throw.", input, run: () => Promise.reject(new Error("The socket closed.")) }),
    guarded: tool({ description: "Ask first.", input, approval: { from: ["user"] }, run: () => "Done." }),
  },
});

async function probed(runtime) {
  const { url, close } = await serve(runtime, { port: 0, tokens: { secret: "s".repeat(64) } });
  onTestFinished(close);
  const status = async (path) => (await fetch(url + path)).status;
  return { status, text: async (path) => (await fetch(url + path)).text() };
}

test("a node whose Redis is full is not ready, with nobody writing, and is ready again once there is room", async () => {
  const { join, servers } = newCluster(defineApp({ agents: [desk] }));
  const { status, text } = await probed((await join({ roles: ["api", "actors"] })).runtime);
  expect(await status("/readyz")).toBe(200);

  await redisCommand(servers.redis, "config", "set", "maxmemory", "1");
  await expect.poll(() => text("/readyz")).toContain("takes no writes");
  expect(await status("/healthz")).toBe(200);

  await redisCommand(servers.redis, "config", "set", "maxmemory", "0");
  await expect.poll(() => status("/readyz")).toBe(200);
});

test("a node whose last commit failed is not ready until one succeeds", async () => {
  const s = await stage(desk);
  const { status } = await probed(s.runtime);
  vi.spyOn(s.runtime.ports.store, "commit").mockResolvedValueOnce(["unavailable"]);

  await expect(s.as("user").say("Hello.")).rejects.toMatchObject({ status: 503 });
  expect(await status("/readyz")).toBe(503);

  await s.as("user").say("Hello.");
  expect(await status("/readyz")).toBe(200);
});

test("a node whose every slot stays taken fails both probes", async () => {
  const s = await stage(desk, { tuning: { capacity: 1 } });
  const { status } = await probed(s.runtime);
  await s.as("user").send({ type: "message", data: { text: "call slow" } });
  await s.as("user").item("toolCall", "running");
  expect([await status("/healthz"), await status("/readyz")]).toEqual([200, 200]);

  await s.advance("6m");

  expect([await status("/healthz"), await status("/readyz")]).toEqual([503, 503]);
});

test("the metrics show model calls, unknown outcomes, the oldest approval and the store's size, over all tenants", async () => {
  const s = await stage(desk);
  const { status, text } = await probed(s.runtime);
  await s.as("user", { tenant: "a" }).say("call guarded");
  await s.advance("1h");
  await s.as("user", { tenant: "b" }).say("call guarded");
  for (const tenant of ["c", "d"]) await s.as("user", { tenant }).say("call broken");
  await s.as("user", { tenant: "e" }).say("call nothing");

  await status("/healthz");

  const metrics = await text("/metrics");

  const metric = (name) =>
    Number(
      metrics
        .split("\n")
        .find((line) => line.startsWith(name))
        ?.split(" ")
        .at(-1),
    );
  expect(metric("troupe_unknown_outcomes")).toBe(2);
  expect(metric('troupe_effect_attempts_total{result="error"}')).toBe(2);
  expect(metric("troupe_oldest_approval_age_seconds")).toBeGreaterThanOrEqual(3_600);
  expect(metric("troupe_oldest_approval_age_seconds")).toBeLessThan(3_700);
  expect(metric("troupe_model_call_duration_seconds_count")).toBe(6);
  expect(metric("troupe_model_errors_total")).toBe(1);
  expect(metric("troupe_store_used_bytes")).toBeGreaterThan(0);
  const charted = ["alerts.yaml", "dashboard.json"].map((file) =>
    readFileSync(`deploy/helm/troupe/files/${file}`, "utf8"),
  );
  const missing = charted
    .join()
    .match(/(troupe|process)_\w+/g)
    .filter((name) => !metrics.includes(`\n${name}`));
  expect(missing).toEqual([]);
});
