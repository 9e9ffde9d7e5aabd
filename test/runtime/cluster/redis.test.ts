import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { clusterSettings } from "../../../src/runtime/cluster/settings.ts";
import { createRedisClient } from "../../../src/store/redis/client.ts";
import { idleHost, withServers, writeOf } from "../../support/cluster-ports.ts";
import {
  freePort,
  redisCommand,
  startNats,
  startRedis,
  startRedisCluster,
  startRedisSentinel,
  until,
} from "../../support/servers.ts";

const slot = { key: "session", shard: 0 };

async function serve(starting) {
  const servers = await withServers(starting);
  onTestFinished(() => servers.stop());
  return servers;
}

async function owner(servers, options = {}) {
  const ports = await servers.open({ shards: 4, ...options });
  await ports.ownership.start(idleHost);
  const commit = async (write) => (await ports.store.commit([writeOf(ports.ownership, write)]))[0];
  await until("the node holds every shard", () => ports.ownership.settled);
  return { ...ports, commit };
}

describe("a Redis that could lose acknowledged writes", () => {
  test.each([
    ["appendonly no", /appendonly is "no" and must be "yes"/],
    ["appendfsync everysec", /appendfsync is "everysec" and must be "always"/],
    ["no-appendfsync-on-rewrite yes", /no-appendfsync-on-rewrite is "yes"/],
    ["maxmemory-policy allkeys-lru", /maxmemory-policy is "allkeys-lru" and must be "noeviction"/],
    ['rename-command CONFIG ""', /does not allow CONFIG GET.*TROUPE_REDIS_DURABILITY=unchecked/],
  ])("is refused under %s, unless that is accepted explicitly", async (setting, message) => {
    const servers = await serve(startRedis([setting]));
    await expect(servers.open({})).rejects.toThrow(message);
    expect(await (await owner(servers, { durability: "unchecked" })).commit({})).toBe("stored");
  });

  test("gets no writes while a setting is weakened at run time", async () => {
    const servers = await serve(startRedis());
    const node = await owner(servers);
    await redisCommand(servers.redis, "config", "set", "appendfsync", "no");
    await expect.poll(() => node.problems().join()).toMatch(/appendfsync/);
    expect(await node.commit({})).toBe("unavailable");
    await redisCommand(servers.redis, "config", "set", "appendfsync", "always");
    await expect.poll(() => node.commit({})).toBe("stored");
  });
});

test("the first node fixes the number of shards, and a later storage format is refused", async () => {
  const servers = await serve(startRedis());
  await servers.open({ shards: 8 });
  expect((await servers.open({})).ownership.shards).toBe(8);
  await expect(servers.open({ shards: 9 })).rejects.toThrow(/holds 8 shards and TROUPE_SHARDS is 9/);
  await redisCommand(servers.redis, "set", "troupe:{cluster}layout", '{"format":99,"shards":8}');
  await expect(servers.open({})).rejects.toThrow(/storage format 99/);
});

test("a full Redis takes no part of a commit, still reads and erases, and recovers", async () => {
  const servers = await serve(startRedis());
  const node = await owner(servers);
  await node.commit({ key: "old" });
  await redisCommand(servers.redis, "config", "set", "maxmemory", "1");
  expect(await node.commit({ index: { k: "v" }, wakeAt: 1 })).toBe("unavailable");
  expect([await node.store.scan("", undefined, 5), await node.store.due([0], 5, 5)]).toEqual([[], []]);
  expect(await node.commit({ key: "old", position: 1, erase: true, hot: {} })).toBe("stored");
  await redisCommand(servers.redis, "config", "set", "maxmemory", "0");
  expect(await node.commit({})).toBe("stored");
});

