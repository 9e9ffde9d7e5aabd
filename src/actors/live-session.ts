import { mayStart, notFound, senderIn } from "../machines/access.ts";
import type { Address } from "../machines/address.ts";
import { parseData } from "../machines/events.ts";
import type { Receipt } from "../machines/gateway.ts";
import { jsonForm, writeJson } from "../machines/json.ts";
import { Problem } from "../machines/problem.ts";
import {
  type Caller,
  type Delivered,
  type EventInput,
  type ItemRecord,
  type JournalEntry,
  type Origin,
  ROOT,
  rootOf,
  type Start,
} from "../machines/records.ts";
import { sameValue, seal } from "../machines/seal.ts";
import type { SessionDefinition } from "../machines/session.ts";
import { type Change, SessionState } from "../machines/state.ts";
import { changesOnWaking, type Input, transition } from "../machines/transition.ts";
import { upgrade } from "../machines/upgrade.ts";
import type { Loaded, Needs } from "../machines/workspace.ts";
import { frozen, type Reader } from "../store/reader.ts";
import type { CommandOf } from "./commands.ts";
import type { CommitLine } from "./commit-line.ts";
import { restoreState } from "./loading.ts";
import type { NodeContext } from "./node.ts";
import { RecentItems } from "./recent-items.ts";

const NOTHING_LOADED: Loaded = { items: new Map() };
/** How far back the journal is searched for an earlier decision. */
const SEARCHED_ENTRIES = 512;
const REMEMBERED_KEYS = 32;

/** Most steps need nothing from the store, and are spared a promise. */
export type Eventually<T> = T | Promise<T>;

export function andThen<A, B>(value: Eventually<A>, next: (value: A) => B): Eventually<B> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** A session's state in memory, ahead of the store by the steps that are still being committed. */
export class LiveSession {
  definition: SessionDefinition;
  state: SessionState | undefined;
  committedSeq: number;
  /** An import stays held until its release is stored. */
  held: boolean;
  readonly recent = new RecentItems();
  readonly #node: NodeContext;
  readonly #address: Address;
  readonly #reader: Reader;
  readonly #line: CommitLine;
  readonly #applied: (change: Change) => void;
  /** The position that each idempotency key led to, for the commands now being handled and those not yet stored. */
  readonly #keys = new Map<string, number>();
  /** True of a young session that began here, which then needs no lookups. */
  #hasAllKeys: boolean;

  constructor(
    parts: { node: NodeContext; address: Address; reader: Reader; line: CommitLine },
    definition: SessionDefinition,
    state: SessionState | undefined,
    applied: (change: Change) => void,
  ) {
    this.#node = parts.node;
    this.#address = parts.address;
    this.#reader = parts.reader;
    this.#line = parts.line;
    this.definition = definition;
    this.state = state;
    this.committedSeq = state?.head.seq ?? 0;
    this.held = state?.origin.held === true;
    this.#hasAllKeys = state === undefined;
    this.#applied = applied;
  }

  get settled(): boolean {
    return this.state?.settled ?? true;
  }

