import type { Address } from "./address.ts";
import type { EffectRecord, FaultRecord, Head, ItemRecord, JournalEntry, Origin, SendRecord } from "./records.ts";
import { ROOT } from "./records.ts";

/** All that one step changes. `null` removes. */
export interface Change {
  readonly entry: JournalEntry;
  readonly head: Head;
  readonly effects: ReadonlyMap<string, EffectRecord | null>;
  readonly faults: ReadonlyMap<string, FaultRecord | null>;
  readonly sends: readonly SendRecord[];
  readonly index: ReadonlyMap<string, string | null>;
  /** The id of the catch-up that this step ends. */
  readonly caughtUp?: string;
  /** What a handler threw, for the log. */
  readonly thrown?: unknown;
}

/** An awake session: its head and whatever is still open. Closed items stay in the store. */
export class SessionState {
  readonly address: Address;
  head: Head;
  origin: Origin;
  readonly open = new Map<string, ItemRecord>();
  readonly effects = new Map<string, EffectRecord>();
  readonly faults = new Map<string, FaultRecord>();
  /** The ids of the sends that ask a topic for what a new subscription missed. */
  #catchUps: Set<string> | undefined;
  readonly #openByKind = new Map<string, Set<string>>();
  /** The earliest timer; undefined when it has to be looked for again. */
  #nextTimerAt: number | undefined;

  constructor(address: Address, head: Head, origin: Origin) {
    this.address = address;
    this.head = head;
    this.origin = origin;
  }

  openIds(kind: string): Iterable<string> {
    return this.#openByKind.get(kind) ?? [];
  }

  /** How many new subscriptions have yet to hear what they missed. */
  get catchUps(): number {
    return this.#catchUps?.size ?? 0;
  }

  /** Takes note of the catch-ups among these sends. */
  expect(sends: readonly SendRecord[]): void {
    for (const { id, catchUpFrom } of sends)
      if (catchUpFrom !== undefined) this.#catchUps = (this.#catchUps ?? new Set<string>()).add(id);
  }

  /** Infinity when there is none. */
  get nextTimerAt(): number {
    if (this.#nextTimerAt === undefined) {
      this.#nextTimerAt = earliest(this.head.root);
      for (const item of this.open.values()) this.#nextTimerAt = Math.min(this.#nextTimerAt, earliest(item));
    }
    return this.#nextTimerAt;
  }

  dueTimers(now: number): { item: string; timer: string; at: number }[] {
    if (this.nextTimerAt > now) return [];
    return [this.head.root, ...this.open.values()]
      .flatMap((item) => Object.entries(item.timers ?? {}).map(([timer, { at }]) => ({ item: item.id, timer, at })))
      .filter(({ at }) => at <= now)
      .sort((a, b) => a.at - b.at);
  }

  /** No effect is in flight or waiting to be retried. */
  get settled(): boolean {
    if (this.origin.held) return true;
    if (this.catchUps > 0) return false;
    for (const effect of this.effects.values()) {
      const held = effect.held || (effect.gated && !effect.started && this.faults.size > 0);
      if (!effect.unknown && !effect.background && !held) return false;
    }
    return true;
  }

  apply({ entry, head, effects, faults, sends, caughtUp }: Change): void {
    this.expect(sends);
    if (caughtUp !== undefined) this.#catchUps?.delete(caughtUp);
    for (const item of entry.items ?? []) this.put(item);
    this.head = head;
    this.origin = entry.origin ?? this.origin;
    merge(this.effects, effects);
    merge(this.faults, faults);
  }

  put(item: ItemRecord): void {
    const before = item.id === ROOT ? this.head.root : this.open.get(item.id);
    if (before?.timers !== item.timers && this.#nextTimerAt !== undefined) {
      const heldEarliest = before !== undefined && earliest(before) <= this.#nextTimerAt && before.timers;
      this.#nextTimerAt = heldEarliest ? undefined : Math.min(this.#nextTimerAt, earliest(item));
    }
    if (item.id === ROOT) return;
    if (item.open) {
      this.open.set(item.id, item);
      const ids = this.#openByKind.get(item.kind) ?? new Set();
      this.#openByKind.set(item.kind, ids.add(item.id));
    } else if (before) {
      this.open.delete(item.id);
      this.#openByKind.get(item.kind)?.delete(item.id);
    }
  }
}

function earliest(item: ItemRecord): number {
  let at = Number.POSITIVE_INFINITY;
  for (const id in item.timers) at = Math.min(at, item.timers[id]?.at ?? at);
  return at;
}

function merge<T>(into: Map<string, T>, changes: ReadonlyMap<string, T | null>): void {
  for (const [id, record] of changes) {
    if (record) into.set(id, record);
    else into.delete(id);
  }
}
