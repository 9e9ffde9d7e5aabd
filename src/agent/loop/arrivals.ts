/**
 * What one step has for the model. Whom an event's turn acts for depends on the items that the event changes, so
 * input is gathered here while handlers run, and the queue takes it once the step is quiet. None of this is stored.
 */
import type { Caller, Step } from "../engine.ts";
import type { Authority, Trigger } from "./state.ts";

export type Tag = "message" | "event" | "update" | "instruction" | "data" | "summary";
export type Attributes = Readonly<Record<string, string | undefined>>;

/** Text from outside the model, as the log holds it. */
export interface InputLine {
  readonly is: Tag;
  readonly about?: Attributes;
  readonly text: string;
  readonly files?: readonly string[];
}

export interface Arrival {
  readonly line: InputLine;
  readonly trigger?: Trigger;
  /** Makes it a request of this caller. */
  readonly as?: Caller;
  /** For news of a call or an item: the authority that it was asked for with. */
  readonly followsUp?: Authority;
  /** News of a call is its requester's, even when another person's request has caused the news. */
  readonly ofCall?: boolean;
  /** It may invalidate approvals, so every later turn must see it, whoever that turn answers. */
  readonly invalidates?: boolean;
}

export interface Arrivals {
  inputs: Arrival[];
  /** Set by `actFor`. */
  assigned?: Authority;
  /** The authority of the in-step call that is being carried out, and so of whatever that call prompts. */
  applying?: Authority;
  /** Who sent the step's event, if that is one of the app's own. */
  sender?: { readonly caller: Caller; readonly requests: boolean };
  /** The requester of the first item that the step has changed. */
  changedFor?: Authority;
  /** Set once the first changes of items have been looked at. */
  itemsSeen?: true;
  /** The step's event is a message that has to wait for another sender's turn to end. */
  messageWaits?: true;
  cancels?: true;
}

const byStep = new WeakMap<Step, Arrivals>();

export function arrivalsOf(step: Step): Arrivals {
  const known = byStep.get(step);
  if (known) return known;
  const arrivals: Arrivals = { inputs: [] };
  byStep.set(step, arrivals);
  return arrivals;
}

/** Undefined for a step that has nothing for the model, as most plain events have not. */
export function anyArrivals(step: Step): Arrivals | undefined {
  return byStep.get(step);
}
