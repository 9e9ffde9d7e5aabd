import {
  adminService,
  type Caller,
  type Gateway,
  mayStart,
  Problem,
  parseValue,
  rolesIn,
  type Service,
  type Start,
} from "../agent/engine.ts";
import type { Identity } from "./trigger.ts";

/** Looks an identity up in the app's own directory. Undefined means that it may no longer act. */
export type Identify = (identity: Caller) => Identity | undefined | Promise<Identity | undefined>;

export const identifyService: Service<Identify | undefined> = { name: "identify" };

/** The identity of a trigger that names none. It holds no role. */
export function ownIdentity(tenant: string, agent: string, trigger: string): Caller {
  return { sub: `trigger:${agent}.${trigger}`, roles: [], tenant };
}

/** The identity as it stands now. It throws a `Problem` if that is gone. */
export async function currentIdentity(gateway: Gateway, named: Caller): Promise<Caller> {
  const identify = gateway.use(identifyService);
  const found = identify ? await identify(named) : named;
  if (!found) throw new Problem("forbidden", `"${named.sub}" may no longer act.`);
  return { sub: named.sub, tenant: named.tenant, roles: found.roles, claims: found.claims };
}

/** Throws a `Problem` unless the identity could itself start such a session. */
export async function checkMayRun(gateway: Gateway, as: Caller, agent: string, start: Start): Promise<void> {
  const definition = await gateway.require(adminService).definitionOf({ tenant: as.tenant, agent, session: "" });
  const starter = { ...as, roles: as.roles.filter((role) => definition.roles.get(role)?.start) };
  const parsed = definition.input && !start.parsed ? parseValue(definition.input, start.input) : { value: start.input };
  const origin = { members: [as.sub], input: parsed.error === undefined ? parsed.value : undefined };
  if (!mayStart(definition, starter) || rolesIn(definition, origin, starter).length === 0)
    throw new Problem("forbidden", `None of the roles of "${as.sub}" may start this session of "${agent}".`);
}
