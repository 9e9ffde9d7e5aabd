import type { LooseAgentConfig } from "../agent/agent-config.ts";
import { rolesOf } from "../agent/agent-config.ts";
import { intake } from "../agent/assignments/intake.ts";
import type { Party } from "../agent/delegation/delegates.ts";
import { childrenOf, invalidatorsBelow, invalidatorsOf, partiesFrom } from "../agent/delegation/delegates.ts";
import { Delegation } from "../agent/delegation/delegation.ts";
import { parentFacts } from "../agent/delegation/facts.ts";
import type { Feature } from "../agent/feature.ts";
import { allowancesOf } from "../features/budgets/budgets.ts";
import { standingApprovals } from "../features/workflows/progress.ts";
import type { AgentOptions } from "./agent-options.ts";
import type { AppConfig } from "./app-config.ts";

/** An agent's or a workflow's config, as the features that both have read it. */
export type Host = Pick<LooseAgentConfig, "name" | "roles" | "events" | "input" | "tools"> &
  Party &
  Pick<AgentOptions, "triggers" | "maxDepth" | "budget" | "proposals">;

/** An agent with `proposals` has children that are known only at run time, and any of its events may be their fact. */
export function delegationOf(host: Host, app: AppConfig): Delegation {
  const declared = app.agents.flatMap((agent) => (agent && "config" in agent ? [agent.config as Party] : []));
  const known = partiesFrom([...declared, host]);
  const below = invalidatorsBelow(host, known, app.policy);
  return new Delegation({
    children: childrenOf(host, known, app.agents.length > 0),
    controllers: rolesOf(host).starters,
    facts: Object.fromEntries(Object.entries(host.events ?? {}).filter(([type]) => host.proposals || below.has(type))),
    maxDepth: host.maxDepth,
    allowances: allowancesOf(host.budget, app.budget),
  });
}

/** What lets an agent or a workflow be given work by a parent or a trigger. */
export function childFeatures(host: Host, app: AppConfig): Feature[] {
  return [
    intake,
    parentFacts({
      declared: Object.keys(host.events ?? {}),
      guarded: invalidatorsOf(host, app.policy).length > 0,
      policed: Boolean(host.policy || app.policy),
      standing: "nodes" in host ? standingApprovals : undefined,
    }),
  ];
}
