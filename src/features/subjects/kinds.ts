import { DEAD_LETTERS } from "../../actors/inbox.ts";
import { SCHEDULE } from "../../triggers/schedule-state.ts";
import { bookOf } from "../lessons/book-session.ts";

/** A `record` is what the tenant runs on, such as its switches, budgets and agents' definitions. It is never erased. */
export type HoldingKind = "session" | "lessons" | "schedule" | "deadLetter" | "record";

const LESSONS = bookOf("", undefined).agent;
/** The trial conversations with an agent that is still being built. */
const DRAFTS = "_draft-";

export function kindOf(agent: string): HoldingKind {
  if (!agent.startsWith("_") || agent.startsWith(DRAFTS)) return "session";
  if (agent === SCHEDULE) return "schedule";
  if (agent === DEAD_LETTERS) return "deadLetter";
  return agent.startsWith(LESSONS) ? "lessons" : "record";
}

/**
 * The order of a search: each pass has the start of its agents' names, and the kinds that it takes.
 * 1. Schedules go first, so that they start no session behind the search.
 * 2. A dead letter is known to be a person's by the session that it was for, so it goes before that session.
 * 3. Lessons go last, because a session that is still running may add one.
 */
export const PASSES: readonly { readonly prefix: string; readonly kinds: readonly HoldingKind[] }[] = [
  { prefix: `${SCHEDULE}/`, kinds: ["schedule"] },
  { prefix: `${DEAD_LETTERS}/`, kinds: ["deadLetter"] },
  { prefix: "", kinds: ["session"] },
  { prefix: "_", kinds: ["lessons", "record"] },
];