  /** Replaces what is in memory with what is stored. */
  async reload(): Promise<void> {
    await this.#line.flushed();
    const { records } = await this.#reader.hot();
    this.state = restoreState(this.definition, this.#address, await this.#reader.parse(records));
    this.recent.clear();
  }

  /** Drops the keys that the store can answer for. Only between batches: within one, a command may yet need them. */
  forgetKeys(): void {
    this.#hasAllKeys &&= this.#keys.size < REMEMBERED_KEYS;
    if (this.#hasAllKeys) return;
    for (const [key, seq] of this.#keys) if (seq <= this.committedSeq) this.#keys.delete(key);
  }

  /** Finds out which of these keys were used before. Call it ahead of the commands that carry them. */
  recall(keys: readonly string[]): Eventually<void> {
    if (this.#hasAllKeys || this.committedSeq === 0) return;
    return this.#reader.cold(keys).then((seqs) => {
      for (const [at, key] of keys.entries()) if (seqs[at] !== undefined) this.#keys.set(key, Number(seqs[at]));
    });
  }

  knows(key: string | undefined): boolean {
    return key !== undefined && this.#keys.has(key);
  }

  /** A caller's event, or the start of the session. */
  receive(command: Omit<CommandOf<"event">, "op">): Eventually<Receipt> {
    const { caller, event, topic, key, start, trace } = command;
    if (this.knows(key)) return this.#repeat(command, this.#keys.get(key as string) as number);
    if (!event && this.state) return this.#startAgain(command, this.state);
    const { input, parsed }: Start = start ?? {};
    const birth = this.state || topic !== undefined ? undefined : { input, parsed, uid: this.#node.token() };
    const arrival = { kind: "event", caller, event, topic, key, trace, birth } as const;
    return event?.type === "resolve" ? this.#resolve(arrival, event) : andThen(this.step(arrival), receiptOf);
  }

  /** An operator who comes second is told who decided, and what. */
  async #resolve(arrival: Input, { item }: EventInput): Promise<Receipt> {
    try {
      return receiptOf(await this.step(arrival));
    } catch (error) {
      if (!(error instanceof Problem) || error.code !== "not_possible") throw error;
      await this.#line.flushed();
      const entries = await this.#reader.range(
        Math.max(0, this.committedSeq - SEARCHED_ENTRIES),
        this.committedSeq,
        "event",
      );
      const first = entries.findLast(({ event }) => event.type === "resolve" && event.item === item)?.event;
      if (!first) throw error;
      const decision = { by: first.sender?.sub, outcome: (first.data as { outcome: string }).outcome };
      throw new Problem("not_possible", `${decision.by} has already resolved this as ${decision.outcome}.`, decision);
    }
  }

  step(input: Input, loaded: Loaded = NOTHING_LOADED): Eventually<JournalEntry> {
    const { definition, state } = this;
    const result = transition(
      { definition, address: this.#address, state, loaded, now: this.#node.clock.now() },
      input,
    );
    if ("needs" in result) return this.#load(result.needs, loaded).then((more) => this.step(input, more));
    this.#apply(result);
    return result.entry;
  }

  /** Runs the definition's `onWake`, and stores the step if that changes anything. */
  woke(loaded: Loaded = NOTHING_LOADED): Eventually<unknown> {
    const { definition, state } = this;
    if (!state) return;
    const due = changesOnWaking({ definition, address: this.#address, state, loaded, now: this.#node.clock.now() });
    if (typeof due === "object") return this.#load(due.needs, loaded).then((more) => this.woke(more));
    return due && this.step({ kind: "woke" }, loaded);
  }

  /** The origin to check a caller's access against. */
  originFor({ origin }: SessionState, caller: Caller): Eventually<Origin> {
    return rootOf(origin) && !caller.system ? this.#reader.withMembers(origin) : origin;
  }

  /** Closed items by id, from memory where it can. */
  closedItems = (ids: readonly string[]): Eventually<ReadonlyMap<string, ItemRecord>> => {
    this.recent.expect(ids.length);
    const found = new Map<string, ItemRecord>();
    const missing: string[] = [];
    for (const id of ids) {
      const item = this.recent.get(id);
      if (item) found.set(id, item);
      else missing.push(id);
    }
    return missing.length === 0 ? found : this.#readClosed(missing, found);
  };

  async #readClosed(ids: string[], found: Map<string, ItemRecord>): Promise<Map<string, ItemRecord>> {
    await this.#line.flushed();
    for (const stored of (await this.#reader.closedItems(ids)).reverse()) {
      const item = upgrade(this.definition, stored);
      found.set(item.id, item);
      this.recent.add(item, writeJson(item.data).length);
    }
    return found;
  }

  #apply(change: Change): void {
    const { entry, thrown } = change;
    const before = this.state;
    const headBefore = before?.head;
    const bytes = this.#line.writer.add(change, (id) => before?.open.has(id) ?? false);
    this.#line.touch();
    this.state ??= new SessionState(this.#address, change.head, entry.origin as Origin);
    this.state.apply(change);
    if (entry.key !== undefined) this.#keys.set(entry.key, entry.seq);
    const { items = [] } = entry;
    for (const item of items) if (!item.open && item.id !== ROOT) this.recent.add(item, bytes / items.length);
    if (entry.error !== undefined) {
      this.#node.logger.error(
        { ...this.#address, seq: entry.seq, event: entry.event.type, err: thrown },
        "A handler failed",
      );
    }
    const { uid } = this.state.origin;
    this.#line.after({
      stored: () => {
        this.committedSeq = entry.seq;
        if (entry.origin) this.held = entry.origin.held === true;
        this.#node.worker?.committed(uid, entry, bytes);
        for (const observer of this.#node.observers)
          observer.entry?.(this.#address, entry, { uid, head: change.head, before: headBefore });
      },
      failed: ignore,
    });
    this.#applied(change);
  }

  /** A store that is down refuses the command. A record that is damaged fails the step, which an operator then sees. */
  #load(needs: Needs, loaded: Loaded): Promise<Loaded> {
    return this.#read(needs, loaded).catch((cause: unknown) => {
      if (cause instanceof Problem) throw cause;
      return { ...loaded, failure: { cause } };
    });
  }

  async #read({ item, factsSince, membersOf, lastStepAt }: Needs, loaded: Loaded): Promise<Loaded> {
    if (lastStepAt) {
      await this.#line.flushed();
      return { ...loaded, lastStepAt: (await this.#reader.entries([this.committedSeq], "at"))[0]?.at };
    }
    if (membersOf) return { ...loaded, members: (await this.#reader.withMembers(membersOf)).members };
    if (item !== undefined)
      return { ...loaded, items: new Map([...loaded.items, ...(await this.closedItems([item]))]) };
    await this.#line.flushed();
    const since = factsSince as number;
    const entries = await this.#reader.range(since, this.state?.head.lastFact ?? since);
    const events = entries.flatMap(({ seq, at, event, raised = [] }) =>
      [event, ...raised]
        .filter((fact) => fact.item === undefined)
        .map((fact): Delivered => frozen({ ...fact, seq, at })),
    );
    return { ...loaded, facts: { since, events } };
  }

  /** A retry gets the first answer, if it is the same request. */
  async #repeat({ event }: Omit<CommandOf<"event">, "op">, seq: number): Promise<Receipt> {
    await this.#line.flushed();
    const [first] = (await this.#reader.entries([seq])) as [JournalEntry];
    const { type, item } = first.event;
    const scopes = item === undefined ? [this.definition] : [this.definition, ...this.definition.kinds.values()];
    const schemas = scopes.map((scope) => scope.events.get(type)?.data);
    if (
      !event ||
      (event.type === type &&
        event.item === item &&
        isRepeat(schemas, event.data, first.event.data, first.event.written))
    )
      return receiptOf(first);
    throw new Problem("key_conflict", "This idempotency key was already used for a different event.", { seq });
  }

  async #startAgain({ caller, start }: Omit<CommandOf<"event">, "op">, state: SessionState): Promise<Receipt> {
    const { input, written } = state.origin;
    senderIn(this.definition, await this.originFor(state, caller), caller);
    if (!mayStart(this.definition, caller)) throw notFound();
    if (isRepeat([this.definition.input], start?.input, input, written)) return { seq: 1 };
    throw new Problem("not_possible", "This session was already started with different input.");
  }
}

/** A repeat is recognised by what was written, since a schema with a computed default gives a new result each time. */
function isRepeat(
  schemas: Parameters<typeof parseData>[0][],
  given: unknown,
  parsed: unknown,
  written: unknown,
): boolean {
  if (sameValue(seal(given ?? null), written === undefined ? (parsed ?? null) : written)) return true;
  // Format 1 kept only the parsed result, and that in its JSON form.
  return schemas.some((schema) => {
    try {
      return sameValue(seal(jsonForm(parseData(schema, given, "The data"))), seal(jsonForm(parsed)));
    } catch {
      return false;
    }
  });
}

function receiptOf({ seq, reply, error }: JournalEntry): Receipt {
  if (error === undefined) return reply === undefined ? { seq } : { seq, reply };
  throw new Problem("handler_failed", "The event is stored, but its handler failed. An operator can retry it.", {
    seq,
  });
}

function ignore(): void {}
