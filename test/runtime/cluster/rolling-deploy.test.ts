import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { checkStored } from "../../../src/features/checkpoints/check.ts";
import { openRedis } from "../../../src/features/checkpoints/open-store.ts";
import { orders } from "../../features/checkpoints/orders.ts";
import { callerOf, sharedServers } from "../../support/cluster-nodes.ts";
import { redisCommand } from "../../support/servers.ts";

const clusterOf = sharedServers();
const clerk = callerOf("clerk");
const desk = (session: string) => ({ agent: "desk", session });

test("orders left pending by version 1 ship once under version 2, in a rolling deploy under load", async () => {
  const shipments = [];
  const app = (version) =>
    orders(version, {
      ship: ({ address, item }) =>
        sleep(5).then(() => shipments.push({ version, order: `${address.session} ${item}` })),
    });
  const cluster = clusterOf(app(1));
  const nodes = [await cluster.join(), await cluster.join(), await cluster.join()];
  let requests = 0;
  async function send(session, event) {
    const key = `key${requests++}`;
    for (let tries = requests; ; await sleep(10)) {
      try {
        return await nodes[tries++ % nodes.length].runtime.send(clerk, desk(session), event, { key });
      } catch (error) {
        if (!error.retryable) throw error;
      }
    }
  }

  const waiting = Array.from({ length: 40 }, (_, n) => `waiting${n}`);
  await Promise.all(waiting.map((session) => send(session, { type: "place" })));
  const accepted = [];
  let deploying = true;
  const load = Array.from({ length: 12 }, async (_, n) => {
    while (deploying) {
      const { reply: item } = await send(`busy${n}`, { type: "place" });
      await send(`busy${n}`, { type: "accept", item });
      accepted.push(`busy${n} ${item}`);
    }
  });
  const moreLoad = (from = accepted.length) => expect.poll(() => accepted.length).toBeGreaterThan(from + 40);
  for (let replaced = 0; replaced < 3; replaced++) {
    await moreLoad();
    nodes.push(await cluster.join({ app: app(2) }));
    await moreLoad();
    await nodes.shift().runtime.close();
  }
  deploying = false;
  await Promise.all(load);

  await Promise.all(waiting.map((session) => send(session, { type: "accept", item: "i1" })));
  const expected = [...accepted, ...waiting.map((session) => `${session} i1`)].sort();
  await expect.poll(() => shipments.map(({ order }) => order).sort()).toEqual(expected);
  expect(new Set(shipments.map(({ version, order }) => `${order.slice(0, 4)} ${version}`))).toEqual(
    new Set(["busy 1", "busy 2", "wait 2"]),
  );
  const { runtime } = nodes[0];
  for (const session of [...waiting, ...load.map((_, n) => `busy${n}`)]) {
    const { view, items } = await runtime.settled(clerk, desk(session), { limit: 1_000 });
    expect(view).toEqual({ placed: expected.filter((order) => order.startsWith(`${session} `)).length });
    expect(new Set(items.map((item) => `${item.state} ${item.view.cents}`))).toEqual(new Set(["shipped 500"]));
  }
  expect((await runtime.list(callerOf("operator"), "attention")).entries).toEqual([]);
});

test("when only an item kind is newer, its nodes take the shards, and an old worker leaves its effects", async () => {
  const shippedBy = [];
  const app = (version) => orders(version, { ship: () => shippedBy.push(version), session: { version: 1 } });
  const cluster = clusterOf(app(1));
  const old = await cluster.join();
  const { runtime } = await cluster.join({ app: app(2), roles: ["api", "actors"] });
  const held = ({ ports: { ownership } }) => [...Array(ownership.shards).keys()].filter((n) => ownership.fence(n));
  await expect.poll(() => held(old.runtime)).toEqual([]);
  await runtime.send(clerk, desk("new"), { type: "place" });
  await runtime.send(clerk, desk("new"), { type: "accept", item: "i1" });
  const effect = async () => (await runtime.admin.dump({ tenant: clerk.tenant, ...desk("new") })).effects[0];
  await expect.poll(async () => (await effect()).attempt).toBeGreaterThan(2);
  expect((await effect()).losses).toBeUndefined();
  await cluster.join({ app: app(2), roles: ["workers"] });
  await expect.poll(() => shippedBy).toEqual([2]);
});

test("a check reads every tenant's sessions from Redis, and writes nothing", async () => {
  const { join, servers, namespace } = clusterOf(orders(1));
  const { runtime } = await join();
  const tenants = ["a", "a-b", "a/b", "é"];
  const place = (tenant, session) => runtime.send({ ...clerk, tenant }, desk(session), { type: "place" });
  await Promise.all([
    ...tenants.map((tenant) => place(tenant, "i/x")),
    ...Array.from({ length: 300 }, (_, n) => place("a", `s${n}`)),
  ]);
  const check = async (app) => {
    const checked = [];
    for await (const one of checkStored(app, await openRedis({ redisUrl: servers.redis.url, namespace })))
      checked.push(one);
    return checked;
  };
  expect((await check(orders(2))).map(({ findings }) => findings)).toEqual(Array(304).fill([]));

  await runtime.close();
  const offset = async () => /aof_current_size:(\d+)/.exec(await redisCommand(servers.redis, "info", "persistence"))[1];
  const before = await offset();
  const failed = (await check(orders(2, { item: { migrations: {} } }))).filter(({ session }) => session === "i/x");
  expect(failed.map(({ tenant }) => tenant).sort()).toEqual(tenants);
  expect(failed[0].findings).toEqual([
    { severity: "error", message: expect.stringMatching(/order "i1" of version 1 does not fit/) },
  ]);
  expect(await offset()).toBe(before);
  await expect(openRedis({ redisUrl: servers.redis.url, namespace: "mistyped" })).rejects.toThrow(/no Troupe data/);
});
