/** The stored format. Every record is plain data, and none is XState's own snapshot. */
import type { SessionRef } from "./address.ts";
import type { ProblemData } from "./problem.ts";

/** The version of everything that a store holds. A node leaves alone whatever has a later one. */
export const STORAGE_FORMAT = 2;

/** Who sent an event, with the roles that they hold in this session. */
export interface Sender {
  readonly sub: string;
  readonly roles: readonly string[];
}

/** An authenticated identity. */
export interface Caller extends Sender {
  readonly tenant: string;
  /** The token's other claims, for access rules that are functions. */
  readonly claims?: Readonly<Record<string, unknown>>;
  /** The app's own code, which passes every access check. No token can set it. */
  readonly system?: true;
  /** With `system`: the runtime carries this for the person named, whom the session sees and keeps without either mark. */
  readonly relayed?: true;
  /** Marks work that an outside payload asked for, by the kind of its trigger. No token can set it. */
  readonly via?: "webhook" | "nats" | "file" | "email";
}

/** How to start a session that does not exist yet. */
export interface Start {
  readonly input?: unknown;
  /** The session's schema has already run on `input`, so it does not run again. Only the app's own code can say so. */
  readonly parsed?: boolean;
}

export type StateValue = string | { readonly [state: string]: StateValue | undefined };

export interface EventInput {
  readonly type: string;
  readonly data?: unknown;
  readonly item?: string;
}

/** An event as it is journalled. The runtime's own events have no sender. */
export interface StoredEvent extends EventInput {
  readonly sender?: Sender;
  readonly topic?: string;
  /** What the sender wrote, if the event's schema made something else of it. */
  readonly written?: unknown;
}

/** An event as a handler or a chart receives it. */
export interface Delivered extends StoredEvent {
  readonly seq: number;
  readonly at: number;
}

/** The run and turn that a record belongs to. */
export interface Cause {
  readonly run?: string;
  readonly turn?: string;
}

export interface Timer {
  readonly at: number;
  readonly event: { readonly type: string };
}

/** The id under which the session's own chart and state are kept, as one more item. */
export const ROOT = "session";

export interface ItemRecord extends Cause {
  readonly id: string;
  readonly kind: string;
  /** The version of its kind; left out for 1. */
  readonly version?: number;
  readonly data: unknown;
  readonly value: StateValue;
  readonly history?: Readonly<Record<string, readonly string[]>>;
  /** Set until its chart reaches a final state. */
  readonly open?: true;
  /** The journal position that made it, and the time. */
  readonly seq: number;
  readonly at: number;
  readonly by?: string;
  /** The position of this version and of the one before; both left out for the first. */
  readonly changed?: number;
  readonly was?: number;
  readonly timers?: Readonly<Record<string, Timer>>;
  /** The effect that each active `invoke` started on this visit to its state. */
  readonly invokes?: Readonly<Record<string, string>>;
  readonly topics?: readonly string[];
  readonly index?: Readonly<Record<string, string>>;
}

/** A child's place in its tree of sessions. */
export interface Parentage {
  readonly parent: SessionRef;
  /** The top of the tree. Its members are the child's, for as long as it is the session with this `uid`. */
  readonly root: SessionRef & { readonly uid?: string };
  /** When the root's run began. The child catches up on its topics from then. */
  readonly runAt?: number;
  /** Whoever it acts for, if they reach the root by their role and not as a member. */
  readonly members?: readonly string[];
}

/** What rarely changes about a session. */
export interface Origin {
  /** The storage format of the release that last wrote to the session. */
  readonly format: number;
  /** Random, so that keys made from it differ between sessions and from an erased one of the same name. */
  readonly uid: string;
  readonly at: number;
  readonly by: Caller;
  readonly input?: unknown;
  /** What the starter wrote, if the session's schema made something else of it. */
  readonly written?: unknown;
  /** In a child, the root's members count too. */
  readonly members: readonly string[];
  readonly parentage?: Omit<Parentage, "members">;
  /** Set on a fork. A fork only reads: it runs no other effect, sends nothing, and is in no list or topic. */
  readonly fork?: { readonly session: string; readonly at: number };
  /** Set on an import until the note `RELEASED`. It takes events and keeps deadlines, but its effects and sends wait. */
  readonly held?: true;
  /** Random for each import. It tells the copy from its original, whose `uid` it keeps. */
  readonly copy?: string;
  readonly topics?: readonly string[];
}

/** The session whose members are this one's too. A fork of a child belongs to no tree. */
export function rootOf({ parentage, fork }: Origin): Parentage["root"] | undefined {
  return fork ? undefined : parentage?.root;
}

export const RELEASED = "audit.released";

/** Which definition wrote a record. A node whose own is older in any part leaves the record alone. */
export interface Versioned {
  readonly version: number;
  /** The versions of its item kinds that are past 1; left out if none is. */
  readonly kindVersions?: Readonly<Record<string, number>>;
}

/** A date is kept as its time. */
export type AttributeValue = string | number | boolean;
export type AttributeValues = Readonly<Record<string, AttributeValue | null>>;

export interface Head extends Cause, Versioned {
  readonly seq: number;
  /** Items are numbered from 1 to this. */
  readonly items: number;
  /** The last number given to an effect, a send or another minted id. */
  readonly serial: number;
  /** The last position that held an event which some item kind listens for. */
  readonly lastFact?: number;
  /** The W3C trace context of the request that began the current work. */
  readonly trace?: string;
  /** When `run` began. Format 1 does not have it. */
  readonly runAt?: number;
  /** What the session is indexed under, if its agent declares attributes. */
  readonly attributes?: AttributeValues;
  readonly root: ItemRecord;
}

