import type { Address } from "./address.ts";
import { pickEffect } from "./effect.ts";
import type { Behaviour } from "./item.ts";
import { LIMITS } from "./limits.ts";
import { messageOf, Problem } from "./problem.ts";
import {
  type Cause,
  type Delivered,
  type EffectRecord,
  type FaultRecord,
  type ItemRecord,
  itemNumber,
  type Origin,
  type Revision,
  ROOT,
  rootOf,
  type SendRecord,
  type StoredEvent,
  stateName,
} from "./records.ts";
import { seal } from "./seal.ts";
import type { SessionDefinition } from "./session.ts";
import type { SessionState } from "./state.ts";

/** Stored records that a step turned out to need. Its caller loads them and runs it again. */
export interface Needs {
  readonly item?: string;
  readonly factsSince?: number;
  /** The members of the child with this origin, which are its root's. */
  readonly membersOf?: Origin;
  /** The time of the session's last step. */
  readonly lastStepAt?: true;
}

export interface Loaded {
  readonly items: ReadonlyMap<string, ItemRecord>;
  readonly facts?: { readonly since: number; readonly events: readonly Delivered[] };
  readonly members?: readonly string[];
  readonly lastStepAt?: number;
  /** Why a record that the step needs is unreadable. The step then fails, as it would for a handler's bug. */
  readonly failure?: { readonly cause: unknown };
}

/** What a step starts from. `state` is undefined for a session that does not exist yet. */
export interface Ground {
  readonly definition: SessionDefinition;
  readonly address: Address;
  readonly state: SessionState | undefined;
  readonly loaded: Loaded;
  readonly now: number;
}

const NO_CATCH_UPS: readonly [string, number][] = [];

/** The records of one step, laid over the session's without touching them. */
export class Workspace {
  readonly definition: SessionDefinition;
  readonly address: Address;
  readonly seq: number;
  readonly now: number;
  event: StoredEvent = { type: "" };
  origin: Origin;
  #cause: Cause;
  /** When the latest run began. */
  runAt: number | undefined;
  /** The topics subscribed to in this step, each with the time to catch up from if that is not the run's start. */
  #subscribed: Map<string, number | undefined> | undefined;
  /** The id of the catch-up that this step ends. */
  caughtUp: string | undefined;
  /** Set for the step that records a failure. It runs none of the app's code, which could fail again. */
  failed = false;
  itemCount: number;
  serial: number;
  reply: unknown;
  /** Set even if a handler swallows the throw that goes with it. */
  needs: Needs | undefined;
  readonly effects = new Map<string, EffectRecord | null>();
  readonly faults = new Map<string, FaultRecord | null>();
  readonly sends: SendRecord[] = [];
  readonly raised: StoredEvent[] = [];
  readonly log: unknown[] = [];
  /** The items that this step has added or changed. */
  readonly items = new Map<string, Revision>();
  readonly state: SessionState | undefined;
  readonly loaded: Loaded;

  constructor({ definition, address, state, loaded, now }: Ground, origin: Origin) {
    this.definition = definition;
    this.address = address;
    this.seq = (state?.head.seq ?? 0) + 1;
    this.now = now;
    this.origin = origin;
    this.#cause = state?.head ?? {};
    // A run that release 0.1.0 began has no known start, so it counts as older than any topic's memory.
    this.runAt = state?.head.run === undefined ? undefined : (state.head.runAt ?? 0);
    this.itemCount = state?.head.items ?? 0;
    this.serial = state?.head.serial ?? 0;
    this.state = state;
    this.loaded = loaded;
  }

  get root(): ItemRecord {
    return this.peek(ROOT) as ItemRecord;
  }

  get input(): unknown {
    return this.origin.input;
  }

  get members(): readonly string[] {
    const { origin } = this;
    return rootOf(origin) ? (this.loaded.members ?? this.need({ membersOf: origin })) : origin.members;
  }

  get cause(): Cause {
    return this.#cause;
  }

