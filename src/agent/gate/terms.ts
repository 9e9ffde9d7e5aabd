/** The terms that an approval is asked under, and whether they are still those that the rule in force would give. */

import type { ApprovalData } from "../approval.ts";
import { type Delivered, toMs } from "../engine.ts";
import { type ApprovalRule, eventName, type Tool } from "../tool.ts";
import { invalidatorsOf } from "./input.ts";

/** A rule that applies to a call: the tool's own, or one that a feature asked for. */
export interface Demand {
  readonly rule: ApprovalRule;
  readonly askedBy?: string;
}

type Terms = Pick<
  ApprovalData,
  "from" | "quorum" | "notRequester" | "expiresAt" | "waitMs" | "invalidatedBy" | "escalation" | "judgedBy"
>;

/** A `when` that throws, or answers anything but `false`, asks. */
export function needsApproval(rule: ApprovalRule<unknown>, input: unknown): boolean {
  try {
    return rule.when?.(input) !== false;
  } catch {
    return true;
  }
}

/** The earlier times are those of an approval that this one replaces. Asking again puts neither of them off. */
export function termsOf(rule: ApprovalRule, now: number, deadline = Infinity, escalatesAt = Infinity): Terms {
  const { from, quorum = 1, notRequester, expiresAfter, escalate, invalidatedBy = [] } = rule;
  const ends = Math.min(deadline, expiresAfter === undefined ? Infinity : now + toMs(expiresAfter, "`expiresAfter`"));
  const to = escalate?.to.filter((role) => !from.includes(role)) ?? [];
  const at = escalate && to.length > 0 ? Math.min(escalatesAt, now + toMs(escalate.after, "`after`")) : undefined;
  const escalated = at !== undefined && at <= now;
  return {
    from: escalated ? [...from, ...to] : [...from],
    quorum,
    notRequester,
    expiresAt: ends === Infinity ? undefined : ends,
    waitMs: ends === Infinity ? undefined : ends - now,
    escalation: at === undefined ? undefined : { to, at, waitMs: escalated ? undefined : at - now },
    invalidatedBy: invalidatedBy.map(eventName),
    judgedBy: invalidatedBy.some((entry) => typeof entry !== "string") ? invalidatorsOf(rule) : undefined,
  };
}

/** The rule that an approval was asked under, but for its predicates. */
export function ruleOf({ from, quorum, notRequester, invalidatedBy, escalation }: ApprovalData): ApprovalRule {
  const first = from.filter((role) => !escalation?.to.includes(role));
  const escalate = escalation && { to: escalation.to, after: Number.MAX_SAFE_INTEGER };
  return { from: first, quorum, notRequester, invalidatedBy, escalate };
}

/** Whether an approval that has been granted is at least as strict as the rule. */
export function meets(given: ApprovalData, rule: ApprovalRule): boolean {
  const { from, quorum = 1, notRequester, invalidatedBy = [], escalate } = rule;
  const escalatedTo = given.escalation?.to.filter((role) => escalate?.to.includes(role)) ?? [];
  return (
    given.from.every((role) => from.includes(role) || escalatedTo.includes(role)) &&
    given.quorum >= quorum &&
    // An event that the old predicate let pass may count under the new one.
    (given.judgedBy === undefined || given.judgedBy === invalidatorsOf(rule)) &&
    (given.notRequester === true || !notRequester) &&
    invalidatedBy.every((entry) => given.invalidatedBy.includes(eventName(entry)))
  );
}

/** Whether a pending approval asks the same people for the same as the rule does. */
export function isAskedUnder(given: ApprovalData, rule: ApprovalRule): boolean {
  const asked = [...given.from, ...(given.escalation?.to ?? [])];
  const wanted = [...rule.from, ...(rule.escalate?.to ?? [])];
  return (
    meets(given, rule) &&
    rule.from.every((role) => given.from.includes(role)) &&
    asked.every((role) => wanted.includes(role)) &&
    wanted.every((role) => asked.includes(role)) &&
    given.quorum === (rule.quorum ?? 1) &&
    Boolean(given.notRequester) === Boolean(rule.notRequester)
  );
}

/** Judges an event of a type that the approval names. `inputOf` gives the call's input as its tool's code takes it. */
export function invalidates(
  tool: Tool | undefined,
  approval: ApprovalData,
  event: Delivered,
  inputOf: (tool: Tool) => unknown,
): boolean {
  const own = approval.askedBy === undefined ? tool?.approval?.invalidatedBy : undefined;
  const rules = own?.filter((rule) => eventName(rule) === event.type);
  if (!tool || !rules?.length) return true;
  try {
    return rules.some(
      (rule) => typeof rule === "string" || rule.when(event.data as Record<string, unknown>, inputOf(tool)),
    );
  } catch {
    // A fact that cannot be judged harmless counts.
    return true;
  }
}
