/**
 * What happened in one story, as seen from outside the runtime: what people sent and were shown, what models were
 * given, and what tools received. The checks in this folder read only this and the app's own definitions.
 */

import type { Address, App, Caller, EventInput } from "../../agent/engine.ts";
import type { ModelMessage } from "../../agent/models/model.ts";
import type { Trigger } from "../../agent/run.ts";
import type { Tool } from "../../agent/tool.ts";

/** A place in the one order of everything that was observed. */
export type Moment = number;

export interface History {
  /** An erased session stays here, and one that takes its id is another entry. */
  readonly sessions: Session[];
  readonly requests: Request[];
  readonly readings: Reading[];
  readonly actions: Action[];
  readonly deploys: { readonly at: Moment; readonly app: App }[];
}

export interface Session {
  readonly address: Address;
  readonly createdAt: Moment;
  readonly starter: Caller;
  readonly input: unknown;
  readonly isFork: boolean;
  /** The delegation that started it. */
  readonly parent?: { readonly session: Session; readonly delegation: Item };
  readonly members: { readonly at: Moment; readonly subs: readonly string[] }[];
  readonly items: Map<string, Item>;
  readonly turns: Turn[];
  /** When each effect's starts were stored. */
  readonly starts: Map<string, Moment[]>;
  state: string;
  erasedAt?: Moment;
}

export interface Item {
  readonly id: string;
  readonly kind: string;
  readonly createdAt: Moment;
  readonly createdAtMs: number;
  readonly turn?: string;
  readonly states: { readonly at: Moment; readonly state: string }[];
  /** The fields that tie a built-in item to others. */
  readonly links: ItemLinks;
  closedAt?: Moment;
  hasTimer: boolean;
}

export interface ItemLinks {
  readonly call?: string;
  readonly child?: { readonly agent: string; readonly session: string };
  readonly askedBy?: string;
  readonly expiresAt?: number;
}

/** An event that a person or a system sent. It took effect somewhere between `sentAt` and `answeredAt`. */
export interface Request {
  readonly by: Caller;
  readonly event: EventInput;
  readonly sentAt: Moment;
  /** By the runtime's clock. */
  readonly sentAtMs: number;
  readonly answeredAt: Moment;
  readonly accepted: boolean;
  /** The code of the `Problem` that its sender got. */
  readonly refusal?: string;
  readonly session?: Session;
  readonly topic?: string;
  /** For a vote or an edit: the approval as its sender was shown it just before. */
  readonly shown?: { readonly call?: string; readonly tool?: string; readonly input?: unknown };
}

/** Something that a person was shown: a view, a list entry, a stream's frame or a refusal. */
export interface Reading {
  readonly by: Caller;
  readonly since: Moment;
  readonly at: Moment;
  readonly session?: Session;
  readonly text: string;
}

/** One model call. A turn that was asked again, as after a crash, has several with one `id`. */
export interface Turn {
  readonly id: string | undefined;
  readonly run: string | undefined;
  readonly at: Moment;
  readonly instructions: string;
  readonly messages: readonly ModelMessage[];
  /** False for a call that only summarises. */
  readonly hasTools: boolean;
  /** The names that the model called; unset until it has answered. */
  called?: readonly string[];
}

/** One attempt of a tool's `run`, or the start of a child. */
export interface Action {
  readonly session: Session;
  /** The tool call, or the workflow's step. */
  readonly call: string;
  readonly name: string;
  readonly input: unknown;
  readonly effect: "read" | "idempotent" | "once" | "session";
  /** When its first start was stored; unset if it had none. */
  readonly startedAt?: Moment;
  readonly at: Moment;
  readonly atMs: number;
  /** The rest is known only of a tool. */
  readonly tool?: Tool;
  readonly caller?: Caller;
  readonly trigger?: Trigger;
  readonly key?: string;
  /** `refused` is a `ToolError`: the tool says that nothing happened. */
  outcome?: "returned" | "refused" | "threw";
  reconciled?: boolean;
}

export interface Violation {
  /** The promise's number in docs/architecture.md. */
  readonly promise: number;
  /** The rule that was broken. It is the same in every story that breaks it. */
  readonly rule: string;
  readonly detail: string;
}

/** The session and its ancestors, nearest first. */
export function lineage(session: Session): Session[] {
  return session.parent ? [session, ...lineage(session.parent.session)] : [session];
}

export function rootOf(session: Session): Session {
  return session.parent ? rootOf(session.parent.session) : session;
}

export function stateAt(item: Item | undefined, moment: Moment): string | undefined {
  return item?.states.findLast(({ at }) => at <= moment)?.state;
}

/** The model call that proposed a tool call. A workflow's steps have none. */
export function proposingTurn(session: Session, call: string | undefined): Turn | undefined {
  const item = session.items.get(call ?? "");
  return item && session.turns.findLast((turn) => turn.id === item.turn && turn.hasTools && turn.at < item.createdAt);
}

/** The last moment at which an action could still be stopped. For a plain read, that is when it was proposed. */
export function beganAt({ session, call, startedAt, at }: Action): Moment {
  return startedAt ?? session.items.get(call)?.createdAt ?? at;
}

/** The accepted requests of these types that went to a session. */
export function accepted(history: History, session: Session, ...types: string[]): Request[] {
  return history.requests.filter(
    (request) => request.accepted && request.session === session && types.includes(request.event.type),
  );
}

export function describeAction({ name, input, session }: Action): string {
  return `${name} ${textOf(input)} in ${describeSession(session)}`;
}

export function describeSession({ address, parent }: Session): string {
  return parent ? `${describeSession(parent.session)} > ${address.agent}` : `${address.agent}/${address.session}`;
}

/** JSON text, with the values that JSON lacks written as views show them. */
export function textOf(value: unknown): string {
  function replace(this: Record<string, unknown>, key: string, part: unknown): unknown {
    const original = this[key];
    if (original instanceof Uint8Array) return Buffer.from(original).toString("base64");
    if (part instanceof Map || part instanceof Set) return [...part];
    return typeof part === "bigint" ? String(part) : part;
  }
  return JSON.stringify(value, replace) ?? "null";
}
