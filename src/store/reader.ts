import { addressOf, sessionKey } from "../machines/address.ts";
import type { LogRecord } from "../machines/effect.ts";
import { Problem } from "../machines/problem.ts";
import { type Head, type ItemRecord, type JournalEntry, type Origin, rootOf } from "../machines/records.ts";
import { seal } from "../machines/seal.ts";
import { unpack } from "./packing.ts";
import { ENTRY_ROW, layoutFor, type Row } from "./rows.ts";
import { slotOf } from "./slot.ts";
import type { HotRecords, Slot, Store } from "./store.ts";

/**
 * The names of a session's records. Hot: `head`, `origin`, and by first letter open items (i), effects (e), sends
 * (s, d), faults (f) and the inbox (q). Cold: the journal (j), where each closed item last changed (i), the position
 * that each idempotency key led to (k), and large values (b).
 */
export const HEAD = "head";
export const ORIGIN = "origin";

export const entryName = (seq: number): string => `j${seq}`;

const ENTRIES_PER_READ = 512;

export function storeUnavailable(): Problem {
  return new Problem("unavailable", "The store cannot be reached or is full. Try again shortly.");
}

function failUnavailable(cause: unknown): never {
  throw Object.assign(storeUnavailable(), { cause });
}

/** Stored values were checked for depth when they were written. */
export function frozen<T>(value: T): T {
  return seal(value, Number.NEGATIVE_INFINITY);
}

/** Reads one session's committed records, on any node. */
export class Reader {
  readonly #store: Store;
  readonly slot: Slot;
  readonly #shards: number | undefined;

  /** Without the store's number of `shards` it reads no other session, so a child has only its own members. */
  constructor(store: Store, slot: Slot, shards?: number) {
    this.#store = store;
    this.#shards = shards;
    this.slot = slot;
  }

  hot(only?: readonly string[]): Promise<HotRecords> {
    return this.#store.load(this.slot, only).catch(failUnavailable);
  }

  cold = (names: readonly string[]): Promise<(string | undefined)[]> =>
    this.#store.read(this.slot, names).catch(failUnavailable);

  async parse(records: ReadonlyMap<string, string>): Promise<Map<string, unknown>> {
    const values = await unpack<never>([...records.values()], this.cold);
    const decode = (name: string, stored: never): unknown => frozen(layoutFor(name)?.decode(stored) ?? stored);
    return new Map([...records.keys()].map((name, at) => [name, decode(name, values[at] as never)]));
  }

  /** Undefined for a session that does not exist. The origin has the session's members as they are now. */
  async outline(): Promise<{ head: Head; origin: Origin } | undefined> {
    const records = await this.parse((await this.hot([HEAD, ORIGIN])).records);
    const head = records.get(HEAD) as Head | undefined;
    if (!head) return undefined;
    const origin = records.get(ORIGIN) as Origin;
    return { head, origin: rootOf(origin) ? await this.withMembers(origin) : origin };
  }

  /** This session's origin with its members as they are now. A child asks its root, and has none of a root that is gone. */
  async withMembers(origin: Origin): Promise<Origin> {
    const root = rootOf(origin);
    if (!root || this.#shards === undefined) return origin;
    const key = sessionKey({ ...root, tenant: addressOf(this.slot.key).tenant });
    const reader = new Reader(this.#store, slotOf(key, this.#shards));
    const above = (await reader.parse((await reader.hot([ORIGIN])).records)).get(ORIGIN) as Origin | undefined;
    if (!above || (root.uid === undefined ? above.at > origin.at : above.uid !== root.uid)) return origin;
    return { ...origin, members: [...new Set([...origin.members, ...above.members])] };
  }

  /** Entries by position; with `field`, only that field of each. */
  async entries(seqs: readonly number[], field?: keyof JournalEntry): Promise<JournalEntry[]> {
    const entries: JournalEntry[] = [];
    for (let at = 0; at < seqs.length; at += ENTRIES_PER_READ) {
      const names = seqs.slice(at, at + ENTRIES_PER_READ).map(entryName);
      const texts = await this.cold(names);
      const missing = texts.indexOf(undefined);
      if (missing >= 0) {
        const resting = (await this.hot(["archived", "returned"])).records.size > 0;
        if (resting) throw new Problem("moved", "The session went to the archive while it was being read. Try again.");
        throw new Error(`The journal has no entry ${names[missing]}.`);
      }
      const rows = await unpack<Row>(texts as string[], this.cold, field && ((row) => ENTRY_ROW.narrow(row, field)));
      for (const row of rows) entries.push(ENTRY_ROW.decode(row));
    }
    return entries;
  }

  /** Entries after one position, up to and including another. */
  range(after: number, upTo: number, field?: keyof JournalEntry): Promise<JournalEntry[]> {
    return this.entries(
      Array.from({ length: upTo - after }, (_, at) => after + at + 1),
      field,
    );
  }

  async log(after: number, upTo: number): Promise<LogRecord[]> {
    const entries = await this.range(after, upTo, "log");
    return entries.flatMap(({ log = [] }, at) => log.map((value) => ({ seq: after + at + 1, value: frozen(value) })));
  }

  async closedItems(ids: readonly string[]): Promise<ItemRecord[]> {
    const seqs = await this.cold(ids);
    return this.versions(ids.map((id, at) => [id, Number(seqs[at])]));
  }

  /** Items as they were written at given positions. */
  async versions(wanted: readonly (readonly [id: string, seq: number])[]): Promise<ItemRecord[]> {
    const seqs = [...new Set(wanted.map(([, seq]) => seq))];
    const entries = await this.entries(seqs, "items");
    const found = new Map<string, ItemRecord>();
    for (const [at, { items = [] }] of entries.entries())
      for (const item of items) found.set(`${seqs[at]}${item.id}`, item);
    return wanted.map(([id, seq]) => {
      const item = found.get(`${seq}${id}`);
      if (!item) throw new Error(`The journal has no item ${id} at ${seq}.`);
      return frozen(item);
    });
  }
}
