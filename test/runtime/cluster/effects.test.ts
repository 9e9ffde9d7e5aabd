import { setTimeout as sleep } from "node:timers/promises";
import { defineAgent, defineApp, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { callerOf, sessionOn, sharedServers } from "../../support/cluster-nodes.ts";
import { redisCommand, until } from "../../support/servers.ts";

const newCluster = sharedServers();
const [user, manager, operator] = ["user", "manager", "operator"].map((role) => callerOf(role));
const ask = { type: "message", data: { text: "Pay." } };

/** An agent whose one tool records each start and then waits until the test lets it end. */
function setUp(options = {}) {
  const starts = [];
  const pay = tool({
    description: "Pay.",
    input: z.object({}),
    run: (_, { idempotencyKey }) => new Promise((end) => starts.push({ idempotencyKey, end })),
    ...options,
  });
  const proposal = { calls: [{ name: "pay", input: {} }] };
  const agent = defineAgent({
    name: "payer",
    model: scriptedModel(({ messages }) => (messages.length === 1 ? proposal : "That is all for now.")),
    instructions: "Pay.",
    roles: { user: { sessions: "all", chat: true }, manager: { sessions: "all", chat: true } },
    tools: { pay },
  });
  const cluster = newCluster(defineApp({ agents: [agent] }));
  const items = async (node, ref, kind, caller = operator) =>
    (await node.runtime.view(caller, ref)).items.filter((item) => item.kind === kind);
  return {
    ...cluster,
    starts,
    items,
    started: (count) => expect.poll(() => starts.length).toBe(count),
    callBecomes: (node, ref, state) =>
      expect.poll(async () => (await items(node, ref, "toolCall"))[0]?.state).toBe(state),
  };
}

describe("with actors and workers on different nodes", () => {
  const ref = { agent: "payer", session: "s" };

  async function setUpApart(options, tuning = { leaseMs: 800 }) {
    const cluster = setUp(options);
    const actors = await cluster.join({ roles: ["api", "actors"], tuning });
    const addWorker = () => cluster.join({ roles: ["workers"], tuning });
    const worker = await addWorker();
    await actors.runtime.send(user, ref, ask);
    return { ...cluster, actors, worker, addWorker };
  }

  test("a tool that outlasts its lease ten times over runs once", async () => {
    const { actors, addWorker, starts, started, callBecomes } = await setUpApart({}, { leaseMs: 400 });
    await addWorker();
    await started(1);
    await sleep(4000);
    starts[0].end("paid");
    await callBecomes(actors, ref, "succeeded");
    expect(starts).toHaveLength(1);
  });

  test("when a worker dies after acting, an idempotent tool runs again with the same key", async () => {
    const { actors, worker, addWorker, starts, started, callBecomes } = await setUpApart({ effect: "idempotent" });
    await started(1);
    await worker.runtime.halt();
    await addWorker();
    await started(2);
    starts[1].end("paid");
    await callBecomes(actors, ref, "succeeded");
    expect(starts[1].idempotencyKey).toBe(starts[0].idempotencyKey);
  });

  test("when a worker dies after acting, a once tool becomes unknown and does not run again", async () => {
    const { actors, worker, addWorker, starts, started, callBecomes } = await setUpApart({});
    await started(1);
    await worker.runtime.halt();
    await addWorker();
    await callBecomes(actors, ref, "unknown");
    await actors.runtime.settled(user, ref);
    expect(starts).toHaveLength(1);
  });

  test("a worker that freezes past its lease and wakes has its one result accepted", async () => {
    const { actors, worker, addWorker, starts, started, callBecomes } = await setUpApart({});
    await started(1);
    const { bus } = worker.ports;
    const request = bus.request.bind(bus);
    let wake = () => {};
    const frozen = new Promise((resolve) => (wake = resolve));
    bus.request = (...args) => frozen.then(() => request(...args));
    await addWorker();
    await callBecomes(actors, ref, "unknown");
    starts[0].end("paid");
    wake();
    await callBecomes(actors, ref, "succeeded");
    expect(starts).toHaveLength(1);
  });

  test("an effect that is delivered again, while it runs and after its job is gone, does not run again", async () => {
    const { actors, addWorker, starts, started, callBecomes } = await setUpApart({});
    await addWorker();
    await started(1);
    const effect = starts[0].idempotencyKey.split(".").at(-1);
    const redeliver = async () => {
      for (let copy = 0; copy < 300; copy++) actors.ports.queue.push("default", { session: "default/payer/s", effect });
      await actors.runtime.view(user, ref);
      await expect.poll(() => actors.ports.queue.waitingJobs("default")).toBe(0);
    };
    await redeliver();
    starts[0].end("paid");
    await callBecomes(actors, ref, "succeeded");
    await redeliver();
    await actors.runtime.settled(user, ref);
    expect(starts).toHaveLength(1);
  });

  test("an effect whose job was deleted is offered again from the outbox", async () => {
    const { join, servers, namespace, started } = setUp();
    const actors = await join({ roles: ["api", "actors"], tuning: { leaseMs: 400 } });
    await actors.runtime.send(user, ref, ask);
    await until("the job waits", () => actors.ports.queue.waitingJobs("default"));
    await redisCommand(servers.redis, "del", ...(await redisCommand(servers.redis, "keys", `${namespace}:jobs:*`)));
    await join({ roles: ["workers"] });
    await started(1);
  });

  test("a draining worker lets its running tool finish", async () => {
    const { actors, worker, starts, started, callBecomes } = await setUpApart({});
    await started(1);
    const drained = worker.runtime.close();
    expect(worker.problems()).toContain("The node is draining.");
    starts[0].end("paid");
    await drained;
    await callBecomes(actors, ref, "succeeded");
  });

  test("a running tool outlives the node that owned its session", async () => {
    const { actors, join, starts, started, callBecomes } = await setUpApart({}, {});
    await started(1);
    await actors.runtime.halt();
    starts[0].end("paid");
    await callBecomes(await join({ roles: ["api", "actors"] }), ref, "succeeded");
    expect(starts).toHaveLength(1);
  });

  test("a tool on a named queue runs only on the workers of that queue", async () => {
    const { join, starts, started } = setUp({ queue: "payments" });
    const general = await join({ queues: ["default"] });
    await general.runtime.send(user, ref, ask);
    await until("the job waits", () => general.ports.queue.waitingJobs("payments"));
    expect(starts).toEqual([]);
    await join({ roles: ["workers"], queues: ["payments"] });
    await started(1);
  });
});

describe("on two nodes", () => {
  async function setUpPair(options) {
    const cluster = setUp(options);
    const nodes = [await cluster.join(), await cluster.join()];
    await until("both hold shards", () => nodes.every((node) => sessionOn(node, "payer")));
    return { ...cluster, nodes, refs: nodes.map((node) => ({ agent: "payer", session: sessionOn(node, "payer") })) };
  }

  test("fifty approvals at once start one effect, and the others learn the decision", async () => {
    const { nodes, refs, items, starts, started } = await setUpPair({ approval: { from: ["manager"] } });
    await nodes[0].runtime.ask(user, refs[0], ask);
    const [{ id: item }] = await items(nodes[0], refs[0], "approval", manager);
    const vote = (n) => nodes[n % 2].runtime.send(callerOf("manager", `m${n}`), refs[0], { type: "approve", item });
    const votes = await Promise.allSettled(Array.from({ length: 50 }, (_, n) => vote(n)));
    const refusals = votes.flatMap(({ reason }) => reason ?? []);
    expect(refusals.map(({ code }) => code)).toEqual(Array(49).fill("not_possible"));
    for (const { message } of refusals) expect(message).toMatch(/approved/);
    await started(1);
    starts[0].end("paid");
    await nodes[1].runtime.settled(user, refs[0]);
    expect(starts).toHaveLength(1);
  });

  test("a tool's concurrency limit counts the calls of both", async () => {
    const { nodes, refs, starts, started } = await setUpPair({ limit: { concurrency: 1 } });
    for (const ref of refs) await nodes[0].runtime.send(user, ref, ask);
    await until(
      "both nodes hold a call",
      () => starts.length > 0 && nodes.every(({ runtime }) => runtime.stats().running),
    );
    expect(starts).toHaveLength(1);
    starts[0].end("paid");
    await started(2);
  });

  test("a watcher on the other node gets every token and change", async () => {
    const { nodes, refs, starts, started } = await setUpPair({});
    await nodes[0].runtime.send(user, refs[0], ask);
    await started(1);
    const frames = [];
    await nodes[1].runtime.watch(user, refs[0], { frame: (frame) => frames.push(frame), end() {} });
    starts[0].end("paid");
    await expect.poll(() => frames.at(-1)?.state).toBe("idle");
    const tokens = frames.filter(({ type }) => type === "token");
    expect(tokens.map(({ text }) => text).join("")).toBe("That is all for now.");
  });

  test("a sleeping session's deadline fires on the node that takes over, with nobody touching it", async () => {
    const { nodes, refs } = await setUpPair({ approval: { from: ["manager"], expiresAfter: "1s" } });
    await nodes[0].runtime.ask(user, refs[0], ask);
    await nodes[0].runtime.halt();
    const stored = async () => JSON.stringify(await nodes[1].runtime.journal(operator, refs[0]));
    await expect.poll(stored).toMatch(/expired/);
  });
});

test("a node is not ready without an actor or without Redis, refuses callers meanwhile, and recovers", async () => {
  const { join, servers, started } = setUp();
  const actors = await join();
  const api = await join({ roles: ["api"] });
  const ref = { agent: "payer", session: "s" };
  expect(api.problems()).toEqual([]);
  await servers.redis.kill();
  await expect(api.runtime.send(user, ref, ask, { key: "k" })).rejects.toMatchObject({ status: 503 });
  expect(api.problems()).toContain("Redis is unreachable.");
  await servers.redis.start();
  await until("it takes the event", () => api.runtime.send(user, ref, ask, { key: "k" }));
  await started(1);
  await actors.runtime.halt();
  await expect.poll(() => api.problems()).toEqual(["No node with the actors role is running."]);
});
