import { z } from "zod";
import {
  adminService,
  defineSession,
  type Gateway,
  type SessionDefinition,
  type Step,
  systemCaller,
} from "../../agent/engine.ts";
import { companionName } from "./companion.ts";

/** What was added (true) or removed (false), by capability. */
export type Changes = Readonly<Record<string, boolean>>;

const MAX_CHANGES = 512;
const named = z.object({ name: z.string().min(1).max(128) });

/** The session, per tenant, that holds the changes made to a whole agent. */
export const agentCapabilities = (agent: string): { agent: string; session: string } => ({
  agent: companionName("capabilities", agent),
  session: "agent",
});

/** Sessions with a call that waits subscribe to it, to hear of a removal at once. */
export const removalsTopic = (agent: string): string => `_capabilities:${agent}`;

export function changeEvents(from: readonly string[]) {
  return {
    addCapability: { from, data: named, description: "Offer a capability that the app registered." },
    removeCapability: { from, data: named, description: "Withdraw a capability, and end its calls that wait." },
  } as const;
}

export function changed(step: Step, changes: Changes, name: string, on: boolean, known: Known): Changes {
  if (!known(name)) step.refuse(`"${name}" is not a capability that the app registered.`, "invalid_event");
  const next = { ...changes, [name]: on };
  if (Object.keys(next).length > MAX_CHANGES) step.refuse(`At most ${MAX_CHANGES} can be changed.`, "too_large");
  return next;
}

export type Known = (name: string) => boolean;

export function defineAgentChanges(agent: string, roles: readonly string[], known: Known): SessionDefinition {
  const show = ({ data }: { data: { changes: Changes } }): object => data;
  return defineSession({
    name: agentCapabilities(agent).agent,
    description: `The capabilities that were added to or removed from "${agent}".`,
    roles: Object.fromEntries(roles.map((role) => [role, { sessions: "all" as const }])),
    state: z.object({ changes: z.record(z.string(), z.boolean()).default({}) }),
    events: changeEvents([...roles, "operator"]),
    on: {
      addCapability: (step, { data }) =>
        step.setState({ changes: changed(step as Step, step.state.changes, data.name, true, known) }),
      removeCapability(step, { data }) {
        step.setState({ changes: changed(step as Step, step.state.changes, data.name, false, known) });
        const as = systemCaller(step.address.tenant, step.caller?.sub);
        step.send({ topic: removalsTopic(agent) }, { type: "capabilityRemoved", data }, { as });
      },
    },
    views: { "*": show, operator: show },
  }) as SessionDefinition;
}

export async function agentChanges(runtime: Gateway, tenant: string, agent: string): Promise<Changes> {
  const found = await runtime.require(adminService).peek({ tenant, ...agentCapabilities(agent) });
  return (found?.state as { changes: Changes } | undefined)?.changes ?? {};
}
