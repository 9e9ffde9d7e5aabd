import { addressOf } from "../machines/address.ts";
import { monotonicMs } from "./clock.ts";
import { FairQueue } from "./fair-queue.ts";
import type { NodeContext } from "./node.ts";

const PAGE = 1_024;
/** How much of a backlog is read at once. Wake-ups beyond it wait until that much is done. */
const BACKLOG_PAGE = 131_072;
const BATCH = 512;

/** Finds the sessions of a node's shards that are due, and wakes them. Under a backlog, tenants take turns. */
export class DueSessions {
  readonly #node: NodeContext;
  readonly #shards: ReadonlySet<number>;
  readonly #wake: (key: string) => Promise<unknown>;
  /** Shards just taken over, where work that the last owner had in flight is looked for at once. */
  readonly fresh = new Set<number>();

  constructor(node: NodeContext, shards: ReadonlySet<number>, wake: (key: string) => Promise<unknown>) {
    this.#node = node;
    this.#shards = shards;
    this.#wake = wake;
  }

  async wakeAll(): Promise<void> {
    const { clock, ports } = this.#node;
    await this.#wakeEach(await this.#inherited());
    while (this.#shards.size > 0) {
      const due = await ports.store.due([...this.#shards], clock.now(), PAGE);
      const woken = due.length < PAGE ? await this.#wakeEach(due) : await this.#workOffBacklog();
      if (woken < PAGE / 2) return;
    }
  }

  /**
   * The store gives the earliest first, so one tenant's flood hides everyone else's timers. This reads the whole flood,
   * and while it is being worked off keeps adding what has come due since. Returns how many sessions were woken.
   */
  async #workOffBacklog(): Promise<number> {
    const { clock, ports, tuning } = this.#node;
    const queue = new FairQueue<string, string>();
    let readUpTo: number | undefined;
    let readAtMs = Number.NEGATIVE_INFINITY;
    let woken = 0;
    do {
      if (monotonicMs(clock) - readAtMs >= tuning.pollMs) {
        const now = clock.now();
        const due = await ports.store.due([...this.#shards], now, BACKLOG_PAGE, readUpTo);
        for (const key of [...(await this.#inherited()), ...due]) queue.add(addressOf(key).tenant, key, key);
        [readUpTo, readAtMs] = [now, monotonicMs(clock)];
      }
      const batch = Array.from({ length: Math.min(BATCH, queue.size) }, () => queue.shift() ?? "");
      const succeeded = await this.#wakeEach(batch);
      // Nothing succeeds while the store takes no writes, and the next poll is soon enough to try again.
      if (succeeded === 0) return 0;
      woken += succeeded;
    } while (queue.size > 0 && this.#shards.size > 0);
    return woken;
  }

  async #inherited(): Promise<string[]> {
    const { clock, ports, tuning } = this.#node;
    const fresh = [...this.fresh].filter((shard) => this.#shards.has(shard));
    this.fresh.clear();
    return fresh.length === 0 ? [] : ports.store.due(fresh, clock.now() + tuning.leaseMs, tuning.capacity);
  }

  /** Returns how many sessions did what was due. */
  async #wakeEach(keys: readonly string[]): Promise<number> {
    const results = await Promise.allSettled(keys.map(this.#wake));
    return results.filter(({ status }) => status === "fulfilled").length;
  }
}
