import type { Redis } from "ioredis";
import type { Logger } from "pino";
import { checkLayout, DEFAULT_SHARDS, type StoreLayout } from "../layout.ts";
import {
  type HotRecords,
  type IndexRow,
  type SessionWrite,
  type Slot,
  STORAGE_FORMAT,
  type Store,
  type Verdict,
} from "../store.ts";
import type { StoreUsage } from "../usage.ts";
import { COMMIT, COMMIT_ERASURES, encodeCommit, VERDICTS } from "./commit.ts";
import { type RedisLink, script, wroteNothing } from "./connection.ts";
import type { DurableWrites } from "./durability.ts";
import type { RedisKeys } from "./keys.ts";

const POSITION = "";

const READ_RANGES = script(
  "no-writes",
  `local ranges = {}
  for at, key in ipairs(KEYS) do ranges[at] = redis.call('ZRANGE', key, ARGV[1], ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4]) end
  return ranges`,
);

/** Writes the layout unless it holds this format or a later one. A full Redis must still let a node start. */
const RAISE_FORMAT = script(
  "allow-oom",
  `local stored, format = redis.call('GET', KEYS[1]), tonumber(ARGV[1])
  local layout = stored and cjson.decode(stored) or { format = 0, shards = tonumber(ARGV[2]) }
  if layout.format < format then redis.call('SET', KEYS[1], cjson.encode({ format = format, shards = layout.shards })) end`,
);

type Range = readonly [from: string, to: string, by: "BYSCORE" | "BYLEX"];

/** Reads the layout, or says why this version of Troupe cannot use what is there. Undefined before the first start. */
export async function readLayout(
  link: RedisLink,
  keys: RedisKeys,
  wantedShards?: number,
): Promise<StoreLayout | undefined> {
  const stored = await link.master(keys.tag).get(keys.layout);
  if (stored === null) return undefined;
  const layout = JSON.parse(stored) as StoreLayout;
  checkLayout("Redis", layout, wantedShards);
  return layout;
}

export async function memoryUsage(master: Redis): Promise<StoreUsage | undefined> {
  const memory = await master.info("memory");
  const bytes = (field: string): number => Number(new RegExp(`^${field}:(\\d+)`, "m").exec(memory)?.[1] ?? 0);
  const limitBytes = bytes("maxmemory") || bytes("total_system_memory");
  return limitBytes > 0 ? { usedBytes: bytes("used_memory"), limitBytes } : undefined;
}

/** Sessions in Redis. Reads and writes share their connections, so a read never comes from a former master. */
export class RedisStore implements Store {
  readonly shards: number;
  readonly #writes: DurableWrites;
  readonly #link: RedisLink;
  readonly #keys: RedisKeys;
  readonly #logger: Logger;
  #lastFailure = "";

  constructor(writes: DurableWrites, keys: RedisKeys, shards: number, logger: Logger) {
    this.shards = shards;
    this.#writes = writes;
    this.#link = writes.link;
    this.#keys = keys;
    this.#logger = logger;
  }

  /** The first node to start fixes the number of shards. Data of an earlier format is marked as being of this one. */
  static async open(writes: DurableWrites, keys: RedisKeys, logger: Logger, wanted?: number): Promise<RedisStore> {
    const { link } = writes;
    const layout = await readLayout(link, keys, wanted);
    if (layout?.format === STORAGE_FORMAT) return new RedisStore(writes, keys, layout.shards, logger);
    const fresh = [`${STORAGE_FORMAT}`, `${wanted ?? DEFAULT_SHARDS}`];
    await link.run(link.master(keys.tag), RAISE_FORMAT, [keys.layout], fresh);
    return RedisStore.open(writes, keys, logger, wanted);
  }

  async load(slot: Slot, only?: readonly string[]): Promise<HotRecords> {
    const key = this.#keys.shard(slot.shard).hot + slot.key;
    const records = new Map<string, string>();
    if (only) {
      const names = [POSITION, ...only];
      const values = await this.#ask(slot, "hmget", [key, ...names]);
      for (const [at, value] of values.entries()) if (value !== null) records.set(names[at] as string, value);
    } else {
      // In capitals, ioredis leaves the reply as a list instead of making an object of it.
      const fields = await this.#ask(slot, "HGETALL", [key]);
      for (let at = 0; at < fields.length; at += 2) records.set(fields[at] as string, fields[at + 1] as string);
    }
    const position = Number(records.get(POSITION) ?? 0);
    records.delete(POSITION);
    return { position, records };
  }

  async read(slot: Slot, names: readonly string[]): Promise<(string | undefined)[]> {
    if (names.length === 0) return [];
    const values = await this.#ask(slot, "hmget", [this.#keys.shard(slot.shard).cold + slot.key, ...names]);
    return values.map((value) => value ?? undefined);
  }

