import { importSessions, releaseSessions, startRuntime } from "troupe-runtime";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { checkStored } from "../../../src/features/checkpoints/check.ts";
import { openConfiguredStore } from "../../../src/features/checkpoints/open-store.ts";
import { startClusterNode } from "../../../src/runtime/cluster/node.ts";
import { as, exportOf, importer, order, shop, tempFolder } from "../../features/checkpoints/shop.ts";
import { freshNamespace, quiet, type Servers, startServers } from "../../support/cluster-ports.ts";

let postgres: Servers;
beforeAll(async () => {
  postgres = await startServers("postgres");
});
afterAll(() => postgres.stop());

async function nodeOn(servers, app, namespace = freshNamespace()) {
  const settings = { ...servers.settings, namespace, shards: 4 };
  const { runtime } = await startClusterNode({ app, settings, logger: quiet });
  onTestFinished(() => runtime.halt());
  return runtime;
}

const sources = {
  SQLite: (app) => startRuntime(app, { data: tempFolder() }),
  async Redis(app) {
    const redis = await startServers("single");
    onTestFinished(() => redis.stop());
    return nodeOn(redis, app);
  },
};

test.each(Object.keys(sources))("pending approvals move from %s to PostgreSQL, and carry on", async (store) => {
  const { app, paid } = shop();
  const stale = { ...order, session: "stale" };
  const request = (runtime, to, text) =>
    runtime.ask(as("customer"), to, { type: "message", data: { text } }, { key: "first" });
  const source = await sources[store](app);
  await request(source, order, "Refund 7");
  await request(source, stale, "Refund 8");
  const exported = await exportOf(source);
  await source.close();

  const namespace = freshNamespace();
  const target = await nodeOn(postgres, app, namespace);
  const inbox = async () => (await target.list(as("manager"), "inbox", {})).entries;
  expect((await importSessions(target, importer, [exported])).refused).toEqual([]);
  const checked = [];
  for await (const { session, findings } of checkStored(
    app,
    await openConfiguredStore({ ...postgres.env, TROUPE_NAMESPACE: namespace }),
  ))
    checked.push([session, findings]);
  expect(checked).toEqual(expect.arrayContaining([order, stale].map(({ session }) => [session, []])));

  await releaseSessions(target, as("operator"), {});
  await request(target, order, "Refund 7");
  expect(await inbox()).toHaveLength(2);
  await target.publish(as("shop"), "order:8", { type: "orderChanged" });
  await expect.poll(inbox).toEqual([expect.objectContaining(order)]);
  await target.ask(as("manager"), order, { type: "approve", item: (await inbox())[0].item });
  expect(paid).toEqual(["7"]);
});

test("a check of a database that no node has used says so, and makes no tables", async () => {
  await expect(openConfiguredStore({ ...postgres.env, TROUPE_NAMESPACE: "none" })).rejects.toThrow(
    /holds no Troupe data/,
  );
  expect(await postgres.store.query("select from pg_namespace where nspname = 'troupe_none'")).toEqual([]);
});