export type EffectMode = "read" | "idempotent" | "once";

export interface EffectRecord extends Cause, Versioned {
  readonly id: string;
  readonly item: string;
  readonly kind: string;
  readonly name: string;
  readonly input?: unknown;
  readonly mode: EffectMode;
  readonly queue?: string;
  /** Its start is committed before it runs. */
  readonly gated?: true;
  readonly background?: true;
  readonly streams?: true;
  readonly reconciles?: true;
  readonly seq: number;
  readonly changed: number;
  /** Rises whenever a worker's hold on it ends, and fences that worker's later reports. */
  readonly attempt: number;
  readonly failures?: number;
  readonly losses?: number;
  readonly notBefore?: number;
  /** The nonce of the worker whose start was committed. */
  readonly started?: string;
  readonly cancelled?: true;
  /** Set while the session's `holdsStart` keeps it from starting. */
  readonly held?: true;
  /** Set while nobody knows whether it happened. `failure` is the code of what cut it short. */
  readonly unknown?: {
    readonly at: number;
    readonly stopped: boolean;
    readonly checks: number;
    readonly failure?: string;
  };
  /** What an operator may be shown of it, to look it up in the outside system. */
  readonly reference?: string;
}

export interface SendRecord {
  readonly id: string;
  readonly serial: number;
  /** The position that made it; it leaves only once that is stored. */
  readonly seq: number;
  /** The receiver's idempotency key. */
  readonly key: string;
  readonly item: string;
  readonly to: SessionRef | { readonly topic: string };
  readonly event: EventInput;
  readonly as: Caller;
  /** The run that made it, and the trace context of that run. */
  readonly run?: string;
  readonly trace?: string;
  readonly start?: Start;
  /** The sender is not settled until this is delivered. */
  readonly awaited?: true;
  /** Set on a request that sends nothing, but asks a topic for its events since this time. */
  readonly catchUpFrom?: number;
}

/** An event on its way to one item, or to the session and all who listen. */
export interface Delivery {
  readonly item?: string;
  readonly event: Delivered;
  /** Set on an effect's result, which moves the item only while an `invoke` still waits for this effect. */
  readonly resultOf?: string;
}

/** A valid event that was stored but that a handler could not apply. */
export interface FaultRecord {
  readonly id: string;
  readonly seq: number;
  readonly at: number;
  readonly type: string;
  readonly error: string;
  readonly deliveries: readonly Delivery[];
}

export interface JournalEntry extends Cause {
  readonly seq: number;
  readonly at: number;
  readonly event: StoredEvent;
  /** The hashed idempotency key. */
  readonly key?: string;
  /** The effect whose start or result this is. */
  readonly effect?: string;
  /** The W3C trace context of the request that caused it. */
  readonly trace?: string;
  readonly origin?: Origin;
  /** Every item that changed, whole, the root included. */
  readonly items?: readonly ItemRecord[];
  readonly effects?: readonly Pick<EffectRecord, "id" | "item" | "name" | "mode">[];
  /** Effects whose provisional text ends here. */
  readonly ended?: readonly string[];
  readonly sends?: readonly Pick<SendRecord, "id" | "to" | "event">[];
  /** Events raised within the step that item kinds listen for. */
  readonly raised?: readonly StoredEvent[];
  readonly log?: readonly unknown[];
  readonly reply?: unknown;
  /** Why a handler could not apply the event. */
  readonly error?: string;
}

/** A message that an integration handed over, kept until the session has applied or refused it. */
export interface InboxRecord {
  readonly caller: Caller;
  readonly event: EventInput;
  readonly key: string;
  /** The key is already scoped by its sender, as that of an event from a topic is. */
  readonly scoped?: true;
  readonly source?: string;
  readonly trace?: string;
  readonly topic?: string;
  readonly start?: Start;
  /** What its dead letter shows in place of the event's type, where that means nothing to an operator. */
  readonly label?: string;
}

export interface DeadLetter extends InboxRecord {
  readonly to?: SessionRef;
  readonly reason: ProblemData;
}

export type Revision = { -readonly [Field in keyof ItemRecord]: ItemRecord[Field] };

/** A copy to change. Naming every field gives all records one shape, which a spread does not, and is far faster. */
export function revise(item: ItemRecord): Revision {
  const {
    id,
    kind,
    version,
    data,
    value,
    history,
    open,
    seq,
    at,
    by,
    run,
    turn,
    changed,
    was,
    timers,
    invokes,
    topics,
    index,
  } = item;
  return {
    id,
    kind,
    version,
    data,
    value,
    history,
    open,
    seq,
    at,
    by,
    run,
    turn,
    changed,
    was,
    timers,
    invokes,
    topics,
    index,
  };
}

export function itemId(number: number): string {
  return `i${number}`;
}

/** NaN for text that is not an item's id. */
export function itemNumber(id: string): number {
  return /^i[1-9]\d*$/.test(id) ? Number(id.slice(1)) : Number.NaN;
}

/** The top-level state; for a parallel chart, that of each region. */
export function stateName(value: StateValue): string {
  if (typeof value === "string") return value;
  const regions = Object.keys(value);
  if (regions.length === 1) return regions[0] as string;
  return regions.map((region) => [region, stateName(value[region] ?? "")].filter(Boolean).join(".")).join(",");
}
