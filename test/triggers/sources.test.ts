import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { defineAgent, defineApp, fileChange, natsSubject, Schedules, schedule } from "troupe-runtime";
import { ATTENTION } from "troupe-runtime/engine";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { sharedServers } from "../support/cluster-nodes.ts";
import { lastOf, operator, sessionsOf, statesOf, textOf } from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

const clusterOf = sharedServers();

function listening(trigger) {
  const model = scriptedModel(() => "Done.");
  const app = defineApp({
    agents: [defineAgent({ name: "desk", instructions: "Help.", model, triggers: { trigger } })],
  });
  return { app, model, seen: () => model.requests.map((request) => lastOf(request).replace(/<[^>]*>/g, "")) };
}

async function publisher(url: string) {
  const nats = await connect({ servers: url });
  onTestFinished(() => nats.close());
  return (subject: string, text: string, msgID?: string) => jetstream(nats).publish(subject, text, { msgID });
}

test("five nodes that restart and register again fire each occurrence once", async () => {
  const { app, model } = listening(schedule({ every: "400ms", instruction: "Tick.", missed: "all", overlap: "allow" }));
  const { join } = clusterOf(app);
  const start = () => Promise.all([1, 2, 3, 4, 5].map(() => join()));
  const first = await start();
  await expect.poll(() => model.requests.length).toBeGreaterThan(2);
  await Promise.all(first.map(({ runtime }, at) => (at % 2 ? runtime.halt() : runtime.close({ timeout: "2s" }))));
  const before = model.requests.length;

  const [node] = await start();
  await expect.poll(() => model.requests.length).toBeGreaterThan(before + 4);
  const schedules = new Schedules(node.runtime, operator);
  await schedules.act("desk.trigger", "pause");
  await expect.poll(async () => (await schedules.get("desk.trigger")).running).toEqual([]);

  const times = [
    ...new Set(model.requests.map((request) => Date.parse(/scheduledFor="(.*?)"/.exec(textOf(request))[1]))),
  ].sort();
  expect(await statesOf(node, "desk")).toEqual(times.map(() => "idle"));
  expect(times).toEqual(times.map((_, at) => times[0] + at * 400));
});

test("two nodes share a NATS subject: each message starts one run, also after NATS is wiped", async () => {
  const map = ({ n }, { subject }) => n > 0 && { data: `${subject} ${n}` };
  const { app, seen } = listening(natsSubject({ subject: "alerts.>", instruction: "Look.", map }));
  const cluster = clusterOf(app);
  await Promise.all([cluster.join(), cluster.join()]);
  const publish = await publisher(cluster.servers.nats.url);

  for (const n of [1, 0, 2]) await publish("alerts.db", JSON.stringify({ n }), `id${n}`);
  await expect.poll(() => seen().sort()).toEqual(["alerts.db 1", "alerts.db 2"]);
  await cluster.servers.nats.wipe();
  const again = await publisher(cluster.servers.nats.url);
  await expect.poll(() => again("alerts.db", '{"n":1}', "id1")).toBeDefined();
  await again("alerts.web", '{"n":3}');

  await expect.poll(() => seen().sort()).toEqual(["alerts.db 1", "alerts.db 2", "alerts.web 3"]);
});

test("an embedded node reads what was published while it was down, and a message that breaks `map` holds up no other", async () => {
  const { url } = clusterOf(undefined).servers.nats;
  const { app, seen } = listening(
    natsSubject({ subject: "orders.*", url, instruction: "Look.", map: ({ order }) => ({ data: order.id }) }),
  );
  const s = await stage(app);
  await s.runtime.halt();
  const publish = await publisher(url);
  await publish("orders.new", "not JSON");
  await publish("orders.new", '{"order":{"id":"o7"}}');

  await s.restart();

  await expect.poll(seen).toEqual(["o7"]);
  expect((await s.runtime.list(operator, ATTENTION)).entries).toMatchObject([{ summary: { need: "deadLetter" } }]);
});

test("each change of a file starts one run, also one made while the node was down, and older files start none", async () => {
  const path = mkdtempSync(join(tmpdir(), "troupe-watched-"));
  onTestFinished(() => rmSync(path, { recursive: true }));
  writeFileSync(join(path, "old.txt"), "old");
  await delay(20);
  const { app, seen } = listening(
    fileChange({ path, instruction: "Read it.", map: (file) => ({ data: `${file.change} ${file.path}` }) }),
  );
  const s = await stage(app);

  writeFileSync(join(path, ".hidden"), "x");
  writeFileSync(join(path, "a.txt"), "a");
  await expect.poll(() => statesOf(s, "desk")).toEqual(["idle"]);
  await s.runtime.halt();
  writeFileSync(join(path, "b.txt"), "b");
  await s.restart();
  await expect.poll(seen).toHaveLength(2);
  rmSync(join(path, "a.txt"));

  await expect.poll(seen).toEqual(["written a.txt", "written b.txt", "removed a.txt"]);
  expect(await sessionsOf(s, "desk")).toHaveLength(3);
});
