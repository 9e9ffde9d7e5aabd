import { addressOf } from "../machines/address.ts";
import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import { slotOf } from "../store/slot.ts";
import type { Slot } from "../store/store.ts";
import { Actor } from "./actor.ts";
import { monotonicMs } from "./clock.ts";
import type { Command } from "./commands.ts";
import { moved } from "./commit-line.ts";
import { Committer } from "./committer.ts";
import { DueSessions } from "./due-sessions.ts";
import { type Backlog, isFromCaller } from "./mailbox.ts";
import type { NodeContext } from "./node.ts";
import type { ShardHost } from "./ownership.ts";
import { Pacer } from "./pacer.ts";

/** How far past its limit the backlog may go for tenants that ask little, and how little that is. */
const RESERVE = 1 / 4;
const RESERVED_PER_TENANT = 64;
/** A delivery that waits for its turn holds no session in memory, so many count as one waiting request. */
const PACED_PER_REQUEST = 8;
const BUSY_PASSED_OVER = 8;
const SWEEP_MS = 1_000;
const CACHE_BYTES = 128 * 1024 * 1024;

export interface HostStats {
  readonly shards: number;
  readonly awake: number;
  /** Requests that wait in mailboxes or for their commit. */
  readonly backlog: number;
  readonly deepestMailbox: number;
  /** Effects of awake sessions that have not ended. */
  readonly effects: number;
}

/** The actors of one node: wakes them for commands and deadlines, and lets idle ones sleep. */
export class Host implements ShardHost {
  readonly #node: NodeContext;
  readonly #committer: Committer;
  readonly #actors = new Map<string, Actor>();
  readonly #shards = new Set<number>();
  readonly #due: DueSessions;
  readonly #pacer = new Pacer();
  /** By tenant, since the last sweep. */
  readonly #askedWhileFull = new Map<string, number>();
  readonly #backlog: Backlog = { letters: 0 };
  #sweptAt = 0;
  #polling: Promise<void> | undefined;
  #cancelPoll: (() => void) | undefined;
  #closed = false;

