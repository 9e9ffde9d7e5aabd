import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chownSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { findPostgres } from "./server-programs.ts";
import { onFreePort, until } from "./servers.ts";

const HOST = "127.0.0.1";
const NOBODY = 65_534;
/** PostgreSQL refuses to run as root. */
const USER = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
const SETTINGS = [
  `listen_addresses = '${HOST}'`,
  "unix_socket_directories = ''",
  // Shared memory in files is removed with the folder, even after a `kill -9`.
  "dynamic_shared_memory_type = mmap",
  "wal_keep_size = 256MB",
  "wal_retrieve_retry_interval = 100ms",
  "lc_messages = 'C'",
  "jit = off",
];

const running = new Set<ChildProcess>();
process.on("exit", () => {
  for (const child of running) child.kill("SIGQUIT");
});

/** A real PostgreSQL on loopback, with a folder of its own. It keeps its port across restarts. */
export class Postgres {
  readonly folder = mkdtempSync(join(tmpdir(), "troupe-postgres-"));
  port = 0;
  #child: ChildProcess | undefined;

  constructor() {
    if (USER) chownSync(this.folder, USER.uid, USER.gid);
  }

  /** The superuser's URL. */
  get url(): string {
    return `postgres://postgres@${HOST}:${this.port}/postgres`;
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  /** Runs one of PostgreSQL's programs as the server's user, and gives what it printed. */
  async runProgram(program: string, ...args: string[]): Promise<string> {
    const { bin, env } = findPostgres();
    const options = { ...USER, env, cwd: this.folder, maxBuffer: 2 ** 28 };
    return (await promisify(execFile)(join(bin, program), args, options)).stdout;
  }

  /** Runs SQL on a connection of its own, and gives the rows. */
  async query(text: string, values?: unknown[]): Promise<pg.QueryResultRow[]> {
    const client = new pg.Client(this.url).on("error", () => {});
    await client.connect();
    try {
      return (await client.query(text, values)).rows;
    } finally {
      await client.end();
    }
  }

  /** Changes a setting of the running server. */
  async set(name: string, value: string): Promise<void> {
    await this.query(`alter system set ${name} = ${pg.escapeLiteral(value)}`);
    await this.query("select pg_reload_conf()");
    await until(`${name} has changed`, async () => (await this.query(`show ${name}`))[0]?.[name] === value);
  }

  async start(): Promise<this> {
    if (this.port === 0) await onFreePort((port) => this.#launch(port));
    // After a kill, the server refuses to start until the last of its old processes has gone.
    else await until("PostgreSQL starts", () => this.#launch(this.port));
    return this;
  }

  /** Sends a signal to the server and, on Linux, to each of its processes. */
  signal(signal: NodeJS.Signals): void {
    const { pid } = this;
    if (!pid || !this.#child || !running.has(this.#child)) return;
    const children = process.platform === "linux" ? readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8") : "";
    for (const each of [pid, ...children.split(" ").filter(Boolean).map(Number)]) {
      try {
        process.kill(each, signal);
      } catch {
        // The process has ended meanwhile.
      }
    }
  }

  /** kill -9. The data stays. */
  kill(): Promise<void> {
    return this.#end(() => this.signal("SIGKILL"));
  }

  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  async stop(): Promise<void> {
    // An immediate shutdown is as quick as a kill, and gives the shared memory back.
    await this.#end((child) => {
      this.signal("SIGCONT");
      child.kill("SIGQUIT");
    });
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Replaces this server's data by a copy of `primary`'s, and starts it as a standby of that server. */
  async follow(primary: Postgres): Promise<this> {
    await this.stop();
    mkdirSync(this.folder, { mode: 0o700 });
    if (USER) chownSync(this.folder, USER.uid, USER.gid);
    await this.runProgram("pg_basebackup", "-d", primary.url, "-D", this.folder, "-R", "-c", "fast", "--no-sync");
    await this.start();
    const streaming = "select from pg_stat_replication where state = 'streaming'";
    await until("the standby streams", async () => (await primary.query(streaming)).length > 0);
    return this;
  }

  async #end(send: (child: ChildProcess) => void): Promise<void> {
    const child = this.#child;
    if (!child || !running.has(child)) return;
    send(child);
    await once(child, "exit");
  }

  async #launch(port: number): Promise<this> {
    const { bin, env } = findPostgres();
    const args = ["-D", this.folder, "-p", `${port}`];
    const child = spawn(join(bin, "postgres"), args, {
      ...USER,
      env,
      cwd: this.folder,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#child = child;
    running.add(child);
    child.once("exit", () => running.delete(child));
    let log = "";
    await new Promise<void>((resolve, reject) => {
      child.stderr.on("data", (chunk: Buffer) => {
        log = (log + chunk).slice(-4000);
        if (/ready to accept (read-only )?connections/.test(log)) resolve();
      });
      child.once("error", reject).once("close", () => reject(new Error(`PostgreSQL stopped:\n${log}`)));
    });
    this.port = port;
    return this;
  }
}

/** Starts a PostgreSQL on its default settings, which fsync every commit. `config` lines override them. */
export async function startPostgres(config: readonly string[] = []): Promise<Postgres> {
  const server = new Postgres();
  await server.runProgram(
    "initdb",
    "-D",
    ".",
    "-U",
    "postgres",
    "-A",
    "trust",
    "-E",
    "UTF8",
    "--locale=C",
    "--no-sync",
  );
  appendFileSync(join(server.folder, "postgresql.conf"), `${[...SETTINGS, ...config].join("\n")}\n`);
  return server.start();
}

export interface PostgresPair {
  /** A `TROUPE_POSTGRES_URL` that lists both servers. */
  readonly url: string;
  readonly servers: readonly Postgres[];
  primary(): Postgres;
  standby(): Postgres;
  /** Kills the primary, promotes the standby, and brings the old primary back as its standby. */
  failover(): Promise<void>;
  /** Promotes the standby while the primary lives, as after a partition, and then makes that one its standby. */
  switchover(): Promise<void>;
  stop(): Promise<void>;
}

/** Starts a primary and a synchronous standby. */
export async function startPostgresPair(): Promise<PostgresPair> {
  let primary = await startPostgres();
  let standby = await new Postgres().follow(primary);
  const servers = [primary, standby];
  await primary.set("synchronous_standby_names", "*");
  await standby.set("synchronous_standby_names", "*");
  const switchover = async (): Promise<void> => {
    await standby.query("select pg_promote()");
    [primary, standby] = [standby, primary];
    await standby.follow(primary);
  };
  return {
    url: `postgres://postgres@${servers.map(({ port }) => `${HOST}:${port}`).join()}/postgres`,
    servers,
    primary: () => primary,
    standby: () => standby,
    failover: () => primary.kill().then(switchover),
    switchover,
    stop: async () => void (await Promise.all(servers.map((server) => server.stop()))),
  };
}
