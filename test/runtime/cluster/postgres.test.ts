import { execFileSync } from "node:child_process";
import { chownSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { diagnoseCluster } from "../../../src/runtime/cluster/doctor.ts";
import { clusterSettings } from "../../../src/runtime/cluster/settings.ts";
import { collector } from "../../ports/queue-suite.ts";
import { freshNamespace, idleHost, type Servers, withServers, writeOf } from "../../support/cluster-ports.ts";
import { Postgres, type PostgresPair, startPostgres, startPostgresPair } from "../../support/server-postgres.ts";
import { freePort, until } from "../../support/servers.ts";

const slot = { key: "session", shard: 0 };

async function owner(servers, options = {}) {
  const namespace = freshNamespace();
  const ports = await servers.open({ shards: 4, namespace, ...options });
  await ports.ownership.start(idleHost);
  const commit = async (write) => (await ports.store.commit([writeOf(ports.ownership, write)]))[0];
  await until("the node holds every shard", () => ports.ownership.settled);
  return { ...ports, commit, namespace, schema: `troupe_${namespace}` };
}

async function doctor(servers, env = {}) {
  const findings = await diagnoseCluster({ ...servers.env, ...env });
  return findings.map(({ level, check, message }) => `${level} ${check}: ${message}`).join("\n");
}

/** Jobs may be lost around an outage, so it offers one until a worker has it, as an owner does. */
async function delivers(node, worker, effect) {
  await until("a job is delivered", () => {
    node.queue.push("tools", { session: "session", effect });
    return worker.effects.includes(effect);
  });
}

describe("on one PostgreSQL", () => {
  let servers: Servers<Postgres>;
  beforeAll(async () => {
    servers = await withServers(startPostgres());
  });
  afterEach(() => servers.closeNodes());
  afterAll(() => servers.stop());

  async function change(setting, value) {
    await servers.store.set(setting, value);
    onTestFinished(() => servers.store.set(setting, "on"));
  }

  async function databaseOf(role, options = "") {
    await servers.store.query(`create role ${role} login`);
    await servers.store.query(`create database ${role} owner ${role} ${options}`);
    return `postgres://${role}@127.0.0.1:${servers.store.port}/${role}`;
  }

  test("nodes that start at once on an empty database make the tables once, with no superuser", async () => {
    const postgresUrl = await databaseOf("app");
    const nodes = await Promise.all([1, 2, 3, 4, 5].map(() => servers.open({ postgresUrl, shards: 8 })));
    expect(nodes.map(({ ownership }) => ownership.shards)).toEqual([8, 8, 8, 8, 8]);
    await servers.closeNodes();
    await servers.store.query("revoke create on database app from app");
    expect(await (await owner(servers, { postgresUrl, namespace: "troupe", shards: 8 })).commit({})).toBe("stored");
    await expect(servers.open({ postgresUrl, namespace: "other" })).rejects.toThrow(/Grant it CREATE on the database/);
  });

  test("the first node fixes the number of shards, and later tables or a later format are refused", async () => {
    const { namespace, schema } = await owner(servers);
    expect((await servers.open({ namespace })).ownership.shards).toBe(4);
    await expect(servers.open({ namespace, shards: 9 })).rejects.toThrow(/holds 4 shards and TROUPE_SHARDS is 9/);
    await servers.store.query(`update ${schema}.layout set format = 99`);
    await expect(servers.open({ namespace })).rejects.toThrow(/storage format 99/);
    await servers.store.query(`update ${schema}.layout set migrations = 99`);
    await expect(servers.open({ namespace })).rejects.toThrow(/tables of version 99/);
  });

  test.each(["fsync", "full_page_writes", "synchronous_commit"])(
    "%s = off stops a running node's writes and refuses a new node, unless that is accepted explicitly",
    async (setting) => {
      const node = await owner(servers);
      const message = new RegExp(`${setting} is "off" and must be "on".*TROUPE_POSTGRES_DURABILITY=unchecked`);
      await change(setting, "off");
      await expect.poll(() => node.problems().join()).toMatch(message);
      expect(await node.commit({})).toBe("unavailable");
      await expect(servers.open({})).rejects.toThrow(message);
      expect(await doctor(servers)).toMatch(new RegExp(`^fail postgres: .*${setting}`, "m"));
      expect(await (await owner(servers, { postgresDurability: "unchecked" })).commit({})).toBe("stored");
      await servers.store.set(setting, "on");
      await expect.poll(() => node.commit({})).toBe("stored");
    },
  );

  test("a standby that commits do not wait for is refused, unless it is declared never to be promoted", async () => {
    const standby = await new Postgres().follow(servers.store);
    onTestFinished(() => standby.stop());
    const postgresUrl = await databaseOf("reporting");
    await expect(servers.open({ postgresUrl })).rejects.toThrow(/synchronous_standby_names is empty/);
    expect(await (await owner(servers, { postgresUrl, postgresDurability: "local" })).commit({})).toBe("stored");
    await expect(servers.open({ postgresUrl: standby.url })).rejects.toThrow(/is a standby/);
  });

  test("a value that PostgreSQL cannot hold fails its own session alone", async () => {
    const { store, ownership } = await owner(servers);
    const writes = [{ key: "a" }, { key: "b", cold: { x: "\0" } }, { key: "c" }];
    const verdicts = await store.commit(writes.map((write) => writeOf(ownership, write)));
    expect(verdicts).toEqual(["stored", "unavailable", "stored"]);
  });

  test("a new fence waits for a commit that is under way, so the next owner reads what the last one wrote", async () => {
    const node = await owner(servers);
    const next = await servers.open({ namespace: node.namespace });
    await servers.store.query(`
      create function ${node.schema}.slow() returns trigger language plpgsql as 'begin perform pg_sleep(0.5); return new; end';
      create trigger slow before insert on ${node.schema}.cold for each row execute function ${node.schema}.slow()`);
    const committing = node.commit({ cold: { x: "1" } });
    const sleeping = "select from pg_stat_activity where wait_event = 'PgSleep'";
    await until("the commit is under way", async () => (await servers.store.query(sleeping)).length > 0);
    await until("the fence is replaced", () => next.store.raiseFence(0));
    expect((await next.store.load(slot)).position).toBe(1);
    expect([await committing, await node.commit({ position: 1 })]).toEqual(["stored", "fenced"]);
  });

  test("a commit cut off by kill -9 is unknown and never sent again; the next fail at once; the node recovers", async () => {
    const node = await owner(servers);
    const worker = collector();
    await node.queue.consume("tools", worker);
    await node.commit({ hot: { n: "1" } });
    servers.store.signal("SIGSTOP");
    const cutOff = node.commit({ position: 1, hot: { n: "2" } });
    await servers.store.kill();
    expect(await cutOff).toBe("unknown");
    expect(await node.commit({ position: 1 })).toBe("unavailable");
    await expect(node.store.load(slot)).rejects.toThrow();
    expect(node.problems()).toContain("PostgreSQL is unreachable.");
    node.queue.push("tools", { session: "session", effect: "lost" });
    await servers.store.start();
    await expect.poll(() => node.problems()).toEqual([]);
    expect(await node.store.load(slot)).toEqual({ position: 1, records: new Map([["n", "1"]]) });
    await expect.poll(() => node.commit({ position: 1 })).toBe("stored");
    await delivers(node, worker, "after");
    expect(await node.queue.permit("model", { concurrency: 1 }, new AbortController().signal)).toBeTypeOf("function");
  });

  test("under churn the tables stop growing, and no statement reads a whole table", async () => {
    const node = await owner(servers);
    const keys = Array.from({ length: 200 }, (_, n) => `s${n}`);
    const text = "x".repeat(300);
    let position = 0;
    const churn = async (rounds) => {
      for (const last = position + rounds; position < last; position++) {
        const [now, before] = [`e${position}`, `e${position - 1}`];
        const writes = keys.map((key) =>
          writeOf(node.ownership, {
            key,
            position,
            hot: { head: text + position, [now]: text, [before]: null },
            index: { [`${key}/${now}`]: "", [`${key}/${before}`]: null },
            wakeAt: position % 2 ? null : position,
          }),
        );
        expect(new Set(await node.store.commit(writes))).toEqual(new Set(["stored"]));
        await Promise.all([node.store.load({ key: "s1", shard: 0 }), node.store.due([0], 0, 1)]);
        // What autovacuum does once a minute.
        if (position % 10 === 0) await servers.store.query(`vacuum analyze ${tables.join()}`);
      }
      const sizes = "select sum(pg_total_relation_size(name))::int as bytes from unnest($1::text[]) name";
      return (await servers.store.query(sizes, [tables]))[0].bytes;
    };
    const tables = ["sessions", "hot", "cold", "entries", "wakeups"].map((table) => `${node.schema}.${table}`);
    const warm = await churn(40);
    expect(await churn(80)).toBeLessThan(warm * 1.3);

    await servers.closeNodes();
    const counts = `select sum(seq_tup_read)::int as scanned, sum(n_tup_hot_upd)::int as "inPlace"
      from pg_stat_user_tables where relid = any ($1::regclass[])`;
    const read = async () => (await servers.store.query(counts, [tables]))[0];
    await expect.poll(async () => (await read()).inPlace).toBeGreaterThan(0.9 * keys.length * position);
    expect((await read()).scanned).toBe(0);
  });

  test("BullMQ keeps no finished job, and only its latest events", async () => {
    const { queue, namespace } = await owner(servers);
    const worker = collector();
    await queue.consume("tools", worker);
    for (let n = 0; n < 400; n++) {
      queue.push("tools", { session: "session", effect: `${n}` });
      await sleep(0);
    }
    await expect.poll(() => worker.effects.length).toBe(400);
    const rowsIn = async (table) =>
      (await servers.store.query(`select from bullmq.${table} where queue = $1`, [`${namespace}.tools`])).length;
    await expect.poll(() => rowsIn("job")).toBe(0);
    expect(await rowsIn("event")).toBeLessThan(400);
  });

  test("the doctor passes a sound server, lists the nodes, names the remaining risks and writes nothing", async () => {
    expect(await doctor(servers, { TROUPE_NAMESPACE: "unused" })).toMatch(/^ok postgres: No node has started/m);
    expect(await servers.store.query("select from pg_namespace where nspname = 'troupe_unused'")).toEqual([]);
    const { namespace } = await owner(servers, { roles: ["actors"] });
    await change("autovacuum", "off");
    const text = await doctor(servers, { TROUPE_NAMESPACE: namespace });
    expect(text).not.toMatch(/^fail|redis/m);
    expect(text).toMatch(/^ok postgres: Node .* \(actors; app version 0\) last held 4 shards/m);
    expect(text).toMatch(/^warn postgres: .* has no standby/m);
    expect(text).toMatch(/^warn postgres: .* does not run autovacuum/m);
  });

  test("a server that is not there, a wrong encoding and a wrong URL are named at start, without the password", async () => {
    const open = (postgresUrl) => servers.open({ postgresUrl });
    const closed = `127.0.0.1:${await freePort()}`;
    await expect(open(`postgres://u:secret@${closed}/db`)).rejects.toThrow(/TROUPE_POSTGRES_URL.*ECONNREFUSED/);
    await expect(open(`postgres://u:secret@${closed},${closed}/db`)).rejects.toThrow(
      /^(?!.*secret).*no server is the primary/,
    );
    await expect(open("mysql://u:secret@127.0.0.1")).rejects.toThrow(/^(?!.*secret)TROUPE_POSTGRES_URL must look like/);
    await expect(open(await databaseOf("latin", "template template0 encoding 'LATIN1'"))).rejects.toThrow(/needs UTF8/);
  });

  test("the URL carries TLS with a private authority, and a password with special characters", async () => {
    const { folder, port } = servers.store;
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -out server.crt";
    const subject = "-subj /CN=localhost -addext subjectAltName=DNS:localhost";
    execFileSync("openssl", `${request} ${subject}`.split(" "), { cwd: folder, stdio: "pipe" });
    chownSync(join(folder, "server.key"), statSync(folder).uid, statSync(folder).gid);
    await databaseOf("secure");
    await servers.store.query("alter role secure password 'p@ss/,word'");
    writeFileSync(
      join(folder, "pg_hba.conf"),
      `hostssl secure secure 127.0.0.1/32 scram-sha-256\n${readFileSync(join(folder, "pg_hba.conf"))}`,
    );
    await servers.store.set("ssl", "on");
    const url = (password, query) =>
      `postgresql://secure:${encodeURIComponent(password)}@localhost:${port}/secure?sslmode=verify-full${query}`;
    const trusting = `&sslrootcert=${folder}/server.crt`;
    expect(await (await owner(servers, { postgresUrl: url("p@ss/,word", trusting) })).commit({})).toBe("stored");
    await expect(servers.open({ postgresUrl: url("p@ss/,word", "") })).rejects.toThrow(/certificate/);
    await expect(servers.open({ postgresUrl: url("wrong", trusting) })).rejects.toThrow(/password authentication/);
  });
});

describe("with a synchronous standby", () => {
  let servers: Servers<PostgresPair>;
  beforeAll(async () => {
    servers = await withServers(startPostgresPair());
  });
  afterEach(() => servers.closeNodes());
  afterAll(() => servers.stop());

  test("a write counts only once the standby has it, even if its wait is cancelled", async () => {
    const node = await owner(servers);
    servers.store.standby().signal("SIGSTOP");
    onTestFinished(() => servers.store.standby().signal("SIGCONT"));
    const waiting = "from pg_stat_activity where wait_event = 'SyncRep'";
    const ask = (text) => servers.store.primary().query(text);
    const cancelled = node.commit({ key: "cancelled" });
    await until(
      "the wait is cancelled",
      async () => (await ask(`select pg_cancel_backend(pid) ${waiting}`)).length > 0,
    );
    expect(await cancelled).toBe("unknown");
    await expect.poll(() => node.commit({ key: "unconfirmed" })).toBe("unknown");
    // The connection that was given up does not stay behind on the server.
    await expect.poll(() => ask(`select ${waiting} and query like '%commit_writes%'`)).toEqual([]);
    servers.store.standby().signal("SIGCONT");
    await expect.poll(() => node.commit({})).toBe("stored");
  });

  test("every acknowledged write outlives kill -9 and a promotion, and the node follows", async () => {
    const node = await owner(servers);
    const worker = collector();
    await node.queue.consume("tools", worker);
    const acknowledged = [];
    let writing = true;
    const writer = (async () => {
      for (let n = 0; writing; n++) {
        if ((await node.commit({ key: `s${n}` })) === "stored") acknowledged.push(`s${n}`);
        else await sleep(20);
      }
    })();
    await until("writes are under way", () => acknowledged.length > 20);
    await servers.store.failover();
    const before = acknowledged.length;
    await until("writes go on", () => acknowledged.length > before + 20);
    writing = false;
    await writer;
    const loaded = await Promise.all(acknowledged.map((key) => node.store.load({ key, shard: 0 })));
    expect(loaded.filter(({ position }) => position !== 1)).toEqual([]);
    await delivers(node, worker, "after");
  });

  test("a primary that was replaced while it lives acknowledges nothing, and the node leaves it", async () => {
    const node = await owner(servers);
    const worker = collector();
    await node.queue.consume("tools", worker);
    const promoted = servers.store.standby();
    await promoted.query("select pg_promote()");
    await expect.poll(() => node.problems().join()).toContain(`:${promoted.port} has 0 synchronous standbys connected`);
    expect(await node.commit({})).not.toBe("stored");
    await promoted.set("synchronous_standby_names", "");
    await expect.poll(() => node.commit({})).toBe("stored");
    expect(await promoted.query(`select key from ${node.schema}.sessions`)).toEqual([{ key: "session" }]);
    await delivers(node, worker, "after");
  });
});

test("a cluster has one store", () => {
  const env = { TROUPE_POSTGRES_URL: "postgres://a", NATS_URL: "nats://b" };
  expect(clusterSettings({ ...env, REDIS_URL: " ", TROUPE_POSTGRES_DURABILITY: "Local" })).toEqual({
    postgresUrl: "postgres://a",
    natsUrl: "nats://b",
    postgresDurability: "local",
  });
  expect(() => clusterSettings({ ...env, REDIS_URL: "redis://c" })).toThrow(/Both REDIS_URL and TROUPE_POSTGRES_URL/);
});
