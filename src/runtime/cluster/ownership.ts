import { type Clock, monotonicMs } from "../../actors/clock.ts";
import type { Ownership, ShardHost } from "../../actors/ownership.ts";
import type { LeaseChange, Leases } from "./leases.ts";
import { type ClusterNode, type Member, nodeField, Roster, shardField } from "./roster.ts";
import { DEFAULT_TIMING, FailureDetector, type LeaseTiming } from "./silence.ts";

/** Suspicions come in bursts, one for each request; they cause at most one reading in this time. */
const SUSPICION_GAP_MS = 25;

export interface LeasedOwnershipOptions {
  readonly node: string;
  readonly shards: number;
  readonly leases: Leases;
  readonly clock: Clock;
  readonly roles?: readonly string[];
  /** The app's version. Shards move to the nodes that run the newest. */
  readonly version?: number;
  readonly timing?: LeaseTiming;
  /** Whether the other nodes can reach this one. If not, its shards move to nodes that can be reached. */
  readonly reachable?: () => boolean;
  /** Called when this node has changed the table, to have the others `refresh` before their next heartbeat. */
  readonly announce?: () => void;
  readonly onError?: (error: unknown) => void;
}

/**
 * The way to holding a shard: take its lease, write a new fence (`fencing`), then see that the lease is still ours
 * (`fenced`). Without that last look, a node that was paused between the two could take the shard from its owner.
 */
type Hold = { readonly stage: "fencing" | "dropping" } | { readonly stage: "fenced" | "held"; readonly fence: string };

interface Belief {
  readonly node: string;
  readonly signal: AbortSignal;
  readonly end: () => void;
}

/** Shares the shards among the live nodes. Every node follows the same plan, and moves only its own leases. */
export class LeasedOwnership implements Ownership {
  readonly shards: number;
  readonly #options: LeasedOwnershipOptions;
  readonly #timing: LeaseTiming;
  readonly #failures: FailureDetector;
  readonly #holds = new Map<number, Hold>();
  readonly #beliefs: (Belief | undefined)[] = [];
  #roster: Roster;
  #plan: (string | undefined)[] = [];
  #host: ShardHost | undefined;
  #phase: "new" | "running" | "draining" | "closed" = "new";
  #leased = false;
  #wasCutOff = false;
  #beat = 0;
  #beatAt = 0;
  #announced = "";
  #exchanging: Promise<void> | undefined;
  #again = false;
  #onDrained: (() => void)[] = [];
  #cancelBeat = (): void => {};
  #cancelLapse = (): void => {};

  constructor(options: LeasedOwnershipOptions) {
    this.shards = options.shards;
    this.#options = options;
    this.#timing = options.timing ?? DEFAULT_TIMING;
    this.#failures = new FailureDetector(this.#timing);
    this.#roster = new Roster(new Map(), options.shards);
  }

  /** Whether this node's lease is current and it knows an owner for every shard. */
  get covered(): boolean {
    return this.#leased && this.#roster.owners.every((_, shard) => this.#beliefs[shard] !== undefined);
  }

  /** Whether, besides, no shard is about to move. */
  get settled(): boolean {
    return this.covered && this.#roster.owners.every((owner, shard) => owner === this.#plan[shard]);
  }

  get leased(): boolean {
    return this.#leased;
  }

  nodes(): ClusterNode[] {
    return this.#roster.nodes();
  }

  fence(shard: number): string | undefined {
    const hold = this.#holds.get(shard);
    return hold?.stage === "held" ? hold.fence : undefined;
  }

  owner(shard: number): Belief | undefined {
    return this.#beliefs[shard];
  }

