/** Work that one session hands to another, or that a trigger hands to a session, and the report of its end. */

import { z } from "zod";
import type { Caller, Parentage, SessionRef, Step } from "../engine.ts";
import { shortDigest } from "../engine.ts";
import { memory } from "../memory.ts";
import type { PauseCause } from "../pause.ts";
import type { RunEnd, Trigger } from "../run.ts";

/** `ask` puts a question to people, `decline` ends the run and records why, and `proceed` leaves it to the model. */
export type WhenUnsure = "ask" | "decline" | "proceed";

/** A budget that a run draws on. A daily one is a new budget on each UTC day. */
export interface Allowance {
  readonly id: string;
  /** Completes "The budget of ...". */
  readonly of: string;
  readonly limits: Readonly<Partial<Record<"tokens" | "money" | "turns", number>>>;
  readonly daily?: true;
}

/** Where a delegated session stands in its tree. */
export interface Lineage {
  /** The root first, the parent last. */
  readonly ancestors: readonly SessionRef[];
  /** The position in each ancestor, by its depth, up to which the child need not hear of facts. */
  readonly known: Readonly<Record<number, number>>;
  readonly maxDepth: number;
  readonly allowances: readonly Allowance[];
}

export interface Assignment {
  /** Unique among those of its sender. */
  readonly id: string;
  readonly trigger: Trigger;
  readonly as: Caller;
  /** Others whose requests led to the work. `notRequester` bars them too. */
  readonly requestedBy?: readonly string[];
  readonly instruction?: string;
  /** Text from outside, which the model is shown marked as data. */
  readonly data?: string;
  /** The session may exist already. Otherwise the assignment must be what starts it. */
  readonly shared?: boolean;
  /** The app has said that the work may enter a session that somebody else started. */
  readonly join?: boolean;
  readonly parentage?: Parentage;
  readonly whenUnsure?: WhenUnsure;
  /** The list of earlier runs that this one may read, and that it joins. */
  readonly history?: string;
  readonly replyTo?: SessionRef & { readonly item?: string };
  readonly lineage?: Lineage;
}

export interface Report extends RunEnd {
  readonly id: string;
  /** The step at which a workflow failed. */
  readonly step?: string;
}

/** An approval, a question or a pause somewhere below, and the roles that can end the wait. */
export interface Need extends SessionRef {
  readonly item: string;
  readonly kind: string;
  readonly from: readonly string[];
  /** Why the session is paused. */
  readonly reason?: string;
}

export const PARENT_PAUSED: PauseCause = { code: "parent", message: "The session that delegated to it is paused." };

export const reportEvent = { from: [], data: z.custom<Report>() } as const;

export interface Post extends Pick<Assignment, "whenUnsure" | "history" | "lineage" | "requestedBy"> {
  /** Set until the run that the assignment began has ended. */
  readonly current?: Pick<Assignment, "id" | "replyTo">;
  /** In a delegated session, what `current` was. Outcomes that become known later still go to the parent. */
  readonly answered?: Pick<Assignment, "id" | "replyTo">;
}

/** What a session keeps of its latest assignment; undefined if it never had one. */
export const post = memory<Post | undefined>("post", undefined);

/** Whether a session was delegated to and has given its one answer, from its whole state. */
export function hasAnswered(state: unknown): boolean {
  const own = post.read(state);
  return own?.lineage !== undefined && own.current === undefined;
}

const ASSIGNMENT_STATE = ["$post", "$told", "$doubts", "$parentPaused"];

/** A fork answers to no parent and no schedule, and reads none of their past runs. */
export function withoutAssignment(state: object): object {
  return Object.fromEntries(Object.entries(state).filter(([key]) => !ASSIGNMENT_STATE.includes(key)));
}

/** Lets the runtime carry an event for someone. The receiver sees that person, and gains no authority beyond theirs. */
export function relayed(caller: Caller): Caller {
  return { ...caller, system: true, relayed: true };
}

/** The session itself, as the sender of its reports. */
export function asSession({ address }: Step): Caller {
  return relayed({ sub: `agent:${address.agent}`, roles: [], tenant: address.tenant });
}

/** A short id that stands for these parts, and holds only letters and digits. */
export function idOf(...parts: readonly unknown[]): string {
  return shortDigest(JSON.stringify(parts), 24);
}

/** Any event would start a session that was erased, so those that only follow up refuse to. */
export function mustExist(step: Step): void {
  if (step.seq === 1) step.refuse("There is no such session.", "not_found");
}
