import { type ChildProcess, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { findProgram, type ProgramName } from "./server-programs.ts";

const HOST = "127.0.0.1";
const TIMEOUT_MS = 60_000;
const running = new Set<ChildProcess>();
process.on("exit", () => {
  for (const child of running) child.kill("SIGKILL");
});

/** Picks from below the ephemeral range, so that no outgoing connection takes the port of a server that is down. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(12_000, 32_000);
    const probe = createServer().listen(port, HOST);
    try {
      await once(probe, "listening");
    } catch {
      continue;
    }
    await once(probe.close(), "close");
    return port;
  }
  throw new Error("No free port was found.");
}

/** Polls until `check` gives something truthy. A throw counts as not yet. */
export async function until<T>(what: string, check: () => T | Promise<T>): Promise<NonNullable<T>> {
  let cause: unknown;
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await sleep(20)) {
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
  }
  throw new Error(`Gave up waiting until ${what}.`, { cause });
}

/** A real server on loopback, with a folder of its own. It keeps its port across restarts. */
export class Server {
  readonly port: number;
  readonly url: string;
  readonly #program: ProgramName;
  readonly #folder = mkdtempSync(join(tmpdir(), "troupe-server-"));
  readonly #data = join(this.#folder, "data");
  readonly #args: readonly string[];
  #child: ChildProcess | undefined;

