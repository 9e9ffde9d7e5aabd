import { personOf, rolesBeyondMembership, rolesIn } from "./access.ts";
import { type Address, addressFor, checkName, type SessionRef } from "./address.ts";
import { Agenda } from "./agenda.ts";
import type { ChartCommand, Move } from "./chart.ts";
import { carryOut } from "./chart-commands.ts";
import { doneEvent, errorEvent } from "./durable-machine.ts";
import { parseData, WOKE, writtenIfOther } from "./events.ts";
import type { Behaviour } from "./item.ts";
import type { KindHandle, NewItem } from "./item-types.ts";
import { Problem, type ProblemCode } from "./problem.ts";
import {
  type Caller,
  type Cause,
  type Delivered,
  type Delivery,
  type EventInput,
  type ItemRecord,
  itemId,
  type Parentage,
  type Revision,
  ROOT,
  revise,
  rootOf,
  type Sender,
  stateName,
} from "./records.ts";
import { merged, seal, without } from "./seal.ts";
import type { ItemChange } from "./session.ts";
import type { AddOptions, Item, ItemOf, Step, StepSendOptions, SubscribeOptions } from "./step.ts";
import { checkFinished } from "./synchronous.ts";
import type { Workspace } from "./workspace.ts";

const RUNTIME_SENDER: Sender = { sub: "troupe", roles: [] };

/** The `Step` that handlers get. It runs charts and handlers until nothing is left, writing to a workspace. */
export class Draft implements Step {
  readonly caller: Caller | undefined;
  readonly #work: Workspace;
  readonly #agenda = new Agenda();
  /** Items that changed since `onItems` last ran, as they were then. */
  #unreported = new Map<string, ItemRecord | undefined>();
  /** Events of this step that have already gone to their listeners. */
  readonly #facts: Delivered[] = [];

  constructor(work: Workspace, caller: Caller | undefined) {
    this.#work = work;
    this.caller = caller;
  }

