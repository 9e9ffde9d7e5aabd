import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect, headers } from "@nats-io/transport-node";
import { defineApp } from "troupe-runtime";
import { ATTENTION, defineEffect, defineSession } from "troupe-runtime/engine";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { streamName, subjectToken } from "../../../src/runtime/cluster/streams.ts";
import { callerOf, sessionOn, sharedServers } from "../../support/cluster-nodes.ts";
import { freePort, redisCommand, startNats, until } from "../../support/servers.ts";

const newCluster = sharedServers();
const operator = callerOf("operator");

const announce = defineEffect({
  effect: "idempotent",
  input: z.unknown(),
  run: (data, { emit }) => emit("chart.updated", data),
});

const chart = defineSession({
  name: "chart",
  roles: { lab: { sessions: "all", start: true }, feed: { sessions: "all" }, doctor: { sessions: "all", start: true } },
  state: z.object({ results: z.array(z.unknown()).default([]) }),
  events: {
    result: { from: ["lab", "feed", "doctor"], data: z.unknown() },
    follow: { from: ["doctor"], data: z.string() },
    announce: { from: ["doctor"], data: z.unknown() },
  },
  effects: { announce },
  on: {
    result: (step, { data }) => step.setState({ results: [...step.state.results, data] }),
    follow: (step, { data }) => step.subscribe(data),
    announce: (step, { data }) => void step.run("announce", data),
  },
});

async function setUp() {
  const cluster = newCluster(defineApp({ agents: [chart], natsRoles: ["lab", "feed"] }));
  const { runtime } = await cluster.join();
  const nats = await connect({ servers: cluster.servers.nats.url, maxReconnectAttempts: -1, reconnectTimeWait: 50 });
  onTestFinished(() => nats.close());
  const manager = await jetstreamManager(nats);
  // A request made while NATS restarts is lost.
  const impatient = await jetstreamManager(nats, { timeout: 300, checkAPI: false });
  const stream = streamName(cluster.namespace, "in");
  const raw = (subject, body, options = {}) =>
    jetstream(nats).publish(`${cluster.namespace}.in.${subject}`, body, options);
  const result = (n) => JSON.stringify({ id: `r${n}`, type: "result", data: n });
  return {
    ...cluster,
    runtime,
    manager,
    raw,
    result,
    publish: (session, n) => raw(`default.lab.chart.${session}`, result(n)),
    drained: () =>
      until("the stream is empty", async () => (await impatient.streams.info(stream)).state.messages === 0),
    results: async (session, on = runtime, tenant = "default") =>
      (await on.admin.peek({ tenant, agent: "chart", session }))?.state.results,
    deadLetters: async () => (await runtime.list(operator, ATTENTION)).entries,
  };
}

const upTo = (count) => Array.from({ length: count }, (_, n) => n);

test("plain JSON and both modes of CloudEvents apply, and an id counts once for each source", async () => {
  const { raw, drained, results } = await setUp();
  const send = (body, options) =>
    raw("default.lab.chart.s", typeof body === "string" ? body : JSON.stringify(body), options);
  const binary = headers();
  for (const [name, value] of Object.entries({
    "CE-SpecVersion": "1.0",
    "ce-id": "1",
    "ce-type": "result",
    "ce-source": "/c",
  })) {
    binary.set(name, value);
  }
  await send('\uFEFF{"id":"1",\r\n"type":"result","data":"plain"}\r\n');
  for (const source of ["/a", "/b", "/a"])
    await send({ specversion: "1.0", id: "1", source, type: "result", data: source });
  await send('"binary"', { headers: binary });
  await send({ id: "1", type: "result", data: "plain" });
  await send({ id: "2", type: "result", data: "no item", item: null });
  await send({ specversion: "1.0", id: "3", source: "/a", type: "result", data_base64: btoa('"encoded"') });
  await drained();
  expect(await results("s")).toEqual(["plain", "/a", "/b", "binary", "no item", "encoded"]);
});

test("names with dots, wildcards and spaces reach their own tenant and session", async () => {
  const { raw, result, drained, results, runtime } = await setUp();
  await raw(`${subjectToken("st. mary")}.lab.chart.${subjectToken("a.*.> é")}`, result(1));
  await drained();
  expect(await results("a.*.> é", runtime, "st. mary")).toEqual([1]);
});