  constructor(program: ProgramName, port: number, config: readonly string[], flags: readonly string[] = []) {
    const file = join(this.#folder, "server.conf");
    writeFileSync(file, `${config.join("\n")}\n`);
    this.#program = program;
    this.#args = program === "nats-server" ? ["-c", file, ...flags] : [file, ...flags];
    this.port = port;
    this.url = `${program === "nats-server" ? "nats" : "redis"}://${HOST}:${port}`;
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  async start(): Promise<this> {
    mkdirSync(this.#data, { recursive: true });
    const { command, env } = findProgram(this.#program);
    const child = spawn(command, this.#args, { cwd: this.#data, env, stdio: ["ignore", "pipe", "pipe"] });
    this.#child = child;
    running.add(child);
    child.once("exit", () => running.delete(child));
    let log = "";
    await new Promise<void>((resolve, reject) => {
      const read = (chunk: Buffer): void => {
        log = (log + chunk).slice(-4000);
        if (/Ready to accept connections|Sentinel ID is|Server is ready/.test(log)) resolve();
      };
      child.stdout.on("data", read);
      child.stderr.on("data", read);
      child.once("error", reject).once("close", () => reject(new Error(`${this.#program} stopped:\n${log}`)));
    });
    return this;
  }

  /** kill -9. The data stays. */
  async kill(): Promise<void> {
    const child = this.#child;
    if (!child || !running.has(child)) return;
    child.kill("SIGKILL");
    await once(child, "exit");
  }

  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /** Restarts with no data. */
  async wipe(): Promise<void> {
    await this.kill();
    rmSync(this.#data, { recursive: true, force: true });
    await this.start();
  }

  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.#folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** Another process can take a free port before the server binds it, so the start is repeated on another. */
export async function onFreePort<T>(start: (port: number) => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start(await freePort());
    } catch (error) {
      if (attempt === 5 || !/address already in use/i.test((error as Error).message)) throw error;
    }
  }
}

/** Starts NATS with JetStream. `config` lines are added to its configuration file. */
export async function startNats(config: readonly string[] = []): Promise<Server> {
  return onFreePort((port) =>
    new Server("nats-server", port, [`listen: "${HOST}:${port}"`, ...config], ["-js", "-sd", "."]).start(),
  );
}

/** Starts a Redis that fsyncs every write. `config` lines override the defaults. */
export async function startRedis(config: readonly string[] = []): Promise<Server> {
  const durable = ["appendonly yes", "appendfsync always", 'save ""', "repl-diskless-sync-delay 0"];
  return onFreePort((port) =>
    new Server("redis-server", port, [`bind ${HOST}`, `port ${port}`, ...durable, ...config]).start(),
  );
}

/** Runs one command on a connection of its own. */
export async function redisCommand(server: Server, name: string, ...args: (string | number)[]): Promise<unknown> {
  const redis = new Redis(server.url, { protocol: 2, retryStrategy: null }).on("error", () => {});
  try {
    return await redis.call(name, ...args);
  } finally {
    redis.disconnect();
  }
}

export interface RedisGroup {
  /** A `REDIS_URL` for the whole group. */
  readonly url: string;
  readonly servers: readonly Server[];
  stop(): Promise<void>;
}

function group(url: string, servers: readonly Server[], others: readonly Server[] = []): RedisGroup {
  return { url, servers, stop: async () => void (await Promise.all([...others, ...servers].map((s) => s.stop()))) };
}

/** Starts a Redis Cluster of three masters. */
export async function startRedisCluster(): Promise<RedisGroup> {
  const gossipPorts: number[] = [];
  const startMaster = (at: number): Promise<Server> =>
    onFreePort((port) => {
      gossipPorts[at] = port;
      return startRedis(["cluster-enabled yes", `cluster-port ${port}`]);
    });
  const servers = await Promise.all([0, 1, 2].map(startMaster));
  for (const [at, server] of servers.entries()) {
    await redisCommand(server, "cluster", "addslotsrange", at * 5462, Math.min(16383, at * 5462 + 5461));
    for (const [other, peer] of servers.slice(0, at).entries()) {
      await redisCommand(server, "cluster", "meet", HOST, peer.port, gossipPorts[other] ?? 0);
    }
  }
  for (const server of servers) {
    await until("the cluster forms", async () => /state:ok/.test(`${await redisCommand(server, "cluster", "info")}`));
  }
  return group(`redis+cluster://${servers.map(({ port }) => `${HOST}:${port}`).join(",")}`, servers);
}

export interface SentinelGroup extends RedisGroup {
  master(): Promise<Server>;
  /** Resolves when the master has a replica in step with it that the sentinel knows of. */
  healthy(): Promise<void>;
  /** Kills the master, waits for the sentinel to promote the replica, and brings the old master back as a replica. */
  failover(): Promise<void>;
  /** Promotes the replica while the master lives and still takes writes, as after a partition. */
  switchover(): Promise<void>;
}

/** Starts a master, a replica and a sentinel. */
export async function startRedisSentinel(): Promise<SentinelGroup> {
  const first = await startRedis();
  const servers = [first, await startRedis([`replicaof ${HOST} ${first.port}`])];
  const replicating = async (server: Server): Promise<boolean> =>
    /state=online/.test(`${await redisCommand(server, "info", "replication")}`);
  await until("the replica is in step", () => replicating(first));
  const watch = [
    `monitor main ${HOST} ${first.port} 1`,
    "down-after-milliseconds main 2000",
    "failover-timeout main 3000",
  ];
  const config = [`bind ${HOST}`, ...watch.map((line) => `sentinel ${line}`)];
  const sentinel = await onFreePort((port) =>
    new Server("redis-server", port, [`port ${port}`, ...config], ["--sentinel"]).start(),
  );

  const master = (): Promise<Server> =>
    until("the sentinel names a master", async () => {
      const address = (await redisCommand(sentinel, "sentinel", "get-master-addr-by-name", "main")) as string[];
      return servers.find((server) => server.port === Number(address[1]));
    });
  const healthy = async (): Promise<void> => {
    await until("the master has its replica", async () => {
      const seen = `${await redisCommand(sentinel, "sentinel", "replicas", "main")}`;
      return /flags,slave,.*master-link-status,ok/.test(seen) && (await replicating(await master()));
    });
  };
  const replace = async (depose: (old: Server) => Promise<unknown>, revive: (old: Server) => Promise<unknown>) => {
    await healthy();
    const old = await master();
    await depose(old);
    const next = await until("the replica is promoted", async () => ((await master()) === old ? undefined : master()));
    await revive(old);
    await until("the old master follows", () => redisCommand(old, "replicaof", HOST, next.port));
  };
  const failover = (): Promise<void> =>
    replace(
      (old) => old.kill(),
      (old) => old.start(),
    );
  const promote = () => until("the sentinel agrees", () => redisCommand(sentinel, "sentinel", "failover", "main"));
  const switchover = (): Promise<void> => replace(promote, () => sleep(1000));
  await healthy();
  return {
    ...group(`redis+sentinel://${HOST}:${sentinel.port}/main`, servers, [sentinel]),
    master,
    healthy,
    failover,
    switchover,
  };
}