  suspect(shard: number): void {
    const node = this.#roster.owners[shard];
    if (node !== undefined && node !== this.#options.node) this.#failures.suspect(node);
    if (monotonicMs(this.#options.clock) - this.#beatAt >= SUSPICION_GAP_MS) this.refresh();
  }

  doubt(shard: number, fence: string): void {
    if (this.fence(shard) === fence) this.#drop(shard);
  }

  async start(host: ShardHost | undefined): Promise<void> {
    this.#host = host;
    this.#phase = "running";
    this.refresh();
    await this.#exchanging;
  }

  /** Renews the lease and reads the table now. */
  refresh(): void {
    if (this.#phase === "new" || this.#phase === "closed") return;
    this.#again = this.#exchanging !== undefined;
    if (this.#again) return;
    this.#cancelBeat();
    this.#exchanging = this.#exchange().then(() => {
      this.#exchanging = undefined;
      if (this.#again) this.refresh();
      else if (this.#phase !== "closed")
        this.#cancelBeat = this.#options.clock.after(this.#timing.beatMs, () => this.refresh());
    });
  }

  async drain(): Promise<void> {
    if (this.#phase === "new" || this.#phase === "closed") return;
    this.#phase = "draining";
    const drained = new Promise<void>((resolve) => this.#onDrained.push(resolve));
    this.#dropAll();
    this.refresh();
    await drained;
  }

  async close(): Promise<void> {
    if (this.#phase === "closed") return;
    const { leases, node, announce, onError } = this.#options;
    await this.drain();
    this.#phase = "closed";
    this.#cancelBeat();
    await this.#exchanging;
    this.#cancelLapse();
    this.#lapse();
    await leases.exchange([{ field: nodeField(node), value: null }]).then(announce, onError ?? (() => {}));
    await leases.close();
  }

  async #exchange(): Promise<void> {
    const { leases, clock, node, roles = [], version = 0, reachable, announce, onError } = this.#options;
    const self = { roles, version, hosting: this.#hosting, reachable: reachable?.() ?? true };
    const moves = this.#moves();
    const fencedBefore = new Set(this.#holds.values());
    const emptied = this.#phase === "draining" && this.#holds.size === 0;
    const member: Member = { ...self, beat: ++this.#beat };
    this.#beatAt = monotonicMs(clock);
    try {
      const table = await leases.exchange([{ field: nodeField(node), value: JSON.stringify(member) }, ...moves]);
      // The lease runs from when it was asked for: an answer that comes late proves nothing about now.
      const leftMs = this.#beatAt + this.#timing.leaseMs - monotonicMs(clock);
      if (leftMs <= 0) throw new Error("The lease ran out before its renewal was confirmed.");
      this.#cancelLapse();
      this.#cancelLapse = clock.after(leftMs, () => this.#lapse());
      this.#leased = true;
      // The store may have come back with older data, so nothing that was read from it before is kept.
      if (this.#wasCutOff) this.#dropAll();
      this.#wasCutOff = false;
      this.#follow(new Roster(table, this.shards), fencedBefore);
      if (moves.length > 0 || this.#announced !== JSON.stringify(self)) announce?.();
      this.#announced = JSON.stringify(self);
      if (this.#moves().length > 0) this.#again = true;
      if (this.#roster.owners.includes(node)) return;
    } catch (error) {
      this.#wasCutOff = true;
      onError?.(error);
    }
    // Without the store a lease cannot be handed back. It runs out instead, so a drain does not wait for it.
    if (emptied) for (const drained of this.#onDrained.splice(0)) drained();
  }

  get #hosting(): boolean {
    return this.#host !== undefined && this.#phase === "running";
  }

  #wants(shard: number): boolean {
    return this.#hosting && this.#plan[shard] === this.#options.node;
  }

  /** The leases to take and to give back, and the nodes to evict. */
  #moves(): LeaseChange[] {
    const { node } = this.#options;
    const moves = this.#failures.evictions(this.#roster);
    for (const [shard, owner] of this.#roster.owners.entries()) {
      if (this.#holds.has(shard)) continue;
      const field = shardField(shard);
      const wanted = this.#wants(shard);
      if (wanted && owner === undefined)
        moves.push({ field, expected: this.#roster.table.get(field) ?? null, value: node });
      if (!wanted && owner === node) moves.push({ field, expected: node, value: null });
    }
    return moves;
  }

  #follow(roster: Roster, fencedBefore: ReadonlySet<Hold>): void {
    this.#roster = roster;
    this.#plan = roster.plan();
    this.#failures.observe(roster, monotonicMs(this.#options.clock));
    for (const [shard, owner] of roster.owners.entries()) {
      const hold = this.#holds.get(shard);
      if (owner !== this.#options.node || !this.#wants(shard)) this.#drop(shard);
      else if (!hold) void this.#refence(shard);
      else if (hold.stage === "fenced" && fencedBefore.has(hold)) this.#gain(shard, hold.fence);
      this.#believe(shard);
    }
  }

  async #refence(shard: number): Promise<void> {
    const fencing: Hold = { stage: "fencing" };
    this.#holds.set(shard, fencing);
    const fence = await this.#options.leases.fence(shard).catch((error) => void this.#options.onError?.(error));
    if (this.#holds.get(shard) !== fencing) return;
    if (fence === undefined) return void this.#holds.delete(shard);
    this.#holds.set(shard, { stage: "fenced", fence });
    this.refresh();
  }

  #gain(shard: number, fence: string): void {
    this.#holds.set(shard, { stage: "held", fence });
    this.#believe(shard);
    this.#host?.gained(shard);
  }

  #drop(shard: number): void {
    const stage = this.#holds.get(shard)?.stage;
    if (stage === "fencing" || stage === "fenced") this.#holds.delete(shard);
    if (stage !== "held") return;
    this.#holds.set(shard, { stage: "dropping" });
    this.#believe(shard);
    void this.#host
      ?.lost(shard)
      .catch((error) => this.#options.onError?.(error))
      .then(() => {
        this.#holds.delete(shard);
        this.refresh();
      });
  }

  #dropAll(): void {
    for (const shard of [...this.#holds.keys()]) this.#drop(shard);
  }

  /** The others may have evicted this node by now, so what it has in memory may be stale. */
  #lapse(): void {
    this.#leased = false;
    this.#dropAll();
    for (let shard = 0; shard < this.shards; shard++) this.#believe(shard);
  }

  #believe(shard: number): void {
    const owner = this.#leased ? this.#roster.owners[shard] : undefined;
    const node = owner === this.#options.node && this.fence(shard) === undefined ? undefined : owner;
    const before = this.#beliefs[shard];
    if (before?.node === node) return;
    const controller = new AbortController();
    this.#beliefs[shard] =
      node === undefined ? undefined : { node, signal: controller.signal, end: () => controller.abort() };
    before?.end();
  }
}
