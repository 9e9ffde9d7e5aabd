import type { LooseAgentConfig } from "../agent/agent-config.ts";
import { rolesOf } from "../agent/agent-config.ts";
import { delegated } from "../agent/assignments/delegated.ts";
import { intake } from "../agent/assignments/intake.ts";
import { ancestorsOf, treeGuard } from "../agent/assignments/tree-guard.ts";
import type { Party } from "../agent/delegation/delegates.ts";
import {
  childrenOf,
  descendantsOf,
  invalidatorsOf,
  namedInvalidators,
  partiesFrom,
} from "../agent/delegation/delegates.ts";
import { Delegation } from "../agent/delegation/delegation.ts";
import { parentFacts } from "../agent/delegation/facts.ts";
import type { Feature } from "../agent/feature.ts";
import { allowancesOf } from "../features/budgets/budgets.ts";
import { switchObjection } from "../features/policy/switch-feature.ts";
import { standingApprovals } from "../features/workflows/progress.ts";
import type { AgentOptions } from "./agent-options.ts";
import type { AppConfig } from "./app-config.ts";

/** An agent's or a workflow's config, as the features that both have read it. */
export type Host = Pick<LooseAgentConfig, "name" | "roles" | "events" | "input" | "tools"> &
  Party &
  Pick<AgentOptions, "triggers" | "maxDepth" | "budget" | "proposals">;

function partiesOf(host: Party, app: AppConfig): Map<string, Party> {
  const declared = app.agents.flatMap((agent) => (agent && "config" in agent ? [agent.config as Party] : []));
  return partiesFrom([...declared, host]);
}

/** The agents that offer this workflow and propose changes to their ways of working. */
export function proposersOf(workflow: Party, app: AppConfig): string[] {
  const known = partiesOf(workflow, app);
  const offers = (party: Host): boolean =>
    Boolean(party.proposals) && childrenOf(party, known, false).some((child) => child.party.name === workflow.name);
  return [...known.values()].filter((party) => offers(party as Host)).map(({ name }) => name);
}

/** The events that the agent's model must be shown, because they invalidate approvals here or further down. */
export function factsOf(host: Party, app: AppConfig): string[] {
  const below = descendantsOf(host, partiesOf(host, app)).flatMap((party) => invalidatorsOf(party, app.policy));
  // A learned workflow has the agent's own events and policy.
  return [...namedInvalidators(host), ...below, ...((host as Host).proposals ? invalidatorsOf(host, app.policy) : [])];
}

/** An agent with `proposals` has children that are known only at run time, and any of its events may be their fact. */
export function delegationOf(host: Host, app: AppConfig): Delegation {
  const known = partiesOf(host, app);
  const below = new Set(descendantsOf(host, known).flatMap((party) => invalidatorsOf(party, app.policy)));
  const declared = new Set(descendantsOf(host, known).flatMap((party) => Object.keys(party.events ?? {})));
  const events = Object.entries(host.events ?? {});
  return new Delegation({
    children: childrenOf(host, known, app.agents.length > 0),
    controllers: rolesOf(host).starters,
    facts: Object.fromEntries(events.filter(([type]) => host.proposals || below.has(type) || declared.has(type))),
    noted: host.proposals ? [] : [...declared].filter((type) => !below.has(type)),
    maxDepth: host.maxDepth,
    serves: (agent) => known.has(agent) || agent.startsWith("_"),
    allowances: allowancesOf(host.budget, app.budget),
  });
}

/** An agent that is switched off notices only at its own next call, and one that waits for a child makes none. */
const ancestorSwitches: Feature = {
  name: "ancestorSwitches",
  async precondition(call) {
    for (const ancestor of ancestorsOf(call)) {
      const context = { ...call.context, address: { ...ancestor, tenant: call.context.address.tenant } };
      // With no capability's name, only the switch of the whole agent answers. It pauses the ancestor, and so its tree.
      const objection = await switchObjection({ ...call, name: "", context });
      if (objection) return objection;
    }
    return undefined;
  },
};

/** What lets an agent or a workflow be given work by a parent or a trigger. */
export function childFeatures(host: Host, app: AppConfig): Feature[] {
  return [
    intake,
    delegated,
    // A workflow knows one tool under the names of several steps.
    treeGuard(
      Boolean(host.subagents?.length || host.workflows?.length || host.proposals || "nodes" in host),
      host.items ?? [],
      host.tools ?? {},
    ),
    ancestorSwitches,
    parentFacts({
      declared: Object.keys(host.events ?? {}),
      shown: "nodes" in host ? [] : factsOf(host, app),
      hasModel: !("nodes" in host),
      guarded: invalidatorsOf(host, app.policy).length > 0,
      policed: Boolean(host.policy || app.policy),
      standing: "nodes" in host ? standingApprovals : undefined,
    }),
  ];
}
