import type { HotRecords, IndexRow, SessionWrite, Slot, Store, Verdict } from "../store/store.ts";

interface Stored {
  readonly shard: number;
  position: number;
  wakeAt: number | null;
  readonly hot: Map<string, string>;
  readonly cold: Map<string, string>;
}

/** A store in memory, which outlives the runtimes that a test crashes on it. Each call acts before it returns. */
export class MemoryStore implements Store {
  readonly fences = new Map<number, string>();
  readonly sessions = new Map<string, Stored>();
  readonly #index = new Map<string, string>();

  async load({ key }: Slot, only?: readonly string[]): Promise<HotRecords> {
    const { position = 0, hot = [] } = this.sessions.get(key) ?? {};
    return { position, records: new Map([...hot].filter(([name]) => only?.includes(name) ?? true)) };
  }

  async read({ key }: Slot, names: readonly string[]): Promise<(string | undefined)[]> {
    return names.map((name) => this.sessions.get(key)?.cold.get(name));
  }

  async commit(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    return writes.map((write) => this.write(write));
  }

  async due(shards: readonly number[], until: number, limit: number, after = -1): Promise<string[]> {
    return [...this.sessions]
      .filter(([, { shard, wakeAt }]) => wakeAt !== null && wakeAt > after && wakeAt <= until && shards.includes(shard))
      .sort(([, a], [, b]) => (a.wakeAt as number) - (b.wakeAt as number))
      .slice(0, limit)
      .map(([key]) => key);
  }

  async scan(prefix: string, after: string | undefined, limit: number): Promise<IndexRow[]> {
    return [...this.#index]
      .filter(([key]) => key.startsWith(prefix) && (after === undefined || key > after))
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .slice(0, limit);
  }

  async close(): Promise<void> {}

  write({ key, shard, fence, position, hot, cold, index, wakeAt, erase }: SessionWrite): Verdict {
    const before = this.sessions.get(key);
    if (fence !== this.fences.get(shard)) return "fenced";
    if (position !== (before?.position ?? 0)) return "conflict";
    const stored: Stored = (!erase && before) || { shard, position, wakeAt: null, hot: new Map(), cold: new Map() };
    stored.position++;
    if (wakeAt !== undefined) stored.wakeAt = wakeAt;
    change(stored.hot, hot);
    change(stored.cold, cold);
    change(this.#index, index);
    if (erase && stored.hot.size === 0) this.sessions.delete(key);
    else this.sessions.set(key, stored);
    return "stored";
  }
}

/** The same store with some calls replaced. */
export function storeWith(store: Store, calls: Partial<Store>): Store {
  return {
    load: (...args) => store.load(...args),
    read: (...args) => store.read(...args),
    commit: (...args) => store.commit(...args),
    due: (...args) => store.due(...args),
    scan: (...args) => store.scan(...args),
    close: () => store.close(),
    ...calls,
  };
}

function change(records: Map<string, string>, changes: ReadonlyMap<string, string | null>): void {
  for (const [name, value] of changes) {
    if (value === null) records.delete(name);
    else records.set(name, value);
  }
}
