import type { Address, SessionRef } from "./address.ts";
import type { EventDefinitions, EventToSend } from "./events.ts";
import type { AnyItemKind, NewItem } from "./item.ts";
import type { ProblemCode } from "./problem.ts";
import type { Caller, Cause, EventInput, ItemRecord } from "./records.ts";

export interface Item<Data = unknown, State extends string = string> extends Omit<ItemRecord, "data"> {
  readonly data: Data;
  readonly state: State;
}

export type ItemOf<Kind extends AnyItemKind> = Item<Kind["types"]["data"], Kind["types"]["state"]>;

export interface AddOptions {
  /** The item first hears the events that it listens for after this position. */
  readonly since?: number;
  /** Adds a record of something that is already over: the item is closed in this final state, and its chart never runs. */
  readonly ended?: string;
}

export interface StepSendOptions {
  /** Whose authority it carries. The default is this event's sender or, failing that, whoever started the session. */
  readonly as?: Caller;
  /** Starts the other session with this input if it does not exist. */
  readonly start?: { readonly input?: unknown };
}

/**
 * One event being applied. A handler reads the session through it and records mutations and effects on it; all
 * of them commit together or none does. Handlers must be synchronous and pure, and may be run more than once.
 */
export interface Step<State = unknown, Input = unknown, Events = EventDefinitions> {
  readonly address: Address;
  /** The position and the time of this step. Use `now`, never the clock. */
  readonly seq: number;
  readonly now: number;
  readonly input: Input;
  readonly state: State;
  /** The top-level state of the session's own chart. */
  readonly chartState: string;
  readonly members: readonly string[];
  /** Who sent this step's event; undefined for timers and effect results. */
  readonly caller: Caller | undefined;
  readonly startedBy: Caller;
  readonly cause: Cause;

  /** Merges fields into the session's state. */
  setState(fields: Partial<State>): void;
  /** Appends an item and returns its id. */
  add(item: NewItem, options?: AddOptions): string;
  item<Kind extends AnyItemKind>(kind: Kind, id: string): ItemOf<Kind> | undefined;
  /** The items of a kind whose charts have not ended, oldest first. */
  open<Kind extends AnyItemKind>(kind: Kind): ItemOf<Kind>[];
  /** Merges fields into an item's data, whether it is open or not. */
  update<Kind extends AnyItemKind>(kind: Kind, id: string, fields: Partial<Kind["types"]["data"]>): void;
  /** Delivers an event to one item within this step. An item that cannot take it ignores it. */
  tell<Kind extends AnyItemKind>(kind: Kind, id: string, event: EventToSend<Kind["types"]["events"]>): void;
  /** Delivers an event to the session and to the items that listen for it, within this step. */
  raise(event: string extends keyof Events ? EventInput : EventToSend<Events>): void;
  /** Starts an effect of the current item, or of the session, that no state waits for. It ends in `effect.settled`. */
  run(effect: string, input?: unknown): string;
  /** Sends through the outbox: in order per receiver, applied once. A refusal returns as `send.refused`. */
  send(to: SessionRef | { readonly topic: string }, event: EventInput, options?: StepSendOptions): string;
  subscribe(topic: string): void;
  unsubscribe(topic: string): void;
  addMember(sub: string): void;
  removeMember(sub: string): void;
  /** Appends to the session's log, which effects read with `context.log`. */
  log(value: unknown): void;
  /** Returns data to the sender, and to any retry with the same key. */
  reply(value: unknown): void;
  /** A new id, unique within the session. */
  mint(prefix: string): string;
  /** Names the run and the turn that records belong to from here on. */
  setCause(cause: Cause): void;
  /** Refuses the caller's event: nothing of the step is stored. */
  refuse(message: string, code?: ProblemCode): never;
}