  constructor(node: NodeContext) {
    this.#node = node;
    this.#committer = new Committer(node);
    this.#due = new DueSessions(node, this.#shards, (key) =>
      this.#paced(slotOf(key, node.ports.ownership.shards), { op: "tick" }),
    );
  }

  handle(slot: Slot, command: Command): Promise<unknown> {
    if (isFromCaller(command) && !this.#hasRoomFor(slot)) return Promise.reject(overloaded());
    const isFanOut = command.op === "event" && command.topic !== undefined;
    return isFanOut ? this.#paced(slot, command) : this.#submit(slot, command);
  }

  #paced(slot: Slot, command: Command): Promise<unknown> {
    return this.#pacer.run(addressOf(slot.key).tenant, () => this.#submit(slot, command));
  }

  #submit(slot: Slot, command: Command): Promise<unknown> {
    const actor = this.#actors.get(slot.key) ?? this.#wake(slot);
    if (!actor) return Promise.reject(moved());
    actor.usedAt = monotonicMs(this.#node.clock);
    if (command.op === "event" && command.look) return actor.ask(command, command.look);
    return command.op === "view" && command.settleMs !== undefined
      ? actor.settledView(command)
      : actor.mailbox.submit(command);
  }

  gained(shard: number): void {
    this.#shards.add(shard);
    this.#due.fresh.add(shard);
    this.#schedulePoll(0);
  }

  async lost(shard: number): Promise<void> {
    this.#shards.delete(shard);
    const leaving = [...this.#actors.values()].filter((actor) => actor.slot.shard === shard);
    await Promise.all(leaving.map((actor) => actor.close()));
  }

  /** Wakes every session that is due now. It runs by itself; a test with a virtual clock may also await it. */
  poll(): Promise<void> {
    this.#polling ??= this.#poll().finally(() => {
      this.#polling = undefined;
      this.#schedulePoll(this.#due.fresh.size > 0 ? 0 : this.#node.tuning.pollMs);
    });
    return this.#polling;
  }

  stats(): HostStats {
    let deepestMailbox = 0;
    let effects = 0;
    for (const actor of this.#actors.values()) {
      deepestMailbox = Math.max(deepestMailbox, actor.mailbox.depth);
      effects += actor.effectCount;
    }
    return {
      shards: this.#shards.size,
      awake: this.#actors.size,
      backlog: this.#backlog.letters,
      deepestMailbox,
      effects,
    };
  }

  /** With `abruptly`, what is not yet on its way to the store is dropped, as in a crash. */
  async close(abruptly: boolean): Promise<void> {
    this.#closed = true;
    this.#cancelPoll?.();
    this.#shards.clear();
    const actors = [...this.#actors.values()];
    if (abruptly) for (const actor of actors) actor.failed(moved());
    await Promise.all(actors.map((actor) => actor.close()));
  }

  #wake(slot: Slot): Actor | undefined {
    const fence = this.#shards.has(slot.shard) ? this.#node.ports.ownership.fence(slot.shard) : undefined;
    if (fence === undefined) return undefined;
    const { maxAwake } = this.#node.tuning;
    if (this.#actors.size >= maxAwake) this.#makeRoom();
    const actor = new Actor(this.#node, this.#committer, this.#backlog, slot, fence, this.#forget);
    this.#actors.set(slot.key, actor);
    return actor;
  }

  readonly #forget = (actor: Actor): void => {
    if (this.#actors.get(actor.slot.key) === actor) this.#actors.delete(actor.slot.key);
  };

  /** Lets the longest-awake idle session sleep. Busy ones go to the back, so each is passed over rarely. */
  #makeRoom(): void {
    let passed = 0;
    for (const [key, actor] of this.#actors) {
      if (actor.idle) {
        void actor.close();
      } else {
        this.#actors.delete(key);
        this.#actors.set(key, actor);
        passed++;
      }
      if (this.#actors.size < this.#node.tuning.maxAwake || passed === BUSY_PASSED_OVER) return;
    }
  }

  #sweep(now: number): void {
    this.#sweptAt = now;
    this.#askedWhileFull.clear();
    let bytes = 0;
    for (const actor of this.#actors.values()) {
      bytes += actor.bytes;
      const stale = now - actor.usedAt >= this.#node.tuning.idleMs;
      if ((stale || (bytes > CACHE_BYTES && actor.bytes > 0)) && actor.idle) void actor.close();
    }
  }

  #schedulePoll(delayMs: number): void {
    if (this.#closed) return;
    this.#cancelPoll?.();
    this.#cancelPoll = this.#node.clock.after(delayMs, () => void this.poll());
  }

  async #poll(): Promise<void> {
    const nowMs = monotonicMs(this.#node.clock);
    if (nowMs - this.#sweptAt >= SWEEP_MS) this.#sweep(nowMs);
    try {
      await this.#due.wakeAll();
    } catch (error) {
      if (!this.#closed) this.#node.logger.debug({ err: error }, "The store could not be asked what is due");
    }
  }

  /** With a full backlog, a reserve still takes the first few requests of each tenant in each second. */
  #hasRoomFor({ key }: Slot): boolean {
    const waiting = this.#backlog.letters + this.#pacer.waiting / PACED_PER_REQUEST;
    if (waiting < LIMITS.nodeBacklog) return true;
    const { tenant } = addressOf(key);
    const asked = (this.#askedWhileFull.get(tenant) ?? 0) + 1;
    this.#askedWhileFull.set(tenant, asked);
    return asked <= RESERVED_PER_TENANT && waiting < LIMITS.nodeBacklog * (1 + RESERVE);
  }
}

function overloaded(): Problem {
  return new Problem("overloaded", "This node has too many requests waiting. Try again shortly.");
}