  async commit(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    const byShard = new Map<number, SessionWrite[]>();
    for (const write of writes) {
      const others = byShard.get(write.shard);
      if (others) others.push(write);
      else byShard.set(write.shard, [write]);
    }
    const verdicts = new Map<SessionWrite, Verdict>();
    await Promise.all(this.#calls([...byShard.values()]).map((shards) => this.#commitCall(shards, verdicts)));
    return writes.map((write) => verdicts.get(write) ?? "unknown");
  }

  async due(shards: readonly number[], until: number, limit: number, after?: number): Promise<string[]> {
    const range: Range = [after === undefined ? "-inf" : `(${after}`, `${until}`, "BYSCORE"];
    const share = Math.ceil(limit / shards.length);
    const found = await this.#ranges(shards, "wake", range, share);
    if (found.flat().length < limit)
      await this.#extend(found, shards, "wake", range, limit, (keys) => keys.length === share);
    return found.flat().slice(0, limit);
  }

  async scan(prefix: string, after: string | undefined, limit: number): Promise<IndexRow[]> {
    const shards = Array.from({ length: this.shards }, (_, shard) => shard);
    const range: Range = [
      after === undefined || after < prefix ? `[${prefix}` : `[${after}\n`,
      `(${prefix}\x7f`,
      "BYLEX",
    ];
    // Entries spread evenly, so each shard is asked for about its share, and again only if it may hold more.
    const share = Math.min(limit, Math.ceil((2 * limit) / this.shards) + 4);
    const found = await this.#ranges(shards, "index", range, share);
    const last = found.flat().sort()[limit - 1];
    const short = (rows: string[]): boolean =>
      rows.length === share && share < limit && (last === undefined || (rows.at(-1) as string) < last);
    await this.#extend(found, shards, "index", range, limit, short);
    const rows = found.flat().sort().slice(0, limit);
    return rows.map((row) => [row.slice(0, row.indexOf("\t")), row.slice(row.indexOf("\t") + 1)]);
  }

  /** That of the fullest master. With no `maxmemory`, the limit is the machine's memory. */
  async usage(): Promise<StoreUsage | undefined> {
    const masters = await Promise.all(this.#link.masters().map(memoryUsage));
    const share = ({ usedBytes, limitBytes }: StoreUsage): number => usedBytes / limitBytes;
    return masters.filter((usage) => usage !== undefined).sort((a, b) => share(b) - share(a))[0];
  }

  async close(): Promise<void> {
    this.#writes.close();
  }

  /** One script call carries every shard, except on Redis Cluster, where the shards' calls are pipelined. */
  #calls<T>(shards: readonly T[]): (readonly T[])[] {
    return this.#link.sharded || shards.length === 0 ? shards.map((shard) => [shard]) : [shards];
  }

  async #commitCall(shards: readonly SessionWrite[][], verdicts: Map<SessionWrite, Verdict>): Promise<void> {
    const writes = shards.flat();
    try {
      const { tag } = this.#keys.shard(writes[0]?.shard ?? 0);
      const commit = writes.every((write) => write.erase) ? COMMIT_ERASURES : COMMIT;
      const reply = (await this.#writes.run(tag, commit, ...encodeCommit(this.#keys, shards))) as string;
      for (const [at, write] of writes.entries()) verdicts.set(write, VERDICTS[reply.charAt(at)] ?? "unknown");
      this.#lastFailure = "";
    } catch (error) {
      const { name, message } = error as Error;
      const reason = name === "MaxRetriesPerRequestError" ? "The connection closed before Redis answered." : message;
      if (reason !== this.#lastFailure) this.#logger.warn({ reason }, "A commit to Redis failed");
      this.#lastFailure = reason;
      for (const write of writes) verdicts.set(write, wroteNothing(error) ? "unavailable" : "unknown");
    }
  }

  #ask({ shard }: Slot, command: string, args: string[]): Promise<(string | null)[]> {
    const master = this.#link.master(this.#keys.shard(shard).tag);
    return this.#link.send(master, command, args, setImmediate) as Promise<(string | null)[]>;
  }

  async #ranges(shards: readonly number[], set: "wake" | "index", range: Range, limit: number): Promise<string[][]> {
    const calls = this.#calls(shards.map((shard) => this.#keys.shard(shard))).map(async (call) => {
      const keys = call.map((shard) => shard[set]);
      return (await this.#link.run(this.#link.master(call[0]?.tag ?? ""), READ_RANGES, keys, [
        ...range,
        `${limit}`,
      ])) as string[][];
    });
    return (await Promise.all(calls)).flat();
  }

  /** Reads again, up to `limit` each, the shards whose first answer was `short`. */
  async #extend(
    found: string[][],
    shards: readonly number[],
    set: "wake" | "index",
    range: Range,
    limit: number,
    short: (members: string[]) => boolean,
  ): Promise<void> {
    const again = shards.filter((_, at) => short(found[at] ?? []));
    const longer = await this.#ranges(again, set, range, limit);
    for (const [at, shard] of again.entries()) found[shards.indexOf(shard)] = longer[at] ?? [];
  }
}
