/** Promise 10: a session that is not at rest moves on by itself, or is in an inbox, or is on the attention list. */
import type { ListEntry } from "../../agent/engine.ts";
import {
  accepted,
  describeSession,
  type History,
  type Item,
  lineage,
  rootOf,
  type Session,
  type Violation,
} from "./history.ts";

/** An item of the app's own kinds may wait for the outside world, so only these show that a session is held up. */
const WAITING_KINDS = ["toolCall", "approval", "question", "delegation"];
const BUSY_STATES = ["thinking", "acting", "paused"];

/** What all the inboxes and the attention list hold once nothing more happens by itself. */
export interface Lists {
  readonly inboxes: readonly ListEntry[];
  readonly attention: readonly ListEntry[];
}

export function* checkWaiting(history: History, { inboxes, attention }: Lists): Generator<Violation> {
  const waiting = waitingSessions(history);
  const isIn = (entries: readonly ListEntry[], { address }: Session): boolean =>
    entries.some(({ agent, session }) => agent === address.agent && session === address.session);
  const hasBudgetStop = attention.some(({ summary }) => (summary as { need?: string }).need === "budget");
  const isHeld = (session: Session): boolean =>
    wasLeftPaused(history, session) || (session.state === "paused" && hasBudgetStop);
  const hasWayOn = (session: Session): boolean =>
    isIn(inboxes, session) ||
    isIn(attention, session) ||
    isHeld(session) ||
    [...session.items.values()].some(({ hasTimer }) => hasTimer);
  for (const session of waiting) {
    // A parent waits for its children, and they are judged in their own right.
    const below = history.sessions.filter((other) => other !== session && lineage(other).includes(session));
    if (below.some((other) => waiting.includes(other) || waitsForTheOutside(other))) continue;
    // A call may be held by an ancestor's pause, or by a doubt anywhere in its tree.
    const tree = history.sessions.filter((other) => rootOf(other) === rootOf(session));
    if (hasWayOn(session) || lineage(session).some(isHeld) || tree.some((other) => isIn(attention, other))) continue;
    yield {
      promise: 10,
      rule: `a session waits in silence for ${describeWait(session)}`,
      detail: `${describeSession(session)} is ${session.state}. It is in no inbox, and not on the attention list.`,
    };
  }
}

/** Whoever pauses a session knows that it waits for them. */
export function wasLeftPaused(history: History, session: Session): boolean {
  return accepted(history, session, "pause", "resume").at(-1)?.event.type === "pause" && !hasEnded(session);
}

function hasEnded({ state }: Session): boolean {
  return ["idle", "done", "succeeded", "failed", "cancelled"].includes(state);
}

/** The sessions that are not at rest. A fork is a trial that nobody waits for. */
export function waitingSessions({ sessions }: History): Session[] {
  return sessions.filter(
    (session) =>
      session.erasedAt === undefined &&
      !session.isFork &&
      (BUSY_STATES.includes(session.state) || openItems(session).length > 0),
  );
}

export function describeWait(session: Session): string {
  const last = openItems(session).at(-1);
  return last ? `its ${last.kind}, which is ${last.states.at(-1)?.state}` : `the end of the state ${session.state}`;
}

function openItems({ items }: Session): Item[] {
  return [...items.values()].filter(
    ({ kind, closedAt, hasTimer }) => closedAt === undefined && (hasTimer || WAITING_KINDS.includes(kind)),
  );
}

/** Its parent still waits for it, and it waits for an item of the app's own or for a workflow's event. */
function waitsForTheOutside({ parent, items, erasedAt }: Session): boolean {
  const isAwaited = parent !== undefined && parent.delegation.closedAt === undefined && erasedAt === undefined;
  return isAwaited && [...items.values()].some(({ closedAt }) => closedAt === undefined);
}
