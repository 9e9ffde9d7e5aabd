import { connect } from "@nats-io/transport-node";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { collector } from "../../ports/queue-suite.ts";
import { freshNamespace, type Servers, withServers } from "../../support/cluster-ports.ts";
import { redisCommand, startNats, startRedis, until } from "../../support/servers.ts";

const never = new AbortController().signal;
let servers: Servers;
beforeAll(async () => {
  servers = await withServers(startRedis());
});
afterEach(() => servers.closeNodes());
afterAll(() => servers.stop());

async function openPair() {
  const namespace = freshNamespace();
  return [await servers.open({ namespace }), await servers.open({ namespace }), namespace];
}

test("one tick's requests to a node travel as one NATS message", async () => {
  const [here, there, namespace] = await openPair();
  await there.bus.serve(there.node, async (message) => message);
  const spy = await connect({ servers: servers.nats.url });
  const seen = spy.subscribe(`${namespace}.node.${there.node}`);
  await spy.flush();
  await Promise.all(Array.from({ length: 100 }, (_, n) => here.bus.request(there.node, n, never)));
  await spy.flush();
  expect(seen.getReceived()).toBe(1);
  await spy.close();
});

test("a request that a node was working on fails when the node goes", async () => {
  const [here, there] = await openPair();
  await there.bus.serve(there.node, () => there.outlet.nats.close().then(() => new Promise(() => {})));
  await expect(here.bus.request(there.node, "last", never)).rejects.toThrow(/is gone/);
});

test("requests fail while NATS is away; requests and subscriptions work again when it is back", async () => {
  const [here, there] = await openPair();
  const heard = new Set();
  await there.bus.subscribe("news", (message) => heard.add(message));
  await there.bus.serve(there.node, async (message) => (message === "hang" ? new Promise(() => {}) : "here"));
  const failed = expect(here.bus.request(there.node, "hang", never)).rejects.toThrow(/unreachable/);
  await servers.nats.kill();
  await failed;
  expect(here.problems()).toContain("NATS is unreachable.");
  await servers.nats.start();
  expect(await until("it answers", () => here.bus.request(there.node, "anyone?", never))).toBe("here");
  await until("news arrives", () => here.bus.publish("news", "back") ?? heard.has("back"));
});

test("one tick's effects for a queue travel as one job", async () => {
  const [here] = await openPair();
  for (let n = 0; n < 100; n++) here.queue.push("tools", { session: `s${n}`, effect: "e" });
  await until("the job is there", () => here.queue.waitingJobs("tools"));
  expect(await here.queue.waitingJobs("tools")).toBe(1);
});

test("effects flow again after BullMQ's keys are deleted, and after Redis restarts", async () => {
  const [here, there] = await openPair();
  const worker = collector();
  await there.queue.consume("tools", worker);
  const offer = (effect) =>
    until(
      `${effect} arrives`,
      () => here.queue.push("tools", { session: "s", effect }) ?? worker.effects.includes(effect),
    );
  await offer("first");
  await redisCommand(servers.redis, "flushall");
  await offer("after the deletion");
  await servers.redis.restart();
  expect(await offer("after the restart")).toBe(true);
});

test("the permits of a node that died come free", async () => {
  const [dead, alive] = await openPair();
  await dead.queue.permit("model", { concurrency: 1 }, never);
  await dead.close();
  expect(await alive.queue.permit("model", { concurrency: 1 }, never)).toBeTypeOf("function");
});

test("a node with an endless line for a permit does not starve another", async () => {
  const [greedy, modest] = await openPair();
  const done = new AbortController();
  const take = async () => {
    for (;;) (await greedy.queue.permit("model", { concurrency: 1 }, done.signal))();
  };
  const line = Promise.allSettled([take(), take(), take()]);
  expect(await modest.queue.permit("model", { concurrency: 1 }, never)).toBeTypeOf("function");
  done.abort();
  await line;
});

test.each([
  ['user: "node", password: "p@ss/word"', "node:p%40ss%2Fword"],
  ['token: "p@ss"', "p%40ss"],
])("NATS_URL carries the login for { %s }, and a wrong one is named", async (authorization, login) => {
  const nats = await startNats([`authorization { ${authorization} }`]);
  onTestFinished(() => nats.stop());
  const open = (as) => servers.open({ natsUrl: nats.url.replace("//", `//${as}@`) });
  expect((await open(login)).problems()).not.toContain("NATS is unreachable.");
  await expect(open(`${login}x`)).rejects.toThrow(/NATS_URL: .*Authorization/i);
});
