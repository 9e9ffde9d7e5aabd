/** Which features the options of an agent and of its app turn on. */
import type { LooseAgentConfig } from "../agent/agent-config.ts";
import { rolesOf } from "../agent/agent-config.ts";
import type { Feature } from "../agent/feature.ts";
import { checkWhenUnsure, interaction } from "../agent/questions/interaction.ts";
import { defineQuestions, type Questions, questions } from "../agent/questions/question.ts";
import { remoteAgentsFeature } from "../features/a2a/feature.ts";
import { allowancesOf, budgets } from "../features/budgets/budgets.ts";
import { capabilitiesFeature } from "../features/capabilities/feature.ts";
import { forkModel } from "../features/checkpoints/fork-model.ts";
import { compactionFeature, limitsOf } from "../features/compaction/feature.ts";
import { largeResultsFeature } from "../features/compaction/large-results.ts";
import { CHARS_PER_TOKEN } from "../features/compaction/window.ts";
import { frontEndToolsFeature } from "../features/front-end-tools/feature.ts";
import { guardrailsFeature } from "../features/guardrails/feature.ts";
import { lessonsFeature } from "../features/lessons/feature.ts";
import { mcpFeature } from "../features/mcp/feature.ts";
import { outagesFeature } from "../features/model-failures/outages.ts";
import { refusedContentFeatures } from "../features/model-failures/refused-content.ts";
import { proposalsOf } from "../features/proposals/feature.ts";
import { ratingsFeature } from "../features/runs/run-records.ts";
import { loadSkills, skillsFeature } from "../features/skills/feature.ts";
import { isWorkflow } from "../features/workflows/workflow-config.ts";
import { scheduleTools } from "../triggers/schedule-tools.ts";
import type { AgentOptions } from "./agent-options.ts";
import type { AppConfig } from "./app-config.ts";
import { workflowFromJson } from "./define-workflow.ts";
import { delegationOf } from "./delegation.ts";
import { actionFeatures, intakeFeatures } from "./shared-features.ts";

type Config = LooseAgentConfig & AgentOptions;

/** In the order in which they wrap one another, outermost first. */
export function featuresOf(agent: Config, app: AppConfig): Feature[] {
  // The model's questions and those of MCP servers are items of one kind.
  const asked = defineQuestions(agent.name, agent.questions, rolesOf(agent).starters);
  return [
    ...(app.forkModels?.length ? [forkModel(app.forkModels)] : []),
    ...(agent.guardrails === undefined ? [] : [guardrailsFeature(agent.name, agent.guardrails)]),
    ...actionFeatures(agent, app),
    ...contextFeatures(agent, app, asked),
    ...runFeatures(agent, app, asked),
    ...(agent.features ?? []),
    ...(app.features ?? []),
    ...(agent.frontEndTools ? [frontEndToolsFeature(rolesOf(agent).chat)] : []),
  ];
}

/** The features that decide what the model is offered and shown. */
function contextFeatures(agent: Config, app: AppConfig, asked: Questions): Feature[] {
  const { mcp, lessons, compaction } = agent;
  const skills = agent.skills ? loadSkills(agent.name, agent.skills) : [];
  const { window, resultChars } = limitsOf(agent.model, typeof compaction === "object" ? compaction : undefined);
  const groups = [...skills.map(({ name }) => `skill:${name}`), ...Object.keys(mcp ?? {}).map((name) => `mcp:${name}`)];
  const workflows = (agent.workflows ?? [])
    .map((entry) => (typeof entry === "object" && "agent" in entry ? entry.agent : entry))
    .flatMap((entry) => (typeof entry === "object" && isWorkflow(entry) ? entry.config : []));
  const proposals =
    agent.proposals &&
    proposalsOf(agent, agent.proposals, skills, workflows, (described, parts) =>
      workflowFromJson(described, parts, app),
    );
  const [leaveOutRefused, findRefused] = refusedContentFeatures(rolesOf(agent).starters);
  // The order matters: capabilities say what the others may add, and compaction measures what they have added.
  return [
    capabilitiesFeature(agent, agent.capabilities, groups),
    compaction !== false && largeResultsFeature(resultChars),
    (skills.length > 0 || proposals) && skillsFeature(skills, resultChars, proposals?.shelf),
    proposals?.feature,
    lessons && lessonsFeature(agent, lessons === true ? {} : lessons, window * CHARS_PER_TOKEN),
    mcp && mcpFeature(agent, mcp, asked),
    leaveOutRefused,
    compaction !== false && compactionFeature(window),
    findRefused,
    ratingsFeature,
  ].filter((feature) => typeof feature === "object");
}

/** The features that begin a run, hand parts of it to others, and bound it. */
function runFeatures(agent: Config, app: AppConfig, asked: Questions): Feature[] {
  const { name, schedules, whenUnsure = {}, triggers = {} } = agent;
  const { starters } = rolesOf(agent);
  const policies = [...Object.values(whenUnsure), ...Object.values(triggers).map((trigger) => trigger?.whenUnsure)];
  for (const policy of policies) checkWhenUnsure(`Agent "${name}"`, policy);
  const asks = Boolean(agent.questions) || policies.includes("ask");
  const delegation =
    agent.subagents?.length || agent.workflows?.length || agent.proposals ? delegationOf(agent, app) : undefined;
  const hasTask = Boolean(agent.task || (agent.result && agent.input));
  const remote = agent.remoteAgents && remoteAgentsFeature(agent, agent.remoteAgents);
  return [
    delegation?.feature(true),
    remote,
    ...intakeFeatures(agent, app, hasTask, [
      ...(agent.items ?? []),
      ...(remote?.items ?? []),
      ...(delegation ? [delegation.kind] : []),
    ]),
    asks || agent.mcp ? questions(asked, asks) : undefined,
    schedules ? scheduleTools(schedules === true ? {} : schedules) : undefined,
    interaction({ asks, byTrigger: whenUnsure, readers: starters }),
    outagesFeature({ agent: name, model: agent.model.name, controllers: starters, waitForModel: agent.waitForModel }),
    budgets(allowancesOf(agent.budget, app.budget)),
  ].filter((feature) => feature !== undefined);
}
