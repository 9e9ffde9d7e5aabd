import type { StoreUsage } from "./usage.ts";

export { STORAGE_FORMAT } from "../machines/records.ts";

/** Where a session lives. `key` is printable ASCII without spaces or braces, and `shard` follows from it. */
export interface Slot {
  readonly key: string;
  readonly shard: number;
}

/** What wakes a session: its head, open items, timers, outbox and inbox. */
export interface HotRecords {
  /** How many writes the session has had; 0 for one that does not exist. */
  readonly position: number;
  readonly records: ReadonlyMap<string, string>;
}

/** One session's part of a group commit. It applies whole or not at all. `null` deletes. */
export interface SessionWrite extends Slot {
  /** The fence under which the writer holds the shard. */
  readonly fence: string;
  /** The position that the writer expects. A stored write raises it by one. */
  readonly position: number;
  readonly hot: ReadonlyMap<string, string | null>;
  /** Records read only by name: journal entries, closed items, idempotency keys and large values. */
  readonly cold: ReadonlyMap<string, string>;
  /** Entries of the ordered index. Keys are printable ASCII and belong to this session alone. */
  readonly index: ReadonlyMap<string, string | null>;
  /** When the session next needs its owner, for a timer or its outbox. Left out, it stays as it was. */
  readonly wakeAt?: number | null;
  /** Removes the session's records and wake-up before the rest applies. With no `hot` record left, it is gone. */
  readonly erase?: boolean;
}

/**
 * `stored` is on disk. `fenced` (the shard has another fence), `conflict` (another position) and `unavailable`
 * (the store is down or full) wrote nothing. `unknown` may or may not have been written.
 */
export type Verdict = "stored" | "fenced" | "conflict" | "unavailable" | "unknown";

export type IndexRow = readonly [key: string, value: string];

/** Names and values in turn, which is the cheapest shape to hand to another thread or process. */
export function pairs<Gone>(records: ReadonlyMap<string, string | null>, gone: Gone): (string | Gone)[] {
  const flat: (string | Gone)[] = [];
  records.forEach((value, name) => void flat.push(name, value ?? gone));
  return flat;
}

/** The durable truth. Reads reject quickly when it cannot be reached; reads made in one tick share a round trip. */
export interface Store {
  /** Reads a session's hot records, or `only` the named ones. */
  load(slot: Slot, only?: readonly string[]): Promise<HotRecords>;
  /** Reads cold records by name. */
  read(slot: Slot, names: readonly string[]): Promise<(string | undefined)[]>;
  /** Writes many sessions with one fsync, and gives a verdict for each. It never rejects. */
  commit(writes: readonly SessionWrite[]): Promise<Verdict[]>;
  /** Keys of up to `limit` sessions in these shards whose `wakeAt` is at or before `until`, the earliest of each first. A store should leave out those at or before `after`. */
  due(shards: readonly number[], until: number, limit: number, after?: number): Promise<string[]>;
  /** The first `limit` index entries of all shards, in key order, that start with `prefix` and sort after `after`. */
  scan(prefix: string, after: string | undefined, limit: number): Promise<IndexRow[]>;
  /** Whether this write depends on another service, so that it must be committed apart from its group. */
  takesLong?(write: SessionWrite): boolean;
  /** Undefined when the store has no known limit. */
  usage?(): Promise<StoreUsage | undefined>;
  close(): Promise<void>;
}
