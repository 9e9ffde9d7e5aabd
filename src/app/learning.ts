/** Run-time capabilities, MCP, skills, lessons and compaction: their options, and the features that those turn on. */

import type { LooseAgentConfig } from "../agent/agent-config.ts";
import type { Feature } from "../agent/feature.ts";
import type { AnyEventData } from "../agent/tool.ts";
import { type CapabilityOptions, capabilitiesFeature } from "../features/capabilities/feature.ts";
import { type CompactionOptions, compactionFeature, limitsOf } from "../features/compaction/feature.ts";
import { largeResultsFeature } from "../features/compaction/large-results.ts";
import { CHARS_PER_TOKEN } from "../features/compaction/window.ts";
import { lessonsFeature } from "../features/lessons/feature.ts";
import type { LessonOptions } from "../features/lessons/library.ts";
import type { McpServerConfig } from "../features/mcp/config.ts";
import { mcpFeature } from "../features/mcp/feature.ts";
import { type ProposalOptions, proposalsOf } from "../features/proposals/feature.ts";
import { ratingsFeature } from "../features/runs/run-records.ts";
import { loadSkills, skillsFeature } from "../features/skills/feature.ts";
import { isWorkflow, type WorkAgentOptions } from "./work.ts";
import { workflowFromJson } from "./work-workflows.ts";

export interface LearningAgentOptions<
  Role extends string = string,
  Event extends string = string,
  Data = AnyEventData,
> {
  /** Folders that hold a SKILL.md. A relative path starts at the working directory. */
  readonly skills?: readonly (string | URL)[];
  /** MCP servers whose tools the agent may use. The model knows each tool as `server__tool`. */
  readonly mcp?: Readonly<Record<string, McpServerConfig<Role | "operator" | "auditor", Event, Data>>>;
  /** Lets capabilities be added to and removed from the whole agent at run time. One session's always can be. */
  readonly capabilities?: CapabilityOptions<Role>;
  /** Lets the agent keep lessons for each person, and recall them in later sessions. */
  readonly lessons?: boolean | LessonOptions<Role>;
  /** Proposes to turn a skill whose runs repeat into a workflow, and a workflow that keeps failing into a skill. */
  readonly proposals?: ProposalOptions<Role>;
  /** On by default. With `false`, the model is always sent everything. */
  readonly compaction?: false | CompactionOptions;
}

export function learningFeatures(
  agent: LooseAgentConfig & LearningAgentOptions & Pick<WorkAgentOptions, "workflows">,
  app: Parameters<typeof workflowFromJson>[2],
): Feature[] {
  const { mcp, lessons, compaction } = agent;
  const skills = agent.skills ? loadSkills(agent.name, agent.skills) : [];
  const { window, resultChars } = limitsOf(agent.model, compaction || undefined);
  const groups = [...skills.map(({ name }) => `skill:${name}`), ...Object.keys(mcp ?? {}).map((name) => `mcp:${name}`)];
  const workflows = (agent.workflows ?? [])
    .map((entry) => (typeof entry === "object" && "agent" in entry ? entry.agent : entry))
    .flatMap((entry) => (typeof entry === "object" && isWorkflow(entry) ? entry.config : []));
  const proposals =
    agent.proposals &&
    proposalsOf(agent, agent.proposals, skills, workflows, (described, parts) =>
      workflowFromJson(described, parts, app),
    );
  // The order matters: capabilities say what the others may add, and compaction measures what they have added.
  return [
    capabilitiesFeature(agent, agent.capabilities, groups),
    compaction !== false && largeResultsFeature(resultChars),
    (skills.length > 0 || proposals) && skillsFeature(skills, resultChars, proposals?.shelf),
    proposals?.feature,
    lessons && lessonsFeature(agent, lessons === true ? {} : lessons, window * CHARS_PER_TOKEN),
    mcp && mcpFeature(agent, mcp),
    compaction !== false && compactionFeature(window),
    ratingsFeature,
  ].filter((feature) => typeof feature === "object");
}
