import { expect, onTestFinished, test } from "vitest";
import { diagnoseCluster } from "../../../src/runtime/cluster/doctor.ts";
import { idleHost, withServers } from "../../support/cluster-ports.ts";
import { freePort, redisCommand, startNats, startRedis, until } from "../../support/servers.ts";

async function setUp(config = []) {
  const servers = await withServers(startRedis(config));
  onTestFinished(() => servers.stop());
  const env = { REDIS_URL: servers.redis.url, NATS_URL: servers.nats.url };
  const report = async (more = {}) =>
    (await diagnoseCluster({ ...env, ...more }))
      .map(({ level, check, message }) => `${level} ${check}: ${message}`)
      .join("\n");
  return { servers, report };
}

test("the doctor passes sound servers, lists the nodes, names the remaining risks and writes nothing", async () => {
  const { servers, report } = await setUp();
  expect(await report()).not.toMatch(/^fail/m);
  expect(await redisCommand(servers.redis, "dbsize")).toBe(0);
  const node = await servers.open({ roles: ["actors"] });
  await node.ownership.start(idleHost);
  await node.outlet.ensure("in");
  await until("the node holds every shard", () => node.ownership.settled);
  const text = await report();
  expect(text).toMatch(/^ok redis: Node .* \(actors; app version 0\) last held 64 shards/m);
  expect(text).toMatch(/^warn redis: .* has no replica/m);
  expect(text).toMatch(/^warn nats: The stream TROUPE_IN is on the disks of 1 /m);
  expect(text).toMatch(/^warn nats: .*sync_interval/m);
});

test("the doctor reports each server's faults without stopping at the first", async () => {
  const { servers, report } = await setUp(["appendfsync everysec", "maxmemory 1"]);
  await servers.nats.kill();
  const text = await report();
  expect(text).toMatch(/^fail redis: .*appendfsync is "everysec"/m);
  expect(text).toMatch(/^fail redis: .*of its maxmemory/m);
  expect(text).toMatch(/^fail nats: Cannot reach/m);
  expect(await report({ TROUPE_REDIS_DURABILITY: "unchecked" })).toMatch(/^warn redis: .*appendfsync/m);
  expect(await report({ NATS_URL: "" })).toMatch(/^fail settings: NATS_URL must be set/);
});

test("the doctor reads JetStream's fsync policy from the monitoring port", async () => {
  const port = await freePort();
  const nats = await startNats([`http: "127.0.0.1:${port}"`]);
  onTestFinished(() => nats.stop());
  const { report } = await setUp();
  const text = await report({ NATS_URL: nats.url, NATS_MONITOR_URL: `http://127.0.0.1:${port}` });
  expect(text).toMatch(/^warn nats: JetStream's sync_interval .* is not "always"/m);
});
