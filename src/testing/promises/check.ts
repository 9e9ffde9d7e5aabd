import { checkApprovals } from "./approvals.ts";
import { checkAuthority } from "./authority.ts";
import type { History, Violation } from "./history.ts";
import { checkRepeats, type SameInput } from "./repeats.ts";
import { checkStaleFacts } from "./stale-facts.ts";
import { checkViews, type Secrets } from "./views.ts";

export interface PromiseOptions {
  /**
   * Text that must reach only some roles, such as `{ pneumonia: ["nurse", "model"] }`. With no role, as for a
   * credential, nobody may be shown it.
   */
  readonly secrets?: Secrets;
  /** Whether two inputs of one tool ask for the same action. The default is that they are deeply equal. */
  readonly sameInput?: SameInput;
}

/** Judges promises 3, 4, 5, 8 and 9. Promise 10 is about a moment of rest, and has `checkWaiting`. */
export function checkHistory(history: History, { secrets, sameInput }: PromiseOptions = {}): Violation[] {
  return [
    ...checkStaleFacts(history),
    ...checkRepeats(history, sameInput),
    ...checkViews(history, secrets),
    ...checkAuthority(history),
    ...checkApprovals(history),
  ];
}

export function describeViolation({ promise, detail }: Violation): string {
  return `Promise ${promise} is broken: ${detail}`;
}
