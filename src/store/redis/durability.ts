import type { Redis } from "ioredis";
import type { Logger } from "pino";
import { type Argument, addressOf, type RedisLink, RedisUnavailable, type Script } from "./connection.ts";

const INSPECT_EVERY_MS = 500;
const REPLICA_WAIT_MS = 1000;
const OLDEST_MAJOR_VERSION = 7;
const OVERRIDE = "set TROUPE_REDIS_DURABILITY=unchecked";

const REQUIRED_SETTINGS = {
  appendonly: "yes",
  appendfsync: "always",
  "no-appendfsync-on-rewrite": "no",
  "maxmemory-policy": "noeviction",
};

export interface DurabilityOptions {
  /** `unchecked` accepts a Redis that may lose acknowledged writes, or whose settings cannot be read. */
  readonly durability?: "strict" | "unchecked";
  /** How many replicas must confirm a write. By default, enough for a majority of the most ever seen. */
  readonly replicas?: number;
}

/** Says, naming the setting, why this server could lose a write that it acknowledged. */
export async function weakSettings(master: Redis): Promise<string | undefined> {
  let reply: string[];
  try {
    reply = (await master.call("config", "get", ...Object.keys(REQUIRED_SETTINGS))) as string[];
  } catch (error) {
    if (!/^(ERR|NOPERM) /.test((error as Error).message)) throw error;
    return (
      `Redis at ${addressOf(master)} does not allow CONFIG GET, so its appendonly, appendfsync and ` +
      `maxmemory-policy cannot be checked. If you know that it keeps what it acknowledges, ${OVERRIDE}.`
    );
  }
  const wrong = Object.entries(REQUIRED_SETTINGS).flatMap(([name, needed]) => {
    const actual = reply.includes(name) ? reply[reply.indexOf(name) + 1] : "hidden";
    return actual === needed ? [] : [`${name} is "${actual}" and must be "${needed}"`];
  });
  if (wrong.length === 0) return undefined;
  return `Redis at ${addressOf(master)} can lose acknowledged writes: ${wrong.join("; ")}. To accept that, ${OVERRIDE}.`;
}

/** Returns the server's version, and refuses one that lacks script flags. */
export async function checkVersion(master: Redis): Promise<string> {
  const version = /redis_version:(\S+)/.exec(await master.info("server"))?.[1] ?? "unknown";
  if (Number.parseInt(version, 10) < OLDEST_MAJOR_VERSION) {
    throw new Error(`Redis at ${addressOf(master)} is version ${version}. Troupe needs 7.0 or later.`);
  }
  return version;
}

export async function onlineReplicas(master: Redis): Promise<number> {
  return (await master.info("replication")).match(/state=online/g)?.length ?? 0;
}

/** What the last inspection of a master found. */
interface MasterState {
  readonly replicas: number;
  readonly problem: string | undefined;
}

/** Makes "Redis answered" mean "stored": it watches each master's settings, and waits for its replicas. */
export class DurableWrites {
  readonly link: RedisLink;
  readonly #options: DurabilityOptions;
  readonly #logger: Logger;
  readonly #states = new Map<string, MasterState>();
  readonly #waits = new WeakMap<object, { sent: Promise<unknown>; next?: Promise<void> }>();
  /** What every master has needed, and so what a newly promoted one needs. */
  #leastReplicas = 0;
  #timer: NodeJS.Timeout | undefined;

  private constructor(link: RedisLink, options: DurabilityOptions, logger: Logger) {
    this.link = link;
    this.#options = options;
    this.#logger = logger;
  }

  /** Refuses a Redis that is too old, or that is set up to lose writes. */
  static async open(link: RedisLink, options: DurabilityOptions, logger: Logger): Promise<DurableWrites> {
    for (const master of link.masters()) {
      await checkVersion(master);
      const weakness = options.durability !== "unchecked" && (await weakSettings(master));
      if (weakness) throw new Error(weakness);
    }
    const writes = new DurableWrites(link, options, logger);
    await writes.#inspect();
    writes.#timer = setInterval(() => void writes.#inspect(), INSPECT_EVERY_MS).unref();
    return writes;
  }

  /** Why writes are being refused now. */
  problems(): string[] {
    return this.link.masters().flatMap((master) => this.#states.get(addressOf(master))?.problem ?? []);
  }

  /** Runs a script, and resolves once its writes would outlive the master. */
  async run(tag: string, script: Script, keys: string[], args: Argument[]): Promise<unknown> {
    const master = this.link.master(tag);
    const state = this.#states.get(addressOf(master));
    if (!state || state.problem) throw new RedisUnavailable(state?.problem ?? "Redis is not inspected yet.");
    const socket = master.stream;
    const reply = await this.link.run(master, script, keys, args);
    if (state.replicas > 0) await this.#replicated(master, socket, state.replicas);
    return reply;
  }

  close(): void {
    clearInterval(this.#timer);
    this.link.close();
  }

  /** `WAIT` speaks for one socket's earlier writes and blocks that socket, so writers share the next one. */
  #replicated(master: Redis, socket: object, replicas: number): Promise<void> {
    const waits = this.#waits.get(socket) ?? { sent: Promise.resolve() };
    this.#waits.set(socket, waits);
    waits.next ??= waits.sent.then(async () => {
      waits.next = undefined;
      if (master.stream !== socket) throw new Error("Redis went away before its replicas confirmed a write.");
      const confirmed = master.wait(replicas, REPLICA_WAIT_MS);
      waits.sent = confirmed.catch(() => {});
      const count = await confirmed.catch(() => 0);
      if (count < replicas) throw new Error(`${count} of ${replicas} Redis replicas confirmed a write.`);
    });
    return waits.next;
  }

  async #inspect(): Promise<void> {
    const masters = this.link.masters();
    // A master that cannot be reached keeps its last state; its writes fail by themselves.
    await Promise.allSettled(masters.map((master) => this.#inspectMaster(master)));
    const needs = masters.map((master) => this.#states.get(addressOf(master))?.replicas ?? 0);
    if (needs.length > 0) this.#leastReplicas = Math.max(this.#leastReplicas, Math.min(...needs));
  }

  async #inspectMaster(master: Redis): Promise<void> {
    const address = addressOf(master);
    const strict = this.#options.durability !== "unchecked";
    const [online, weakness] = await Promise.all([onlineReplicas(master), strict ? weakSettings(master) : undefined]);
    const before = this.#states.get(address);
    // The need never falls: a master that has lost its replicas may be the one that was failed over from.
    const behindSentinel = master.options.sentinels ? 1 : 0;
    const replicas =
      this.#options.replicas ??
      Math.max(Math.ceil(online / 2), behindSentinel, before?.replicas ?? 0, this.#leastReplicas);
    const shortage =
      `Redis at ${address} has ${online} replicas in step, and a write needs ${replicas}. ` +
      "Bring a replica back, or lower the need with TROUPE_REDIS_REPLICAS.";
    const problem = weakness ?? (online < replicas ? shortage : undefined);
    if (problem && problem !== before?.problem) this.#logger.error(problem);
    this.#states.set(address, { replicas, problem });
  }
}