test("a commit cut off by a crash is unknown and never sent again; the next fail at once; the node recovers", async () => {
  const servers = await serve(startRedis());
  const node = await owner(servers);
  await node.commit({ hot: { n: "1" } });
  process.kill(servers.redis.pid, "SIGSTOP");
  const cutOff = node.commit({ position: 1, hot: { n: "2" } });
  await servers.redis.kill();
  expect(await cutOff).toBe("unknown");
  expect(await node.commit({ position: 1 })).toBe("unavailable");
  await expect(node.store.load(slot)).rejects.toThrow(/unreachable/);
  expect(node.problems()).toContain("Redis is unreachable.");
  await servers.redis.start();
  await expect.poll(() => node.problems()).toEqual([]);
  expect(await node.store.load(slot)).toEqual({ position: 1, records: new Map([["n", "1"]]) });
  await expect.poll(() => node.commit({ position: 1 })).toBe("stored");
});

test("a node that is ahead of an emptied Redis cannot write, though the epoch repeats", async () => {
  const servers = await serve(startRedis());
  const node = await owner(servers);
  const before = writeOf(node.ownership, {});
  await servers.redis.wipe();
  const fence = await until("a new fence", () => node.ownership.fence(0) !== before.fence && node.ownership.fence(0));
  expect(fence.split(".")[0]).toBe(before.fence.split(".")[0]);
  expect(await node.store.commit([before])).toEqual(["fenced"]);
});

test("behind Sentinel, a write counts only once a replica has it, and outlives a failover", async () => {
  const servers = await serve(startRedisSentinel());
  const node = await owner(servers);
  const master = await servers.redis.master();
  const replica = servers.redis.servers.find((server) => server !== master);
  process.kill(replica.pid, "SIGSTOP");
  expect(await node.commit({ key: "unconfirmed" })).toBe("unknown");
  process.kill(replica.pid, "SIGCONT");
  expect(await node.commit({ hot: { n: "1" } })).toBe("stored");
  await servers.redis.failover();
  await expect.poll(() => node.commit({ position: 1, hot: { m: "2" } })).toBe("stored");
  expect([...(await node.store.load(slot)).records.keys()].sort()).toEqual(["m", "n"]);
  await master.kill();
  await expect.poll(() => node.problems().join()).toMatch(/0 replicas in step.*TROUPE_REDIS_REPLICAS/);
  expect(await node.commit({ position: 2 })).toBe("unavailable");
});

test("on Redis Cluster, shards spread over the masters, and a query fails while one is missing", async () => {
  const servers = await serve(startRedisCluster());
  const node = await owner(servers, { shards: 64 });
  for (const server of servers.redis.servers) expect(await redisCommand(server, "dbsize")).toBeGreaterThan(15);
  const shards = Array.from({ length: 64 }, (_, shard) => shard);
  await servers.redis.servers[1].kill();
  await expect(node.store.scan("", undefined, 10)).rejects.toThrow();
  expect(node.problems()).toContain("Redis is unreachable.");
  await servers.redis.servers[1].start();
  await until("every master answers", () => node.store.scan("", undefined, 10));
  for (const shard of shards) await expect.poll(() => node.commit({ shard })).toBe("stored");
});

test("on Redis Cluster, writes follow a replica that is promoted", async () => {
  const servers = await serve(startRedisCluster());
  const [master] = servers.redis.servers;
  const gossipPort = await freePort();
  const replica = await startRedis(["cluster-enabled yes", `cluster-port ${gossipPort}`]);
  onTestFinished(() => replica.stop());
  for (const server of servers.redis.servers) {
    await redisCommand(server, "cluster", "meet", "127.0.0.1", replica.port, gossipPort);
  }
  const masterId = await redisCommand(master, "cluster", "myid");
  await until("it follows", () => redisCommand(replica, "cluster", "replicate", masterId));
  await until("it is in step", async () => /state=online/.test(await redisCommand(master, "info", "replication")));
  const node = await owner(servers, { shards: 8 });
  const shards = Array.from({ length: 8 }, (_, shard) => shard);
  for (const shard of shards) expect(await node.commit({ shard })).toBe("stored");
  for (const voter of servers.redis.servers) {
    await until("it is known", async () => /slave/.test(await redisCommand(voter, "cluster", "nodes")));
  }
  // An election can fail while gossip is still spreading, and Redis does not try again. A takeover needs no votes.
  await until("the replica knows every slot", async () =>
    /state:ok/.test(await redisCommand(replica, "cluster", "info")),
  );
  await redisCommand(replica, "cluster", "failover", "takeover");
  await until("the roles have changed", async () => (await redisCommand(master, "role"))[0] === "slave");
  for (const shard of shards) await expect.poll(() => node.commit({ shard, position: 1 })).toBe("stored");
});

