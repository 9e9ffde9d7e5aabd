import type { LeaseChange, Leases } from "../../src/runtime/cluster/leases.ts";
import type { SessionWrite, Store, Verdict } from "../../src/store/store.ts";
import { MemoryStore } from "../../src/testing/simulation-store.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

/** The store and the lease table, as each node reaches them: slowly, not at all, or with no word of the outcome. */
export class Storage {
  readonly disk = new MemoryStore();
  readonly #table = new Map<string, string>();
  readonly #late = new Set<[Process, SessionWrite]>();
  readonly #world: World;
  #epoch = 0;

  constructor(world: World) {
    this.#world = world;
  }

  storeFor(process: Process): Store {
    const { disk } = this;
    const call = this.#connection(process);
    const hidden = (name: string): boolean => this.#world.sabotage === "dedupe" && name.startsWith("k");
    return {
      load: (slot, only) =>
        call(() => {
          if (!only) this.#world.timeline.after(0, () => this.#landLate(slot.key));
          return disk.load(slot, only);
        }),
      read: (slot, names) =>
        call(() =>
          disk.read(
            slot,
            names.map((name) => (hidden(name) ? "" : name)),
          ),
        ),
      due: (...args) => call(() => disk.due(...args)),
      scan: (prefix, after, limit) => call(() => disk.scan(prefix, after, limit)),
      commit: (writes) => call(() => this.#commit(process, writes)).catch(() => writes.map(() => "unavailable")),
      async close() {},
    };
  }

  leasesFor(process: Process): Leases {
    const call = this.#connection(process);
    const unsure = <T>(result: T): Promise<T> =>
      this.#world.strikes("lost lease answer") ? Promise.reject(new Error("Timed out.")) : Promise.resolve(result);
    return {
      exchange: (changes) => call(() => this.exchange(changes)).then(unsure),
      fence: (shard) => call(() => this.fence(shard)).then(unsure),
      async close() {},
    };
  }

  exchange(changes: readonly LeaseChange[]): ReadonlyMap<string, string> {
    for (const { field, expected, value } of changes) {
      if (expected !== undefined && expected !== (this.#table.get(field) ?? null)) continue;
      if (value === null) this.#table.delete(field);
      else this.#table.set(field, value);
    }
    return new Map(this.#table);
  }

  fence(shard: number): string {
    const fence = `epoch${++this.#epoch}`;
    this.disk.fences.set(shard, fence);
    return fence;
  }

  #commit(process: Process, writes: readonly SessionWrite[]): Verdict[] {
    const world = this.#world;
    const land = (): Verdict[] => writes.map((write) => this.#write(process, write));
    if (world.strikes("crash at a commit")) world.cluster.crash(process);
    if (!world.strikes("unknown commit")) return land();
    const fate = world.random.pick(["landed", "lost", "late"]);
    if (fate === "landed") land();
    for (const write of fate === "late" ? writes : []) {
      this.#late.add([process, write]);
      world.timeline.after(world.random.between(1, 5_000), () => this.#landLate(write.key));
    }
    return writes.map(() => "unknown");
  }

  /** A write that was held up lands at the worst time, just after the session is next loaded, or else by chance. */
  #landLate(key: string): void {
    for (const late of this.#late) if (late[1].key === key && this.#late.delete(late)) this.#write(...late);
  }

  #write(process: Process, write: SessionWrite): Verdict {
    const world = this.#world;
    const current = this.disk.fences.get(write.shard) as string;
    world.referee.beforeWrite(write, write.fence === current);
    const verdict = this.disk.write(world.sabotage === "fence" ? { ...write, fence: current } : write);
    world.tell(`${process.name} writes ${write.key} at ${write.position}: ${verdict}`);
    world.count(`${verdict} writes`);
    return verdict;
  }

  /** A connection keeps its calls in order. A call that has left lands even if its process then dies. */
  #connection(process: Process): <T>(operation: () => T | Promise<T>) => Promise<T> {
    const world = this.#world;
    const { timeline, random } = world;
    let freeAt = 0;
    return (operation) =>
      new Promise((resolve, reject) => {
        if (process.storeCutUntil > timeline.now) return void process.after(5, () => reject(new Error("Unreachable.")));
        freeAt = Math.max(freeAt, timeline.now + (world.strikes("slow store") ? random.between(50, 2_000) : 1));
        timeline.after(freeAt - timeline.now, () => {
          const result = operation();
          process.after(1, () => resolve(result));
        });
      });
  }
}
