/** Who counts as the same sender, and when an authority has ended. */
import { holdsAny, type Step } from "./engine.ts";
import { type Authority, loop } from "./loop/state.ts";

/** Triggers under which a person is, or was, in the session. A schedule's or a webhook's input is never theirs. */
const ATTENDED: readonly string[] = ["person", "start", "event"];

/** Whether one turn may answer both. */
export function isSameSender(current: Authority, { as, trigger }: Authority): boolean {
  const [a, b] = [current.trigger.type, trigger.type];
  return (
    as.sub === current.as.sub &&
    as.system === current.as.system &&
    as.roles.length === current.as.roles.length &&
    as.roles.every((role) => current.as.roles.includes(role)) &&
    (b === "event" || a === b || (ATTENDED.includes(a) && ATTENDED.includes(b)))
  );
}

/** Notes whether the caller is a member at the time of asking. A child counts whoever it acts for as one. */
export function asRequested(step: Step, authority: Authority): Authority {
  return authority.as.system || step.parent || step.members.includes(authority.as.sub)
    ? authority
    : { ...authority, outsider: true };
}

/** Adds people whom `notRequester` must bar. */
export function alsoRequestedBy(authority: Authority, others: readonly string[] | undefined): Authority {
  const { as, requestedBy = [] } = authority;
  const added = others?.filter((sub) => sub !== as.sub && !requestedBy.includes(sub));
  return added?.length ? { ...authority, requestedBy: [...new Set([...requestedBy, ...added])] } : authority;
}

/** The authority, as it stands today, of something that was asked for at this position. */
export function inherited(step: Step, authority: Authority, seq: number): Authority {
  return seq <= (loop.get(step).forkedAt ?? 0) ? { ...authority, as: step.startedBy } : authority;
}

/**
 * Whether the caller has been removed from the session since they asked. Someone who still reaches it in one of the
 * `requesterRoles`, as a manager of all sessions does, could ask again, and keeps their authority.
 */
export function isRevoked(
  step: Step,
  { as, outsider }: Pick<Authority, "as" | "outsider">,
  requesterRoles: readonly string[],
): boolean {
  if (outsider || as.system || step.members.includes(as.sub)) return false;
  // An operator who makes a fork is not its member.
  if (loop.get(step).forkedAt !== undefined && as.sub === step.startedBy.sub) return false;
  return !holdsAny({ sub: as.sub, roles: step.rolesOf(as) }, requesterRoles);
}

export function removalOf({ as }: Pick<Authority, "as">): string {
  return `${as.sub} has been removed from the session, so nothing more is done for them.`;
}