test("REDIS_URL and NATS_URL carry TLS and a private authority, and REDIS_URL a user and a password", async () => {
  const folder = mkdtempSync(join(tmpdir(), "troupe-tls-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem";
  const subject = "-subj /CN=redis -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", `${request} ${subject}`.split(" "), { cwd: folder, stdio: "pipe" });
  const port = await freePort();
  const tls = [`tls-port ${port}`, `tls-cert-file ${folder}/cert.pem`, `tls-key-file ${folder}/key.pem`];
  const users = ["tls-auth-clients no", "user default off", "user app on >p@ss/,word ~* &* +@all"];
  const servers = await serve(startRedis([...tls, ...users]));
  const url = (password, query) => `rediss://app:${encodeURIComponent(password)}@127.0.0.1:${port}/2${query}`;
  const trusting = `?ca=${folder}/cert.pem`;
  expect(await (await owner(servers, { redisUrl: url("p@ss/,word", trusting) })).commit({})).toBe("stored");
  await expect(servers.open({ redisUrl: url("p@ss/,word", "") })).rejects.toThrow(/certificate/);
  await expect(servers.open({ redisUrl: url("wrong", trusting) })).rejects.toThrow(/WRONGPASS/);

  const nats = await startNats([`tls { cert_file: "${folder}/cert.pem", key_file: "${folder}/key.pem" }`]);
  onTestFinished(() => nats.stop());
  const open = (query) =>
    servers.open({ redisUrl: url("p@ss/,word", trusting), natsUrl: nats.url.replace("nats", "tls") + query });
  expect((await open(trusting)).outlet.nats.info.tls_required).toBe(true);
  await expect(open("")).rejects.toThrow(/NATS_URL.*certificate/);
});

test("a server that is not there is named at start", async () => {
  const servers = await serve(startRedis());
  const closed = `127.0.0.1:${await freePort()}`;
  await expect(servers.open({ redisUrl: `redis://${closed}` })).rejects.toThrow(/REDIS_URL.*ECONNREFUSED/);
  await expect(servers.open({ redisUrl: `redis+cluster://${closed}` })).rejects.toThrow(/REDIS_URL/);
  await expect(servers.open({ natsUrl: `nats://${closed}` })).rejects.toThrow(/NATS_URL/);
});

test.each([
  ["localhost:6379", /must look like redis:\/\//],
  ["http://:secret@localhost", /scheme is one of/],
  ["redis://:secret#1@localhost", /percent-encoded/],
  ["redis://:secret@a:1,b:2", /Several hosts/],
  ["redis+sentinel://:secret@a:1", /must name the master/],
  ["redis://:secret@a/main", /database/],
])("the URL %s is refused with its cause and without its password", (url, message) => {
  expect(() => createRedisClient(url, "fail-fast")).toThrow(message);
  expect(() => createRedisClient(url, "fail-fast")).not.toThrow(/secret/);
});

test("settings are read in any letter case, and a bad one is named", () => {
  const env = { REDIS_URL: "redis://a\r\n", NATS_URL: "nats://b", TROUPE_SHARDS: "" };
  const settings = clusterSettings({ ...env, TROUPE_REDIS_DURABILITY: "Unchecked" });
  expect(settings).toEqual({ redisUrl: "redis://a", natsUrl: "nats://b", durability: "unchecked" });
  expect(() => clusterSettings({ ...env, TROUPE_SHARDS: "many" })).toThrow(/TROUPE_SHARDS must be a whole number/);
  expect(() => clusterSettings({})).toThrow(/REDIS_URL must be set.*NATS_URL must be set/);
});