  set cause(cause: Cause) {
    if (cause.run !== undefined && cause.run !== this.#cause.run) this.runAt = this.now;
    this.#cause = cause;
  }

  /** When the run of the tree's root began. Undefined outside a run. */
  get rootRunAt(): number | undefined {
    const { parentage } = this.origin;
    return parentage ? (parentage.runAt ?? 0) : this.runAt;
  }

  get catchingUp(): boolean {
    return (this.state?.catchUps ?? 0) > (this.caughtUp === undefined ? 0 : 1) || this.newCatchUps().length > 0;
  }

  /** Whether the step has anything to store besides its event. */
  get changed(): boolean {
    const { origin, head } = this.state ?? {};
    const records = this.items.size + this.effects.size + this.log.length + this.raised.length;
    return records > 0 || this.origin !== origin || this.serial !== head?.serial || this.#cause.run !== head.run;
  }

  /** Has a new subscription hear what it missed. A session that already follows the topic has missed nothing. */
  catchUpOn(topic: string, since?: number): void {
    if (this.state?.origin.topics?.includes(topic) || this.origin.fork) return;
    this.#subscribed ??= new Map();
    this.#subscribed.set(topic, since ?? this.#subscribed.get(topic));
  }

  kind(name: string): Behaviour {
    const kind = this.definition.kinds.get(name);
    if (!kind) throw new Error(`"${name}" is not among the \`items\` of "${this.definition.name}".`);
    return kind;
  }

  /** An item that is at hand. */
  peek(id: string): ItemRecord | undefined {
    return this.items.get(id) ?? this.stored(id);
  }

  item(id: string): ItemRecord | undefined {
    const record = this.peek(id);
    if (!record && itemNumber(id) <= (this.state?.head.items ?? 0)) this.need({ item: id });
    return record;
  }

  /** Takes over a revision, whose data is sealed only when the step ends. */
  put(record: Revision): void {
    this.items.set(record.id, record);
    if (this.failed) return;
    const topics = record.open && this.definition.kinds.get(record.kind)?.topics?.(subjectOf(record));
    if (topics) for (const topic of topics) if (!record.topics?.includes(topic)) this.catchUpOn(topic);
    record.topics = topics ? seal(topics) : undefined;
  }

  openItems(kind: string): ItemRecord[] {
    const items = Array.from(this.state?.openIds(kind) ?? [], (id) => this.peek(id) as ItemRecord);
    for (const item of this.items.values()) if (item.seq === this.seq && item.kind === kind) items.push(item);
    return items.filter((item) => item.open);
  }

  factsSince(since: number): readonly Delivered[] {
    if ((this.state?.head.lastFact ?? 0) <= since) return [];
    const { facts } = this.loaded;
    if (!facts || facts.since > since) return this.need({ factsSince: since });
    return facts.events.filter((event) => event.seq > since);
  }

  effect(id: string): EffectRecord | undefined {
    return this.effects.has(id) ? (this.effects.get(id) ?? undefined) : this.state?.effects.get(id);
  }

  mint(prefix: string): string {
    return `${prefix}${++this.serial}`;
  }

  /** `cause` counts for an item that belongs to no run. */
  startEffect(owner: ItemRecord, name: string, raw: unknown, cause: Cause): string {
    const effect = this.kind(owner.kind).effects[name];
    if (!effect) throw new Error(`"${name}" is not an effect of ${owner.kind}.`);
    const input = seal(raw);
    const picked = pickEffect(effect, input);
    const { effect: mode = "once", queue, gated, background, streamsTo, reconcile } = picked;
    const { run, turn } = owner.run === undefined ? cause : owner;
    const id = this.mint("e");
    this.effects.set(id, {
      id,
      item: owner.id,
      kind: owner.kind,
      name,
      input,
      mode,
      version: this.definition.root.version,
      kindVersions: this.definition.kindVersions,
      queue,
      gated: mode !== "read" || gated ? true : undefined,
      background: background || undefined,
      streams: streamsTo && true,
      reconciles: reconcile && true,
      reference: picked.reference && seal(String(picked.reference(input)).slice(0, LIMITS.nameLength)),
      seq: this.seq,
      changed: this.seq,
      attempt: 1,
      run,
      turn,
    });
    return id;
  }

  /** One that may have acted, or that has shown text, is kept until its worker has reported. */
  cancelEffect(id: string): void {
    const effect = this.effect(id);
    if (!effect || effect.unknown) return;
    const mayReport = effect.started !== undefined || (effect.streams && effect.seq < this.seq);
    this.effects.set(id, mayReport ? { ...effect, cancelled: true, changed: this.seq } : null);
  }

  include(list: "members" | "topics", name: string, included: boolean): void {
    if (list === "members" && rootOf(this.origin))
      throw new Problem("not_possible", "This session has the members of its parent. Change them there.");
    const names = this.origin[list] ?? [];
    if (names.includes(name) === included) return;
    if (included && names.length >= LIMITS[list]) {
      throw new Problem("too_large", `A session has at most ${LIMITS[list]} ${list}.`);
    }
    this.origin = { ...this.origin, [list]: included ? [...names, name] : names.filter((other) => other !== name) };
  }

  /** The subscriptions of this step that have to catch up, each with the time to do so from. */
  newCatchUps(): readonly [topic: string, since: number][] {
    if (!this.#subscribed) return NO_CATCH_UPS;
    return [...this.#subscribed].flatMap(([topic, since = this.rootRunAt]) =>
      since === undefined ? [] : [[topic, since]],
    );
  }

  /** An item as it was before this step, if it is at hand. */
  stored(id: string): ItemRecord | undefined {
    return id === ROOT ? this.state?.head.root : (this.state?.open.get(id) ?? this.loaded.items.get(id));
  }

  /** Ends this run of the step, for its caller to load what it needs. */
  need(needs: Needs): never {
    const { failure } = this.loaded;
    if (failure) throw new Error(`A stored record cannot be read: ${messageOf(failure.cause)}`);
    this.needs = needs;
    throw new Error("The step needs records that are not loaded, and will run again.");
  }
}

export function subjectOf({ id, data, value }: ItemRecord): {
  id: string;
  data: unknown;
  value: ItemRecord["value"];
  state: string;
} {
  return { id, data, value, state: stateName(value) };
}
