import { createHash } from "node:crypto";
import { Cluster, Command, type Redis } from "ioredis";
import type { Logger } from "pino";
import { createRedisClient, type RedisClient } from "./client.ts";

const CONNECT_MS = 10_000;

/** Replies with which Redis turns a command down before it runs any of it. */
const REFUSAL = /^(OOM|READONLY|LOADING|MOVED|ASK|TRYAGAIN|CLUSTERDOWN|NOREPLICAS|MISCONF|MASTERDOWN|BUSY|NOAUTH) /;

/** The command was not sent. */
export class RedisUnavailable extends Error {}

/** Whether the command that failed with this error is known to have changed nothing. */
export function wroteNothing(error: unknown): boolean {
  return error instanceof RedisUnavailable || (error instanceof Error && REFUSAL.test(error.message));
}

export type Argument = string | Buffer;

export interface Script {
  readonly source: string;
  readonly sha: string;
}

/** Without `allow-oom`, a full Redis refuses the script before its first line, and never halfway through. */
export function script(flags: "" | "allow-oom" | "no-writes", body: string): Script {
  const source = `#!lua${flags && ` flags=${flags}`}\n${body}`;
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}

/**
 * One connection to each master. Commands go straight to a master's connection, never through ioredis's cluster
 * routing, which would send them again after a failure and could not pair them with a `WAIT`.
 */
export class RedisLink {
  readonly client: RedisClient;
  readonly #slots = new Map<string, number>();
  readonly #mastersByAddress = new Map<string, Redis>();

  private constructor(client: RedisClient) {
    this.client = client;
  }

  static async open(redisUrl: string, logger: Logger): Promise<RedisLink> {
    const client = createRedisClient(redisUrl, "fail-fast");
    const link = new RedisLink(client);
    let opened = false;
    let failure: Error | undefined;
    const note = (error: Error): void => {
      if (opened && !failure) logger.warn({ reason: error.message }, "Redis is unreachable");
      failure ??= error;
    };
    client.on("error", note).on("node error", note);
    client.on("ready", () => {
      failure = undefined;
    });
    const timer = setTimeout(() => client.disconnect(), CONNECT_MS);
    try {
      await client.connect();
      await Promise.all(link.masters().map((master) => master.ping()));
    } catch (error) {
      client.disconnect();
      throw new Error(`Cannot reach the Redis in REDIS_URL: ${(failure ?? (error as Error)).message}`);
    } finally {
      clearTimeout(timer);
    }
    opened = true;
    return link;
  }

  /** True on Redis Cluster, where one script may touch only the keys of one hash tag. */
  get sharded(): boolean {
    return this.client instanceof Cluster;
  }

  masters(): Redis[] {
    return this.client instanceof Cluster ? this.client.nodes("master") : [this.client];
  }

  /** The ready connection to the master of the keys that carry `{tag}`. */
  master(tag: string): Redis {
    const master = this.#ready(tag);
    if (!master) throw new RedisUnavailable("Redis is unreachable.");
    return master;
  }

  reaches(tag: string): boolean {
    return this.#ready(tag) !== undefined;
  }

  /** Sends a command. Those sent before `flush` calls back share one write to the socket. */
  send(master: Redis, name: string, args: Argument[], flush: (write: () => void) => void = process.nextTick) {
    const { stream } = master;
    if (stream.writableCorked === 0) {
      stream.cork();
      flush(() => stream.uncork());
    }
    return master.call(name, args);
  }

  async run(master: Redis, { sha, source }: Script, keys: string[], args: Argument[]): Promise<unknown> {
    const call = ([sha, String(keys.length)] as Argument[]).concat(keys, args);
    try {
      return await this.send(master, "evalsha", call);
    } catch (error) {
      if (!(error as Error).message.startsWith("NOSCRIPT")) throw error;
      return this.send(master, "eval", call.with(0, source));
    }
  }

  close(): void {
    this.client.disconnect();
  }

  #ready(tag: string): Redis | undefined {
    const master = this.client instanceof Cluster ? this.#route(this.client, tag) : this.client;
    if (master?.status === "wait") master.connect().catch(() => {});
    return master?.status === "ready" ? master : undefined;
  }

  #route(cluster: Cluster, tag: string): Redis | undefined {
    let slot = this.#slots.get(tag);
    if (slot === undefined) {
      slot = Number(new Command("get", [`{${tag}}`]).getSlot());
      this.#slots.set(tag, slot);
    }
    const address = cluster.slots[slot]?.[0] ?? "";
    if (this.#mastersByAddress.get(address)?.status !== "ready") {
      this.#mastersByAddress.clear();
      for (const master of this.masters()) this.#mastersByAddress.set(addressOf(master), master);
    }
    return this.#mastersByAddress.get(address);
  }
}

export function addressOf({ options }: Redis): string {
  return options.sentinels ? `the master ${options.name}` : `${options.host}:${options.port}`;
}
