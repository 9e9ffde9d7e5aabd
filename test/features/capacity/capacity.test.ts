import { statSync } from "node:fs";
import { join } from "node:path";
import { startRuntime } from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";
import { checkCapacity } from "../../../src/features/capacity/extension.ts";
import { startClusterNode } from "../../../src/runtime/cluster/node.ts";
import { quiet, startServers } from "../../support/cluster-ports.ts";
import { redisCommand } from "../../support/servers.ts";
import { stage } from "../../support/stage.ts";
import { as, order, shop, tempFolder } from "../checkpoints/shop.ts";

const needs = async (runtime, tenant = "default") =>
  (await runtime.list(as("operator", tenant), "attention", {})).entries.map(({ summary }) => summary);
const filling = (percent) => [{ need: "storeFilling", percent, at: expect.any(Number) }];

async function nodeOn(topology, settingsOf = async (_servers) => ({})) {
  const servers = await startServers(topology);
  onTestFinished(() => servers.stop());
  const start = async () => {
    const settings = { ...servers.settings, shards: 4, ...(await settingsOf(servers)) };
    const { runtime } = await startClusterNode({ app: shop().app, settings, logger: quiet });
    onTestFinished(() => runtime.halt());
    return runtime;
  };
  return { servers, runtime: await start() };
}

test("a Redis that nears its maxmemory is on every tenant's attention list until it has room", async () => {
  const { servers, runtime } = await nodeOn("single");
  await runtime.ask(as("customer", "acme"), order, { type: "message", data: { text: "Hello" } });
  await checkCapacity(runtime);
  expect(await needs(runtime, "acme")).toEqual([]);
  await redisCommand(servers.store, "setrange", "ballast", 30_000_000, "x");
  const { usedBytes } = await runtime.admin.storeUsage();
  await redisCommand(servers.store, "config", "set", "maxmemory", Math.round(usedBytes / 0.88));
  await checkCapacity(runtime);
  expect([await needs(runtime, "acme"), await needs(runtime)]).toEqual(Array(2).fill(filling(expect.closeTo(88, -1))));
  await redisCommand(servers.store, "del", "ballast");
  await checkCapacity(runtime);
  expect([await needs(runtime, "acme"), await needs(runtime)]).toEqual([[], []]);
});

test("PostgreSQL is measured against the size that the operator gives, with nobody asking", async () => {
  const { runtime } = await nodeOn("postgres", async () => ({ postgresDiskBytes: 1_000_000 }));
  await expect.poll(() => needs(runtime)).toEqual(filling(100));
});

test("SQLite is measured against what is free on its disk", async () => {
  const data = tempFolder();
  const runtime = await startRuntime(shop().app, { data });
  onTestFinished(() => runtime.close());
  const { usedBytes, limitBytes } = await runtime.admin.storeUsage();
  expect(usedBytes).toBe(statSync(join(data, "troupe.db")).size);
  expect(limitBytes).toBeGreaterThan(usedBytes);
});

test("a warning follows the store in steps, and goes away if no node renews it", async () => {
  const s = await stage(shop().app);
  const measure = async (usedBytes) => {
    s.runtime.ports.store.usage = async () => ({ usedBytes, limitBytes: 100 });
    await checkCapacity(s.runtime);
    return needs(s.runtime);
  };
  const readings = [];
  for (const used of [79, 80, 78, 84, 90]) readings.push(await measure(used));
  expect(readings).toEqual([[], filling(80), filling(80), filling(80), filling(90)]);
  await s.advance("40m");
  await measure(90);
  s.runtime.ports.store.usage = undefined;
  await s.advance("40m");
  expect(await needs(s.runtime)).toEqual(filling(90));
  await s.advance("40m");
  expect(await needs(s.runtime)).toEqual([]);
});
