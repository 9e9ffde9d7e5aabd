import type { Address } from "./address.ts";
import { diffAttributeRows } from "./attribute-keys.ts";
import { attributeValues } from "./attributes.ts";
import { pickEffect } from "./effect.ts";
import { WOKE } from "./events.ts";
import { systemCaller } from "./gateway.ts";
import {
  diffRows,
  faultRows,
  INBOX,
  type IndexRows,
  listRows,
  originRows,
  prefixes,
  topicRows,
  unknownRows,
} from "./index-keys.ts";
import type { Behaviour } from "./item.ts";
import { LIMITS } from "./limits.ts";
import { messageOf, Problem } from "./problem.ts";
import {
  type AttributeValues,
  type Cause,
  type Delivered,
  type EffectRecord,
  type FaultRecord,
  type ItemRecord,
  itemNumber,
  type JournalEntry,
  type Origin,
  type Revision,
  ROOT,
  rootOf,
  type SendRecord,
  STORAGE_FORMAT,
  type StoredEvent,
  stateName,
} from "./records.ts";
import { seal, some } from "./seal.ts";
import type { SessionDefinition } from "./session.ts";
import type { Change, SessionState } from "./state.ts";
import { checkFinished } from "./synchronous.ts";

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
  #runAt: number | undefined;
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
  readonly #items = new Map<string, Revision>();
  readonly #state: SessionState | undefined;
  readonly #loaded: Loaded;

  constructor({ definition, address, state, loaded, now }: Ground, origin: Origin) {
    this.definition = definition;
    this.address = address;
    this.seq = (state?.head.seq ?? 0) + 1;
    this.now = now;
    this.origin = origin;
    this.#cause = state?.head ?? {};
    // A run that release 0.1.0 began has no known start, so it counts as older than any topic's memory.
    this.#runAt = state?.head.run === undefined ? undefined : (state.head.runAt ?? 0);
    this.itemCount = state?.head.items ?? 0;
    this.serial = state?.head.serial ?? 0;
    this.#state = state;
    this.#loaded = loaded;
  }

  get root(): ItemRecord {
    return this.peek(ROOT) as ItemRecord;
  }

  get input(): unknown {
    return this.origin.input;
  }

  get members(): readonly string[] {
    const { origin } = this;
    return rootOf(origin) ? (this.#loaded.members ?? this.#need({ membersOf: origin })) : origin.members;
  }

  get cause(): Cause {
    return this.#cause;
  }

  set cause(cause: Cause) {
    if (cause.run !== undefined && cause.run !== this.#cause.run) this.#runAt = this.now;
    this.#cause = cause;
  }

  /** When the run of the tree's root began. Undefined outside a run. */
  get rootRunAt(): number | undefined {
    const { parentage } = this.origin;
    return parentage ? (parentage.runAt ?? 0) : this.#runAt;
  }

  get catchingUp(): boolean {
    return (this.#state?.catchUps ?? 0) > (this.caughtUp === undefined ? 0 : 1) || this.#newCatchUps().length > 0;
  }

  /** Whether the step has anything to store besides its event. */
  get changed(): boolean {
    const { origin, head } = this.#state ?? {};
    const records = this.#items.size + this.effects.size + this.log.length + this.raised.length;
    return records > 0 || this.origin !== origin || this.serial !== head?.serial || this.#cause.run !== head.run;
  }

  /** Has a new subscription hear what it missed. A session that already follows the topic has missed nothing. */
  catchUpOn(topic: string, since?: number): void {
    if (this.#state?.origin.topics?.includes(topic) || this.origin.fork) return;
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
    return this.#items.get(id) ?? this.#stored(id);
  }

  item(id: string): ItemRecord | undefined {
    const record = this.peek(id);
    if (!record && itemNumber(id) <= (this.#state?.head.items ?? 0)) this.#need({ item: id });
    return record;
  }

  /** Takes over a revision, whose data is sealed only when the step ends. */
  put(record: Revision): void {
    this.#items.set(record.id, record);
    if (this.failed) return;
    const topics = record.open && this.definition.kinds.get(record.kind)?.topics?.(subjectOf(record));
    if (topics) for (const topic of topics) if (!record.topics?.includes(topic)) this.catchUpOn(topic);
    record.topics = topics ? seal(topics) : undefined;
  }

  openItems(kind: string): ItemRecord[] {
    const items = Array.from(this.#state?.openIds(kind) ?? [], (id) => this.peek(id) as ItemRecord);
    for (const item of this.#items.values()) if (item.seq === this.seq && item.kind === kind) items.push(item);
    return items.filter((item) => item.open);
  }

  factsSince(since: number): readonly Delivered[] {
    if ((this.#state?.head.lastFact ?? 0) <= since) return [];
    const { facts } = this.#loaded;
    if (!facts || facts.since > since) return this.#need({ factsSince: since });
    return facts.events.filter((event) => event.seq > since);
  }

  effect(id: string): EffectRecord | undefined {
    return this.effects.has(id) ? (this.effects.get(id) ?? undefined) : this.#state?.effects.get(id);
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

  /** Gathers the journal entry and everything that commits with it. */
  finish(about: Pick<JournalEntry, "key" | "effect" | "trace" | "error">): Change {
    const { seq, address, event } = this;
    const state = this.#state;
    const index = new Map<string, string | null>();
    if (!this.root.open && this.origin.topics) this.origin = { ...this.origin, topics: undefined };
    // From here on, a node of an earlier release declines the session.
    if (this.origin.format < STORAGE_FORMAT) this.origin = { ...this.origin, format: STORAGE_FORMAT };
    if (this.definition.holdsStart && !this.failed) this.#holdStarts();
    const origin = this.origin === state?.origin ? undefined : this.origin;
    if (origin) diffRows(index, state && originRows(address, state.origin), originRows(address, origin));

    const items: ItemRecord[] = [];
    for (const item of this.#items.values()) items.push(this.#finishItem(item, index));
    let effects: Pick<EffectRecord, "id" | "item" | "name" | "mode">[] | undefined;
    let ended: string[] | undefined;
    for (const [id, effect] of this.effects) {
      const before = state?.effects.get(id);
      if (effect && !before)
        effects = [...(effects ?? []), { id, item: effect.item, name: effect.name, mode: effect.mode }];
      if (before?.streams && !effect) ended = [...(ended ?? []), id];
      diffRows(index, unknownRows(address, before), unknownRows(address, effect));
    }
    for (const [id, fault] of this.faults)
      diffRows(index, faultRows(address, state?.faults.get(id)), faultRows(address, fault));

    const subject = event.item === undefined ? undefined : this.peek(event.item);
    const causing = about.effect === undefined ? undefined : state?.effects.get(about.effect);
    const { run, turn } = causing ?? (subject?.run === undefined ? this.cause : subject);
    const isFact = this.raised.length > 0 || (event.item === undefined && this.definition.listeners.has(event.type));
    const entry: JournalEntry = {
      seq,
      at: this.now,
      event,
      run,
      turn,
      key: about.key,
      effect: about.effect,
      trace: about.trace,
      error: about.error,
      origin,
      items: some(items),
      effects,
      ended,
      sends: some(this.sends)?.map(({ id, to, event }) => ({ id, to, event })),
      raised: some(this.raised),
      log: some(this.log),
      reply: this.reply,
    };
    // A run stays in the trace that it began in, whichever requests reach it later.
    const sameRun = state?.head.run !== undefined && (this.cause.run ?? state.head.run) === state.head.run;
    const earlier = sameRun || about.effect !== undefined ? state?.head.trace : undefined;
    const trace = sameRun ? earlier : (about.trace ?? earlier);
    const sends: SendRecord[] = this.sends.map((send) => ({ ...send, run: this.cause.run ?? state?.head.run, trace }));
    if (this.#subscribed) sends.push(...this.#newCatchUps().map(([topic, since]) => this.#catchUp(topic, since)));
    const head = {
      trace,
      seq,
      version: this.definition.root.version,
      kindVersions: this.definition.kindVersions,
      items: this.itemCount,
      serial: this.serial,
      lastFact: isFact ? seq : state?.head.lastFact,
      run: this.cause.run,
      turn: this.cause.turn,
      runAt: this.cause.run === undefined ? undefined : this.#runAt,
      attributes: this.failed ? state?.head.attributes : this.attributeValues(),
      root: items.find((item) => item.id === ROOT) ?? this.root,
    };
    diffAttributeRows(index, address, this.origin, state?.head, head);
    return { entry, head, effects: this.effects, faults: this.faults, sends, index, caughtUp: this.caughtUp };
  }

  /** What the session can be searched by after this step. Call it once the step's items are finished. */
  attributeValues(): AttributeValues | undefined {
    const { attributes } = this.definition;
    if (!attributes || this.origin.fork) return undefined;
    const times = { activeAt: this.#activeAt(), waitingSince: this.#waitingSince() };
    return attributeValues(attributes, { state: this.root.data, input: this.input }, times);
  }

  /** Being loaded, or read by an auditor, is no activity of the session's. */
  #activeAt(): number {
    const { type } = this.event;
    if (type !== WOKE && !type.startsWith("audit.")) return this.now;
    const known = this.#state?.head.attributes?.lastActivity as number | undefined;
    return known ?? this.#loaded.lastStepAt ?? this.#need({ lastStepAt: true });
  }

  /** When the oldest open item that is in somebody's inbox was added. */
  #waitingSince(): number | null {
    const inbox = prefixes.anyList(this.address.tenant, INBOX);
    const waits = (item: ItemRecord | undefined): boolean =>
      item?.index !== undefined && Object.keys(item.index).some((key) => key.startsWith(inbox));
    const known = this.#state?.head.attributes?.waitingSince as number | null | undefined;
    const changed = [...this.#items.values()];
    if (known !== undefined && changed.every((item) => waits(item) === waits(this.#stored(item.id)))) return known;
    if (waits(this.root)) return known ?? this.now;
    for (const id of this.#state?.open.keys() ?? []) if (waits(this.peek(id))) return (this.peek(id) as ItemRecord).at;
    return changed.find(waits)?.at ?? null;
  }

  #newCatchUps(): [topic: string, since: number][] {
    return [...(this.#subscribed ?? [])].flatMap(([topic, since = this.rootRunAt]) =>
      since === undefined ? [] : [[topic, since]],
    );
  }

  /** A catch-up goes through the outbox as a send does, so it leaves after its subscription is stored, and survives. */
  #catchUp(topic: string, catchUpFrom: number): SendRecord {
    const id = this.mint("s");
    const { serial, seq } = this;
    const as = systemCaller(this.address.tenant);
    return { id, serial, seq, key: id, item: ROOT, to: { topic }, event: { type: "topic.catchUp" }, as, catchUpFrom };
  }

  #holdStarts(): void {
    const root = subjectOf(this.root);
    const review = (effect: EffectRecord): void => {
      const awaitsStart = effect.gated && effect.started === undefined && !effect.cancelled && !effect.unknown;
      const held = (awaitsStart && this.definition.holdsStart?.(root, effect)) || undefined;
      if (held !== effect.held) this.effects.set(effect.id, { ...effect, held, changed: this.seq });
    };
    for (const effect of this.effects.values()) if (effect) review(effect);
    for (const effect of this.#state?.effects.values() ?? []) if (!this.effects.has(effect.id)) review(effect);
  }

  #finishItem(item: Revision, index: Map<string, string | null>): ItemRecord {
    item.data = seal(item.data);
    const before = this.#stored(item.id);
    const rows = this.failed ? before?.index : this.#rowsOf(item);
    diffRows(index, before?.index, rows);
    item.index = rows;
    item.changed = before && this.seq;
    item.was = before && (before.changed ?? before.seq);
    return item;
  }

  #rowsOf(item: ItemRecord): IndexRows | undefined {
    if (this.origin.fork) return undefined;
    const { id, at, kind, topics } = item;
    const entries = checkFinished(this.definition.kinds.get(kind)?.index?.(subjectOf(item)), "index of", kind);
    const rows = entries?.length ? listRows(this.address, id, at, entries) : undefined;
    return topics?.length ? { ...rows, ...topicRows(this.address, id, topics) } : rows;
  }

  #stored(id: string): ItemRecord | undefined {
    return id === ROOT ? this.#state?.head.root : (this.#state?.open.get(id) ?? this.#loaded.items.get(id));
  }

  #need(needs: Needs): never {
    const { failure } = this.#loaded;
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
