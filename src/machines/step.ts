import type { Address, SessionRef } from "./address.ts";
import type { EventDefinitions, EventToSend } from "./events.ts";
import type { KindHandle, NewItem } from "./item-types.ts";
import type { ProblemCode } from "./problem.ts";
import type { Caller, Cause, EventInput, ItemRecord, Parentage, Start } from "./records.ts";

export interface Item<Data = unknown, State extends string = string> extends Omit<ItemRecord, "data"> {
  readonly data: Data;
  readonly state: State;
}

export type ItemOf<Kind extends KindHandle> = Item<Kind["types"]["data"], Kind["types"]["state"]>;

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
  readonly start?: Start;
  /** This session does not count as settled until the other has stored the event. */
  readonly awaited?: boolean;
}

export interface SubscribeOptions {
  /**
   * The session first hears what the topic was sent since this time. The default is the start of the current run, or
   * in a child that of the root's run. Outside a run, and with `"now"`, it hears only what is sent from here on.
   */
  readonly since?: number | "now";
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
  /** In a child, these are the root's members as they are now. */
  readonly members: readonly string[];
  /** The session that this one is a child of. */
  readonly parent: SessionRef | undefined;
  /** True until each new subscription has heard what it missed. Meanwhile no effect that needs a start can start. */
  readonly catchingUp: boolean;
  /** Who sent this step's event; undefined for timers and effect results. */
  readonly caller: Caller | undefined;
  readonly startedBy: Caller;
  readonly cause: Cause;

  /** Merges fields into the session's state. */
  setState(fields: Partial<State>): void;
  /** Appends an item and returns its id. */
  add(item: NewItem, options?: AddOptions): string;
  item<Kind extends KindHandle>(kind: Kind, id: string): ItemOf<Kind> | undefined;
  /** The items of a kind whose charts have not ended, oldest first. */
  open<Kind extends KindHandle>(kind: Kind): ItemOf<Kind>[];
  /** Merges fields into an item's data, whether it is open or not. */
  update<Kind extends KindHandle>(kind: Kind, id: string, fields: Partial<Kind["types"]["data"]>): void;
  /** Delivers an event to one item within this step. An item that cannot take it ignores it. */
  tell<Kind extends KindHandle>(kind: Kind, id: string, event: EventToSend<Kind["types"]["events"]>): void;
  /** Delivers an event to the session and to the items that listen for it, within this step. */
  raise(event: string extends keyof Events ? EventInput : EventToSend<Events>): void;
  /** Starts an effect of the current item, or of the session, that no state waits for. It ends in `effect.settled`. */
  run(effect: string, input?: unknown): string;
  /** Sends through the outbox: in order per receiver, applied once. A refusal returns as `send.refused`. */
  send(to: SessionRef | { readonly topic: string }, event: EventInput, options?: StepSendOptions): string;
  subscribe(topic: string, options?: SubscribeOptions): void;
  unsubscribe(topic: string): void;
  addMember(sub: string): void;
  removeMember(sub: string): void;
  /** Those of the caller's roles that reach this session now. A member who was removed has none. */
  rolesOf(caller: Caller): readonly string[];
  /** What a child that acts for this caller must pass to `setParent`. */
  parentage(actsFor: Caller): Parentage;
  /** Makes this session a child. From here on its members are those of the tree's root, asked for at each access. */
  setParent(parentage: Parentage): void;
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
