/** A schedule made at run time acts with its creator's roles. Where nobody can re-check them, they count only for a time. */
import type { Notifier } from "../agent/notifications/notifier.ts";
import { type ScheduleStep, termsOf } from "./schedule-state.ts";

const TRUSTED_MS = 30 * 86_400_000;
const REMINDER_MS = 3 * 86_400_000;

export function hasLapsed({ state: { lapsesAt }, now }: ScheduleStep): boolean {
  return lapsesAt !== undefined && now >= lapsesAt;
}

/** When the schedule must wake for its reminder or its lapse. */
export function nextReviewAt({ state: { lapsesAt = Number.POSITIVE_INFINITY, reminded } }: ScheduleStep): number {
  return reminded ? lapsesAt : lapsesAt - REMINDER_MS;
}

/** Follows the app as it is now, which may have gained or lost `identify` since the roles were confirmed. */
export function setLapse(step: ScheduleStep, rechecked: boolean): void {
  const { anchor, confirmedAt = anchor } = step.state;
  const lapses = !rechecked && termsOf(step).declaredIn === undefined;
  step.setState({ lapsesAt: lapses ? confirmedAt + TRUSTED_MS : undefined });
}

/** Tells the owner of a lapse that is near or has come. */
export function announceLapse(step: ScheduleStep, notifier: Notifier): void {
  const { agent, name, timing, runAs } = termsOf(step);
  const { lapsesAt } = step.state;
  if (lapsesAt === undefined || step.now < nextReviewAt(step)) return;
  step.setState({ reminded: true });
  const lapsed = hasLapsed(step);
  if (!lapsed && "at" in timing && timing.at < lapsesAt) return;
  const text = `${agent}: the schedule ${name} ${lapsed ? "has lapsed" : "is about to lapse"}. Its owner can renew it.`;
  notifier.send(step, { type: lapsed ? "scheduleLapsed" : "scheduleLapsing", text, roles: [], for: runAs?.sub });
}
