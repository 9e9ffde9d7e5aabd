import type { SessionRef } from "./address.ts";
import type { Logger } from "./logger.ts";
import type { Caller, EventInput, JournalEntry, Origin, Start, StateValue } from "./records.ts";

export interface ItemView<Kind extends string = string, State extends string = string, View = unknown> {
  readonly id: string;
  readonly kind: Kind;
  readonly state: State;
  /** The whole state value, when the chart is nested or parallel. */
  readonly value?: StateValue;
  readonly view: View;
  /** The events that this viewer may send to the item now. */
  readonly can: readonly string[];
  readonly at: number;
  /** Who caused it, and in which run and turn. Only operators and auditors get these. */
  readonly by?: string;
  readonly run?: string;
  readonly turn?: string;
}

export interface SessionView<Item = ItemView> {
  readonly seq: number;
  readonly state: string;
  readonly value?: StateValue;
  readonly view?: unknown;
  readonly can: readonly string[];
  /** The viewer's roles that apply to this session. */
  readonly roles: readonly string[];
  /** Oldest first. The newest page also holds older items that are still open. */
  readonly items: readonly Item[];
  /** Pass it as `before` to get older items. */
  readonly next?: string;
  /** Set on a fork: the session and the position that it was made from. */
  readonly fork?: Origin["fork"];
  /** False when a wait for the session to settle ran out of time. */
  readonly settled?: boolean;
}

export interface Page {
  readonly before?: string;
  readonly limit?: number;
}

export interface ViewOptions extends Page {
  /** For auditors: the view of this role, or of `model`. */
  readonly as?: string;
  /** For auditors and operators: the session as it stood at this position. */
  readonly at?: number;
}

export interface SendOptions {
  /** A retry with the same key gets the first answer. */
  readonly key?: string;
  /** Further scopes the key, as a CloudEvent's `source` does. */
  readonly source?: string;
  /** Starts the session with this input if it does not exist. */
  readonly start?: Start;
  /** The W3C trace context to record. */
  readonly trace?: string;
}

export interface Receipt {
  readonly seq: number;
  /** What the handler passed to `step.reply`. */
  readonly reply?: unknown;
}

export interface ListOptions {
  readonly cursor?: string;
  readonly limit?: number;
}

export interface SessionSummary {
  readonly id: string;
  readonly state: string;
  readonly seq: number;
  readonly createdAt: number;
  readonly fork?: true;
}

export interface SessionQuery extends ListOptions {
  readonly state?: string;
  /** Only ids that start with this, in id order. Without it the newest come first. */
  readonly prefix?: string;
}

export interface ListEntry extends SessionRef {
  readonly item: string;
  readonly summary: unknown;
}

/** A session's stored state, for the app's own code. */
export interface Peeked {
  readonly seq: number;
  readonly value: StateValue;
  readonly state: unknown;
  readonly input: unknown;
  /** Only with the option `open`: the open items of that kind, oldest first. */
  readonly items?: readonly { readonly id: string; readonly state: string; readonly data: unknown }[];
  /** Only with the option `open`: the types of the events that are stored but not yet applied. */
  readonly unapplied?: readonly string[];
}

/** Everything that can be asked of sessions, on whichever node they live. Refusals are thrown as `Problem`. */
export interface Gateway {
  /** Starts a session. Repeating it with the same input changes nothing. */
  start(caller: Caller, to: SessionRef, input?: unknown): Promise<Receipt>;
  /** Resolves once the event is stored. */
  send(caller: Caller, to: SessionRef, event: EventInput, options?: SendOptions): Promise<Receipt>;
  /** Resolves with the caller's view once the event is stored and no effect is in flight, or after 50 seconds. */
  ask(caller: Caller, to: SessionRef, event: EventInput, options?: SendOptions & Page): Promise<SessionView>;
  /** Sends to every live subscriber of a topic, and resolves once each has stored it. */
  publish(caller: Caller, topic: string, event: EventInput, options?: SendOptions): Promise<{ delivered: number }>;
  view(caller: Caller, of: SessionRef, options?: ViewOptions): Promise<SessionView>;
  /** Operators get positions, types, ids and states; auditors get content too. */
  journal(caller: Caller, of: SessionRef, options?: { after?: number; limit?: number }): Promise<JournalEntry[]>;
  sessions(caller: Caller, agent: string, query?: SessionQuery): Promise<{ sessions: SessionSummary[]; next?: string }>;
  /** The entries that items put in a named list for one of the caller's roles. It wakes no session. */
  list(caller: Caller, list: string, options?: ListOptions): Promise<{ entries: ListEntry[]; next?: string }>;
  /** A service of this node, such as a connection that effects share. Undefined if no extension provides it. */
  use<T>(service: Service<T>): T | undefined;
  /** Like `use`, but it throws a `DefinitionError` for a service that no extension provides. */
  require<T>(service: Service<T>): T;
  /** The node's time, which in a test is virtual. */
  readonly clock: { now(): number };
  readonly logger: Logger;
}

/**
 * A typed handle to something that an extension keeps on each node.
 *
 * @example
 * const database: Service<Pool> = { name: "database" };
 * const extension: Extension = { name: "database", setUp: (_, provide) => provide(database, new Pool()) };
 * // In a tool: context.runtime.require(database)
 */
export interface Service<T> {
  readonly name: string;
  /** Only for the compiler; it has no value. */
  readonly type?: T;
}

/** The app's own identity within a tenant. */
export function systemCaller(tenant: string, sub = "troupe"): Caller {
  return { sub, tenant, roles: [], system: true };
}
