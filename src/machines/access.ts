import { Problem } from "./problem.ts";
import type { Caller, Origin, Sender } from "./records.ts";
import { BUILT_IN_ROLES, type RoleDefinition, type SessionDefinition } from "./session.ts";

/** The same words whether a session is missing or someone else's. */
export function notFound(what = "session"): Problem {
  return new Problem("not_found", `There is no such ${what}, or it is not yours.`);
}

/** The caller's roles that reach this session. With none, the session does not exist for them. */
export function rolesIn(
  definition: SessionDefinition,
  origin: Pick<Origin, "members" | "input">,
  caller: Caller,
): readonly string[] {
  if (caller.system) return caller.roles;
  return caller.roles.filter((name) => {
    const role = definition.roles.get(name);
    return role ? reaches(role, origin, caller) : BUILT_IN_ROLES.includes(name);
  });
}

export function senderIn(
  definition: SessionDefinition,
  origin: Pick<Origin, "members" | "input">,
  caller: Caller,
): Sender {
  const roles = rolesIn(definition, origin, caller);
  if (roles.length === 0 && !caller.system) throw notFound();
  return { sub: caller.sub, roles };
}

export function holdsAny(sender: Sender, roles: readonly string[]): boolean {
  for (let at = 0; at < roles.length; at++) if (sender.roles.includes(roles[at] as string)) return true;
  return false;
}

export function mayStart(definition: SessionDefinition, caller: Caller): boolean {
  if (caller.system) return true;
  return !definition.childOnly && caller.roles.some((role) => definition.roles.get(role)?.start);
}

/** The caller's roles that reach a session with this input whether or not the caller is a member. */
export function rolesBeyondMembership(definition: SessionDefinition, input: unknown, caller: Caller): string[] {
  const declared = caller.roles.filter((role) => definition.roles.has(role));
  return [...rolesIn(definition, { members: [], input }, { ...caller, roles: declared, system: undefined })];
}

/** The person whom a relayed event is carried for. */
export function personOf(caller: Caller): Caller {
  return caller.relayed ? { ...caller, system: undefined, relayed: undefined } : caller;
}

function reaches({ sessions }: RoleDefinition, origin: Pick<Origin, "members" | "input">, caller: Caller): boolean {
  if (sessions === "all") return true;
  if (sessions === "own") return origin.members.includes(caller.sub);
  try {
    const { sub, tenant, roles } = caller;
    return sessions({ ...caller.claims, sub, tenant, roles }, origin.input) === true;
  } catch {
    // A rule that trips over a missing claim grants nothing.
    return false;
  }
}
