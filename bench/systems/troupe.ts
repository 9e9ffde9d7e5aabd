import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, redisCommand, type Server, startNats, startRedis } from "../../test/support/servers.ts";
import { JWT_SECRET } from "../load/users.ts";
import { benchPath, Program, scratchFolder } from "../machine/programs.ts";
import { numberAfter, type Part, residentBytes, sum } from "../machine/usage.ts";
import { startPostgres, troupeBytesIn } from "./postgres.ts";
import type { System, TroupeMode } from "./system.ts";
import { protocol } from "./troupe-calls.ts";

/** Shards go on moving for a moment after a new node is ready. */
const REBALANCE_MS = 1500;

export interface TroupeOptions {
  /** How many nodes of a cluster take requests. */
  readonly nodes?: number;
  /** Divides the nodes among separate clusters of this size, which share Redis and NATS. */
  readonly clusterSize?: number;
  readonly profileFolder?: string;
  /** The module in `bench/troupe` to serve, by default `app`, and settings for it. */
  readonly app?: string;
  readonly env?: Readonly<Record<string, string>>;
}

interface Node {
  readonly role: string;
  readonly args: readonly string[];
  readonly port: number;
  program?: Program;
}

/** Troupe as shipped: the built command, on its defaults. */
export class Troupe implements System {
  readonly name: TroupeMode;
  readonly call = protocol.call;
  readonly count = protocol.count;
  setup = "One `troupe dev` process. Every commit is fsynced to SQLite's write-ahead log.";
  /** Where the model that streams is expected. Nothing listens there unless a workload starts it. */
  providerPort = 0;
  readonly #data = scratchFolder("troupe-data");
  readonly #options: TroupeOptions;
  readonly #nodes: Node[] = [];
  #redis: Server | undefined;
  #postgres: Awaited<ReturnType<typeof startPostgres>> | undefined;
  #nats: Server | undefined;

  constructor(mode: TroupeMode, options: TroupeOptions) {
    this.name = mode;
    this.#options = options;
  }

  get ports(): number[] {
    return this.#nodes.filter((node) => node.role === "node").map((node) => node.port);
  }

  /** The ports of each cluster. */
  get clusters(): number[][] {
    const { ports } = this;
    const size = this.#options.clusterSize ?? ports.length;
    return Array.from({ length: ports.length / size }, (_, at) => ports.slice(at * size, (at + 1) * size));
  }

  get parts(): Part[] {
    const servers = Object.entries({ redis: this.#redis, postgres: this.#postgres?.program, nats: this.#nats });
    return [
      ...this.#nodes.flatMap((node) => node.program ?? []),
      ...servers.flatMap(([role, server]) => (server?.pid ? [{ role, pid: server.pid }] : [])),
    ];
  }

  /** The memory of all Troupe's processes together. */
  get residentBytes(): number {
    return sum(this.#nodes.map((node) => residentBytes(node.program?.pid ?? 0)));
  }

  get output(): string {
    return this.#nodes.map((node) => node.program?.output).join("\n");
  }

  async start(): Promise<this> {
    const add = async (role: string, ...args: string[]): Promise<unknown> =>
      this.#nodes.push({ role, args, port: await freePort() });
    this.providerPort = await freePort();
    if (this.name === "troupe-embedded") {
      await add("node", "dev");
    } else {
      const split = this.name === "troupe-cluster-split";
      const { nodes = 2 } = this.#options;
      for (let node = 0; node < nodes; node++) await add("node", "serve", ...(split ? ["--roles", "api,actors"] : []));
      if (split) await add("worker", "serve", "--roles", "workers");
      this.#nats = await startNats();
      const roles = split ? "`api,actors` nodes and a `workers` node" : "`troupe serve` nodes with every role";
      this.setup = `${nodes} ${roles}, on NATS and on ${await this.#startStore()} and no replica.`;
    }
    await this.startNodes();
    return this;
  }

  /** Starts every node that is down. */
  async startNodes(): Promise<void> {
    await Promise.all(this.#nodes.filter((node) => !node.program).map((node) => this.#launch(node)));
    if (this.#nats) await sleep(REBALANCE_MS);
  }

  async stopNode(index: number, signal: NodeJS.Signals): Promise<void> {
    const node = this.#nodes[index];
    await node?.program?.stop(signal);
    if (node) node.program = undefined;
  }

  /** PostgreSQL's tables, or Redis's memory without its buffers. The embedded store has no true size while its log is open. */
  async storedBytes(): Promise<number | undefined> {
    if (this.#postgres) return troupeBytesIn(this.#postgres.url);
    if (!this.#redis) return undefined;
    const info = String(await redisCommand(this.#redis, "info", "memory"));
    return (
      numberAfter(info, "used_memory") - numberAfter(info, "mem_clients_normal") - numberAfter(info, "mem_aof_buffer")
    );
  }

  /** Restarts the nodes, which makes every session cold, and gives the size of the store while they were down. */
  async restart(): Promise<number> {
    await this.#stopNodes("SIGTERM");
    const files = readdirSync(this.#data, { recursive: true, encoding: "utf8" });
    const bytes = (await this.storedBytes()) ?? sum(files.map((file) => statSync(join(this.#data, file)).size));
    await this.startNodes();
    return bytes;
  }

  async stop(): Promise<void> {
    // Node writes a profile only when it exits in good order.
    await this.#stopNodes(this.#options.profileFolder ? "SIGTERM" : "SIGKILL");
    await Promise.all([this.#redis?.stop(), this.#postgres?.program.stop("SIGQUIT"), this.#nats?.stop()]);
  }

  /** Gives the store's name and settings. */
  async #startStore(): Promise<string> {
    if (this.name === "troupe-postgres") {
      this.#postgres = await startPostgres();
      return `PostgreSQL ${this.#postgres.version}, set up as for the peers, with \`synchronous_commit = on\``;
    }
    this.#redis = await startRedis();
    const version = /redis_version:(\S+)/.exec(String(await redisCommand(this.#redis, "info", "server")))?.[1];
    return `Redis ${version} with \`appendfsync always\``;
  }

  async #stopNodes(signal: NodeJS.Signals): Promise<void> {
    await Promise.all(this.#nodes.map((_, index) => this.stopNode(index, signal)));
  }

  async #launch(node: Node): Promise<void> {
    const { profileFolder, clusterSize, app = "app" } = this.#options;
    const flags = profileFolder ? ["--cpu-prof", `--cpu-prof-dir=${join(profileFolder, node.role)}`] : [];
    const env = {
      NODE_ENV: "production",
      TROUPE_PORT: String(node.port),
      TROUPE_DATA: this.#data,
      TROUPE_NAMESPACE: clusterSize ? `cluster${Math.floor(this.#nodes.indexOf(node) / clusterSize)}` : undefined,
      TROUPE_JWT_SECRET: JWT_SECRET,
      REDIS_URL: this.#redis?.url,
      TROUPE_POSTGRES_URL: this.#postgres?.url,
      NATS_URL: this.#nats?.url,
      OPENAI_BASE_URL: `http://127.0.0.1:${this.providerPort}/v1`,
      OPENAI_API_KEY: "unused",
      ...this.#options.env,
    };
    const command = [...flags, benchPath("../dist/cli/main.js"), ...node.args, benchPath(`dist/troupe/${app}.js`)];
    node.program = new Program(node.role, process.execPath, command, { env });
    await node.program.serving(node.port, "/readyz");
  }
}
