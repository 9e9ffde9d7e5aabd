import { type Clock, monotonicMs } from "../actors/clock.ts";
import { FairQueue } from "../actors/fair-queue.ts";
import type { Consumer, EffectRef } from "../actors/queue.ts";
import { addressOf } from "../machines/address.ts";
import { Slots } from "./slots.ts";

/** How long a full worker leaves the shared queue to workers that have room. */
const FULL_PAUSE_MS = 250;
const MAX_WAITING = 100_000;

/**
 * Decides which effect gets a worker's next slot. The shared queue is first come, first served, so one tenant's backlog
 * would stand in front of everyone else. A worker that stays full therefore goes on reading it, into a queue of its own
 * in which tenants take turns. That promises nothing: the owner offers an effect again until some worker has claimed it.
 */
export class Intake implements Consumer {
  accepting = false;
  readonly #clock: Clock;
  readonly #slots: Slots;
  readonly #claim: (ref: EffectRef) => Promise<unknown>;
  readonly #waiting = new FairQueue<string, EffectRef>();
  readonly #onRoom: (() => void)[] = [];
  #cancelPause: (() => void) | undefined;
  #staysFull = false;
  #fullSinceMs = 0;

  /** `claim` asks the effect's owner for it, and runs it if it is granted. It never rejects. */
  constructor(clock: Clock, capacity: number, claim: (ref: EffectRef) => Promise<unknown>) {
    this.#clock = clock;
    this.#slots = new Slots(capacity);
    this.#claim = claim;
  }

  /** Slots that jobs and claims hold. */
  get taken(): number {
    return this.#slots.taken;
  }

  /** Effects that wait here for a slot. */
  get waiting(): number {
    return this.#waiting.size;
  }

  /** For how long every slot has been taken with none coming free. */
  get stuckMs(): number {
    return this.#slots.full ? monotonicMs(this.#clock) - this.#fullSinceMs : 0;
  }

  hasRoomFor(tenant: string): boolean {
    return this.accepting && (!this.#slots.full || this.#slots.hasReserveFor(tenant));
  }

  room(): Promise<void> {
    if (this.#reads) return Promise.resolve();
    if (!this.#staysFull) this.#cancelPause ??= this.#clock.after(FULL_PAUSE_MS, () => this.#endPause());
    return new Promise((resolve) => this.#onRoom.push(resolve));
  }

  accept(ref: EffectRef): void {
    if (!this.accepting) return;
    const { tenant } = addressOf(ref.session);
    if (this.hasRoomFor(tenant)) this.#begin(ref);
    else this.#waiting.add(tenant, `${ref.session}/${ref.effect}`, ref);
  }

  take(tenant: string): void {
    const wasFull = this.#slots.full;
    this.#slots.change(tenant, 1);
    if (!wasFull && this.#slots.full) this.#fullSinceMs = monotonicMs(this.#clock);
  }

  free(tenant: string): void {
    this.#slots.change(tenant, -1);
    if (this.#slots.full) this.#fullSinceMs = monotonicMs(this.#clock);
    while (this.accepting && !this.#slots.full && this.#waiting.size > 0) {
      const next = this.#waiting.shift();
      if (next) this.#begin(next);
    }
    if (!this.#slots.full) this.#staysFull = false;
    this.#resumeReading();
  }

  stop(): void {
    this.accepting = false;
    this.#resumeReading();
  }

  get #reads(): boolean {
    return !this.accepting || !this.#slots.full || (this.#staysFull && this.#waiting.size < MAX_WAITING);
  }

  #begin(ref: EffectRef): void {
    const { tenant } = addressOf(ref.session);
    this.take(tenant);
    void this.#claim(ref).then(() => this.free(tenant));
  }

  #endPause(): void {
    this.#staysFull = true;
    this.#resumeReading();
  }

  #resumeReading(): void {
    if (this.#onRoom.length === 0 || !this.#reads) return;
    this.#cancelPause?.();
    this.#cancelPause = undefined;
    for (const resolve of this.#onRoom.splice(0)) resolve();
  }
}
