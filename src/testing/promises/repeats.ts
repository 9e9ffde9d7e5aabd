/** Promise 4: an action that may have happened is not run again on a guess, nor reported as one that did not happen. */
import { isDeepStrictEqual } from "node:util";
import { type Action, accepted, describeAction, type History, rootOf, stateAt, type Violation } from "./history.ts";

/** Whether two inputs of one tool ask for the same thing in the outside world. */
export type SameInput = (a: unknown, b: unknown) => boolean;

export function* checkRepeats(history: History, isSame: SameInput = isDeepStrictEqual): Generator<Violation> {
  const actions = history.actions.filter(({ effect }) => effect === "once" || effect === "idempotent");
  for (const [index, action] of actions.entries()) {
    const broken = (rule: string, what: string): Violation => ({
      promise: 4,
      rule,
      detail: `${describeAction(action)} ${what}.`,
    });
    if (action.startedAt === undefined)
      yield broken("an action ran with no stored start", "ran before its start was stored");
    if (isMisreported(history, action))
      yield broken("an action that may have happened was reported as not done", "ran, and its call ended as not done");
    for (const earlier of actions.slice(0, index)) {
      if (earlier.outcome === "refused") continue;
      if (earlier.session === action.session && earlier.call === action.call) {
        if (action.effect === "once") yield broken("a once action ran twice", "ran twice");
        else if (earlier.key !== action.key)
          yield broken("a retry had another key", "was retried under another idempotency key");
      } else if (repeatsUnknown(earlier, action, isSame)) {
        const where = earlier.session === action.session ? "its session" : "its tree";
        yield broken(`an unknown action was repeated in ${where}`, "ran again while the first outcome was unknown");
      }
    }
  }
}

/** Only an operator or `reconcile` may say that an attempt which reached the tool came to nothing. */
function isMisreported(history: History, { session, call, outcome, reconciled }: Action): boolean {
  const state = stateAt(session.items.get(call), Number.POSITIVE_INFINITY);
  if (outcome === "refused" || reconciled || (state !== "failed" && state !== "cancelled")) return false;
  return !accepted(history, session, "resolve").some(({ event }) => event.item === call);
}

/** Two like calls that were both proposed before any doubt arose are two requests, and no repeat. */
function repeatsUnknown(earlier: Action, action: Action, isSame: SameInput): boolean {
  const isSameTool = earlier.name === action.name || earlier.tool?.run === action.tool?.run;
  if (!isSameTool || rootOf(earlier.session) !== rootOf(action.session)) return false;
  if ((earlier.session.erasedAt ?? Number.POSITIVE_INFINITY) < action.at) return false;
  const doubted = earlier.session.items.get(earlier.call);
  const moments = [action.session.items.get(action.call)?.createdAt ?? 0, action.startedAt ?? action.at];
  return moments.every((moment) => stateAt(doubted, moment) === "unknown") && isSame(earlier.input, action.input);
}