  get address(): Address {
    return this.#work.address;
  }
  get seq(): number {
    return this.#work.seq;
  }
  get now(): number {
    return this.#work.now;
  }
  get input(): unknown {
    return this.#work.origin.input;
  }
  get state(): unknown {
    return this.#work.root.data;
  }
  get chartState(): string {
    return stateName(this.#work.root.value);
  }
  get members(): readonly string[] {
    return this.#work.members;
  }
  get parent(): SessionRef | undefined {
    const { origin } = this.#work;
    return rootOf(origin) && origin.parentage?.parent;
  }
  get catchingUp(): boolean {
    return this.#work.catchingUp;
  }
  get startedBy(): Caller {
    return this.#work.origin.by;
  }
  get cause(): Cause {
    const owner = this.#agenda.item === ROOT ? undefined : this.#work.item(this.#agenda.item);
    const { run, turn } = owner?.run === undefined ? this.#work.cause : owner;
    return { run, turn };
  }

  setState(fields: object): void {
    this.#merge(this.#work.root, fields);
  }

  add({ newItem, data }: NewItem, options?: AddOptions): string {
    const kind = this.#work.kind(newItem);
    const id = itemId(++this.#work.itemCount);
    this.create(id, kind, data, options?.ended);
    if (options?.since === undefined || kind.listens.size === 0) return id;
    for (const event of [...this.#work.factsSince(options.since), ...this.#facts]) {
      if (kind.listens.has(event.type)) this.#agenda.add(id, () => this.#offer(id, event));
    }
    return id;
  }

  item<Kind extends KindHandle>(kind: Kind, id: string): ItemOf<Kind> | undefined {
    const record = this.#work.item(id);
    return record?.kind === kind.kind ? toItem(record) : undefined;
  }

  open<Kind extends KindHandle>(kind: Kind): ItemOf<Kind>[] {
    return this.#work.openItems(kind.kind).map(toItem);
  }

  update(kind: KindHandle, id: string, fields: object): void {
    const record = this.#work.item(id);
    if (record?.kind !== kind.kind) throw new Error(`There is no ${kind.kind} "${id}" to update.`);
    this.#merge(record, fields);
  }

  tell(kind: KindHandle, id: string, event: EventInput): void {
    const definition = this.#work.kind(kind.kind).events.get(event.type);
    if (!definition) throw new Error(`A ${kind.kind} has no event "${event.type}".`);
    this.deliver({ item: id, event: this.#raised(event.type, definition.data, event.data) });
  }

  raise({ type, data }: EventInput): void {
    const definition = this.#work.definition.events.get(type);
    if (!definition) throw new Error(`"${type}" is not an event of "${this.address.agent}".`);
    const event = this.#raised(type, definition.data, data);
    if (this.#work.definition.listeners.has(type)) this.#work.raised.push(event);
    this.deliver({ event });
  }

  run(effect: string, input?: unknown): string {
    const owner = this.#work.item(this.#agenda.item) as ItemRecord;
    const own = Object.hasOwn(this.#work.kind(owner.kind).effects, effect);
    return this.#work.startEffect(own ? owner : this.#work.root, effect, input, this.cause);
  }

  send(to: SessionRef | { readonly topic: string }, event: EventInput, options: StepSendOptions = {}): string {
    const work = this.#work;
    if ("topic" in to) checkName("topic", to.topic);
    else addressFor(this.address, to);
    const id = this.mint("s");
    const as = { ...(options.as ?? this.caller ?? this.startedBy), tenant: this.address.tenant };
    const key = `${work.origin.uid}.${id}`;
    work.sends.push(
      seal({
        id,
        serial: work.serial,
        seq: this.seq,
        key,
        item: this.#agenda.item,
        to,
        event,
        as,
        start: options.start,
        awaited: options.awaited || undefined,
      }),
    );
    return id;
  }

  subscribe(topic: string, { since }: SubscribeOptions = {}): void {
    this.#work.include("topics", checkName("topic", topic), true);
    if (since === "now") return;
    if (since !== undefined && !Number.isFinite(since))
      throw new TypeError('`since` is a time in milliseconds, or "now".');
    this.#work.catchUpOn(topic, since);
  }
  unsubscribe(topic: string): void {
    this.#work.include("topics", topic, false);
  }
  addMember(sub: string): void {
    this.#work.include("members", checkName("member", sub), true);
  }
  removeMember(sub: string): void {
    this.#work.include("members", sub, false);
  }
  rolesOf(caller: Caller): readonly string[] {
    return rolesIn(this.#work.definition, this.#work, personOf(caller));
  }

  parentage(actsFor: Caller): Parentage {
    const { address, definition, origin, rootRunAt } = this.#work;
    const parent = { agent: address.agent, session: address.session };
    const root = rootOf(origin);
    const reachesByRole = root
      ? origin.members.includes(actsFor.sub)
      : rolesBeyondMembership(definition, origin.input, actsFor).length > 0;
    const members = reachesByRole ? [actsFor.sub] : undefined;
    return { parent, root: root ?? { ...parent, uid: origin.uid }, runAt: rootRunAt ?? this.now, members };
  }

  setParent({ parent, root, runAt, members = [] }: Parentage): void {
    const work = this.#work;
    for (const ref of [parent, root]) addressFor(this.address, ref);
    if (work.origin.parentage || work.origin.fork) return;
    work.origin = seal({ ...work.origin, members, parentage: { parent, root, runAt } });
  }

  log(value: unknown): void {
    this.#work.log.push(seal(value));
  }
  reply(value: unknown): void {
    this.#work.reply = seal(value);
  }
  mint(prefix: string): string {
    return this.#work.mint(prefix);
  }
  setCause(cause: Cause): void {
    this.#work.cause = cause;
  }
  refuse(message: string, code: ProblemCode = "not_possible"): never {
    throw new Problem(code, message);
  }

  /** Makes an item, or the root, and starts its chart. */
  create(id: string, kind: Behaviour, data: unknown, ended?: string): void {
    if (ended !== undefined && !kind.chart?.isFinal(ended))
      throw new Error(`"${ended}" is no final state of ${kind.kind}.`);
    const { run, turn } = id === ROOT ? ({} as Cause) : this.cause;
    const version = kind.version > 1 ? kind.version : undefined;
    const value = id === ROOT ? "active" : (ended ?? "done");
    const open = id === ROOT || undefined;
    const record = {
      id,
      kind: kind.kind,
      version,
      data,
      value,
      open,
      seq: this.seq,
      at: this.now,
      by: this.caller?.sub,
      run,
      turn,
    };
    if (kind.chart && ended === undefined) this.#moved(record, kind, kind.chart.start(data));
    else this.#put(revise(record));
  }

  deliver({ item, event, resultOf }: Delivery): void {
    if (item !== undefined) {
      this.#agenda.add(item, () => (resultOf ? this.#complete(item, event, resultOf) : this.#receive(item, event)));
      return;
    }
    this.#agenda.add(ROOT, () => {
      const kinds = this.#work.definition.listeners.get(event.type);
      if (kinds) this.#facts.push(event);
      const listeners = kinds?.flatMap((kind) => this.#work.openItems(kind)) ?? [];
      for (const { id } of listeners) this.#offer(id, event);
      this.#receive(ROOT, event);
    });
  }

  /** Runs everything that is queued, and whatever that queues. */
  runTasks(): void {
    this.#agenda.run();
  }

  /** Runs the tasks and the session's hooks in turn, until neither has anything left to do. */
  drain(): void {
    const { onItems, onQuiet } = this.#work.definition;
    for (let round = 0; ; round++) {
      this.#agenda.run();
      this.#agenda.beginRound(round);
      if (!onItems || this.#unreported.size === 0) {
        checkFinished(onQuiet?.(this), "hook", "onQuiet");
        if (this.#agenda.empty && (!onItems || this.#unreported.size === 0)) return;
        continue;
      }
      const changes = [...this.#unreported].map(
        ([id, before]): ItemChange => ({
          item: toItem(this.#work.item(id) as ItemRecord),
          before: before && toItem(before),
        }),
      );
      this.#unreported = new Map();
      this.#agenda.add(ROOT, () => checkFinished(onItems(this, changes), "hook", "onItems"));
    }
  }

  #raised(type: string, schema: Parameters<typeof parseData>[0], data: unknown): Delivered {
    const sender = this.#work.event.sender ?? RUNTIME_SENDER;
    try {
      const parsed = parseData(schema, data, `The raised event "${type}"`);
      return { type, data: parsed, written: writtenIfOther(data, parsed), sender, seq: this.seq, at: this.now };
    } catch (error) {
      // The handler is at fault, not the caller, so this must not pass for a refusal.
      throw new TypeError((error as Error).message);
    }
  }

  #offer(id: string, event: Delivered): void {
    const { topics } = this.#work.item(id) as ItemRecord;
    if (event.topic === undefined || !topics || topics.includes(event.topic)) this.#receive(id, event);
  }

  #receive(id: string, event: { readonly type: string }): void {
    if (id === ROOT) {
      const handler = this.#work.definition.handlers.get(event.type);
      checkFinished(handler?.(this, event as Delivered), "handler of", event.type);
      if (event.type === WOKE) return;
    }
    const record = this.#work.item(id);
    if (!record?.open) return;
    const kind = this.#work.kind(record.kind);
    const move = kind.chart?.send(record, event);
    if (move) this.#moved(record, kind, move);
  }

  /** An effect's result moves the item only if the visit that started it is still the current one. */
  #complete(id: string, event: Delivered, effect: string): void {
    const record = this.#work.item(id) as ItemRecord;
    const invoke = Object.keys(record.invokes ?? {}).find((key) => record.invokes?.[key] === effect);
    if (invoke === undefined) {
      this.#receive(record.open ? id : ROOT, event);
      return;
    }
    const next = revise(record);
    next.invokes = without(record.invokes, invoke);
    this.#put(next);
    const { output, error } = event.data as { output?: unknown; error?: unknown };
    const result = {
      type: error ? errorEvent(invoke) : doneEvent(invoke),
      output,
      error,
      seq: event.seq,
      at: event.at,
    };
    this.#receive(id, result);
  }

  #moved(record: ItemRecord, kind: Behaviour, move: Move): void {
    const next = revise(record);
    next.value = move.value;
    next.history = move.history;
    next.data = move.data;
    next.open = move.done ? undefined : true;
    for (const command of move.commands) {
      if (command.type === "action") this.#act(next.id, kind, command);
      else carryOut(this.#work, next, command, this.cause);
    }
    if (move.done) next.timers = undefined;
    this.#put(next);
  }

  #act(id: string, kind: Behaviour, { name, data, event, params }: Extract<ChartCommand, { type: "action" }>): void {
    const action = kind.actions[name];
    if (!action) throw new Error(`The action "${name}" of ${kind.kind} cannot be made durable.`);
    this.#agenda.add(id, () => checkFinished(action({ step: this, id, data, event, params }), "action", name));
  }

  #merge(record: ItemRecord, fields: object): void {
    const next = revise(record);
    next.data = merged(record.data as object, fields);
    this.#put(next);
  }

  #put(record: Revision): void {
    const { id } = record;
    if (id !== ROOT && !this.#unreported.has(id)) this.#unreported.set(id, this.#work.peek(id));
    this.#work.put(record);
  }
}

function toItem(record: ItemRecord): Item<never, never> {
  const item = revise(record) as Revision & { state: string };
  item.state = stateName(record.value);
  return item as Item<never, never>;
}