test("a topic's messages reach every subscriber, in order with the messages sent to it directly", async () => {
  const { runtime, raw, result, publish, drained, results } = await setUp();
  for (const session of ["a", "b"]) {
    await runtime.send(callerOf("doctor"), { agent: "chart", session }, { type: "follow", data: "patient:4.2" });
  }
  const toTopic = (n) => raw(`default.lab._topic.${subjectToken("patient:4.2")}`, result(n));
  await Promise.all(upTo(60).map((n) => (n % 2 ? toTopic(n) : publish("a", n))));
  await drained();
  expect([await results("a"), await results("b")]).toEqual([upTo(60), upTo(60).filter((n) => n % 2)]);
});

test("what can never apply becomes a dead letter with its reason, and holds up nothing", async () => {
  const { raw, result, publish, drained, results, deadLetters } = await setUp();
  const event = (data) => `{"id":"${data.length}","type":"result","data":${data}}`;
  const hopeless = [
    ["default.lab.chart.s", "{not json", /not JSON/],
    ["default.lab.chart.s", Buffer.from([0x22, 0xff, 0x22]), /not JSON/],
    ["default.lab.chart.s", "null", /not valid/],
    ["default.lab.chart.s", '{"type":"result"}', /not valid: id/],
    ["default.lab.chart.s", '{"id":"x","type":"nonsense"}', /not an event/],
    ["default.lab.chart.s", '{"id":"y","type":"follow","data":"t"}', /None of your roles/],
    ["default.lab.chart.s", event(`"${"x".repeat(600_000)}"`), /larger than/],
    ["default.lab.chart.s", event(`${"[".repeat(5000)}${"]".repeat(5000)}`), /deep|nest/],
    ["default.doctor.chart.s", result(1), /not in the app's natsRoles/],
    ["default.lab.nobody.s", result(1), /agent/],
    ["default.lab.chart.a.b", result(1), /Write a dot/],
    ["default.lab.chart.%zz", result(1), /percent-encoded/],
    ["default.lab._topic.t", '{"id":"z","type":"nonsense"}', /No agent has an event/],
  ];
  for (const [subject, body] of [...hopeless, ...hopeless]) await raw(subject, body);
  await publish("s", 7);
  await drained();
  expect(await results("s")).toEqual([7]);
  await expect.poll(async () => (await deadLetters()).length).toBe(hopeless.length);
  const reasons = (await deadLetters()).map(({ summary }) => summary.reason);
  for (const [, , reason] of hopeless) expect(reasons).toContainEqual(expect.stringMatching(reason));
});

test("an operator replays a dead letter once its cause is gone", async () => {
  const { runtime, raw, result, publish, results, deadLetters } = await setUp();
  await raw("default.feed.chart.early", result(1));
  const letter = await until("it is a dead letter", async () => (await deadLetters())[0]);
  await publish("early", 0);
  await until("the session exists", () => results("early"));
  await runtime.ask(operator, letter, { type: "replay" });
  expect([await results("early"), await deadLetters()]).toEqual([[0, 1], []]);
});

test("each session's order holds, and nothing applies twice, while the reader changes and NATS restarts", async () => {
  const { runtime, join, servers, publish, drained, results } = await setUp();
  const sessions = ["a", "b", "c", "d"];
  const send = (numbers) => Promise.all(numbers.flatMap((n) => sessions.map((session) => publish(session, n))));
  await send(upTo(150));
  await runtime.halt();
  await send(upTo(300).slice(100));
  const second = await join();
  await until("the new reader is at work", async () => (await results("a", second.runtime))?.length > 0);
  await servers.nats.restart();
  const third = await join();
  await second.runtime.close();
  await drained();
  for (const session of sessions) expect(await results(session, third.runtime)).toEqual(upTo(300));
});

test("a session that cannot be loaded keeps its messages and blocks no other", async () => {
  const { runtime, join, servers, namespace, publish, drained, results } = await setUp();
  await publish("stuck", 0);
  await drained();
  await runtime.close();
  const [key] = await redisCommand(servers.redis, "keys", `${namespace}:*h:default/chart/stuck`);
  const head = await redisCommand(servers.redis, "hget", key, "head");
  await redisCommand(servers.redis, "hset", key, "head", "{broken");
  const second = await join();
  for (const n of [1, 2, 3]) await Promise.all([publish("stuck", n), publish("healthy", n)]);
  await drained();
  expect(await results("healthy", second.runtime)).toEqual([1, 2, 3]);
  await second.runtime.close();
  await redisCommand(servers.redis, "hset", key, "head", head);
  const third = await join();
  await third.runtime.view(callerOf("doctor"), { agent: "chart", session: "stuck" });
  expect(await results("stuck", third.runtime)).toEqual([0, 1, 2, 3]);
});

test("after NATS is wiped, what was acknowledged stands, and new messages apply though sequences restart", async () => {
  const { servers, raw, result, publish, drained, results } = await setUp();
  for (const n of [0, 1]) await publish("s", n);
  await drained();
  await servers.nats.wipe();
  for (const n of [1, 2, 3])
    await until("the stream is back", () => raw("default.lab.chart.s", result(n), { timeout: 300 }));
  await drained();
  expect(await results("s")).toEqual([0, 1, 2, 3]);
});

test("an effect publishes a CloudEvent that JetStream keeps for integrations", async () => {
  const { join, namespace, manager } = await setUp();
  const node = await join();
  const session = sessionOn(node, "chart");
  await node.runtime.ask(callerOf("doctor"), { agent: "chart", session }, { type: "announce", data: { ready: true } });
  const stored = await manager.streams.getMessage(streamName(namespace, "out"), { seq: 1 });
  expect(stored.subject).toBe(`${namespace}.out.default.chart.${session}.chart%2Eupdated`);
  expect(stored.json()).toEqual({
    specversion: "1.0",
    id: expect.any(String),
    source: `/default/chart/${session}`,
    type: "chart.updated",
    data: { ready: true },
  });
});

test("a message's trace context goes on its journal entry", async () => {
  const { runtime, raw, result, drained } = await setUp();
  const trace = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const marks = headers();
  marks.set("Traceparent", trace);
  await raw("default.lab.chart.s", result(1), { headers: marks });
  await drained();
  const [entry] = await runtime.journal(callerOf("auditor"), { agent: "chart", session: "s" });
  expect(entry.trace).toBe(trace);
});

test("on three NATS servers the stream has three copies, and order holds when one dies and the reader changes", async () => {
  const routes = [await freePort(), await freePort(), await freePort()].map((port) => `"nats://127.0.0.1:${port}"`);
  const brokers = await Promise.all(
    routes.map((route, at) =>
      startNats([
        `server_name: n${at}`,
        `cluster { name: c, listen: ${route.replace("nats://", "")}, routes: [${routes}] }`,
      ]),
    ),
  );
  onTestFinished(() => Promise.all(brokers.map((broker) => broker.stop())));
  const { servers, namespace, join } = newCluster(defineApp({ agents: [chart], natsRoles: ["lab"] }));
  const settings = { namespace, redisUrl: servers.redis.url, natsUrl: brokers.map(({ url }) => url).join() };
  const nats = await connect({ servers: brokers[2].url });
  onTestFinished(() => nats.close());
  await until("JetStream has a leader", () => jetstreamManager(nats, { timeout: 300 }));
  const first = await until("a node starts", () => join({ settings }));
  expect((await first.ports.outlet.find("in")).num_replicas).toBe(3);
  const publish = (n) =>
    until("it is taken", () =>
      jetstream(nats, { timeout: 500 }).publish(
        `${namespace}.in.default.lab.chart.s`,
        JSON.stringify({ id: `${n}`, type: "result", data: n }),
      ),
    );
  const second = await join({ settings });
  for (const n of upTo(90)) {
    await publish(n);
    if (n === 30) await first.runtime.halt();
    if (n === 60) await brokers[0].kill();
  }
  const results = () => second.runtime.admin.peek({ tenant: "default", agent: "chart", session: "s" });
  await until("the last has applied", async () => (await results()).state.results.includes(89));
  expect((await results()).state.results).toEqual(upTo(90));
});
