import type { WhenUnsure } from "../agent/assignments/assignment.ts";
import type { Delegate } from "../agent/delegation/delegates.ts";
import { type Duration, optionsOf } from "../agent/engine.ts";
import type { TriggerType } from "../agent/questions/interaction.ts";
import type { QuestionOptions } from "../agent/questions/question.ts";
import type { AnyEventData } from "../agent/tool.ts";
import type { RemoteAgentConfig } from "../features/a2a/config.ts";
import type { AgentBudget } from "../features/budgets/budgets.ts";
import type { CapabilityOptions } from "../features/capabilities/feature.ts";
import type { CompactionOptions } from "../features/compaction/feature.ts";
import type { JudgementOptions } from "../features/facts/judgement.ts";
import type { Guardrails } from "../features/guardrails/guardrail.ts";
import type { LessonOptions } from "../features/lessons/library.ts";
import type { McpServerConfig } from "../features/mcp/config.ts";
import type { Policy } from "../features/policy/policy.ts";
import type { ProposalOptions } from "../features/proposals/feature.ts";
import type { Retention } from "../features/retention/rules.ts";
import type { ScheduleRules } from "../triggers/schedules.ts";
import type { Triggers } from "../triggers/trigger.ts";

/** The options of `defineAgent` that turn features on. `AgentConfig` has the rest. */
export interface AgentOptions<
  Role extends string = string,
  Event extends string = string extends Role ? string : never,
  Data = AnyEventData,
> {
  /** When it runs with nobody asking: made by `schedule`, `webhook`, `natsSubject` and `fileChange`. */
  readonly triggers?: Triggers;
  /** Lets the model put itself on a timetable for the person it talks to. `false` forbids that through the API too. */
  readonly schedules?: boolean | ScheduleRules<Role, Event, Data>;
  /** Agents that it may hand work to, each offered as a tool of its name. A name stands for one of the app's, or itself. */
  readonly subagents?: readonly Delegate<Role, Event, Data>[];
  /** Other teams' agents, reached over A2A. Each is offered as a tool of its name. */
  readonly remoteAgents?: Readonly<Record<string, RemoteAgentConfig<Role | "operator" | "auditor", Event, Data>>>;
  /** Lets a person's front end bring tools of its own, as AG-UI's do. They run there, and only in that person's turns. */
  readonly frontEndTools?: boolean;
  /** Workflows that it may start, offered in the same way. */
  readonly workflows?: readonly Delegate<Role, Event, Data>[];
  /** How deep delegation may go below the root of a tree. The default is 5, and a child can only lower it. */
  readonly maxDepth?: number;
  /** Lets the model ask people questions with typed answers. */
  readonly questions?: boolean | QuestionOptions<Role>;
  /** By the type of trigger. A trigger's own `whenUnsure` comes first. */
  readonly whenUnsure?: Readonly<Partial<Record<TriggerType, WhenUnsure>>>;
  readonly budget?: AgentBudget;
  /** Decides about each of this agent's calls, after the app's policy. */
  readonly policy?: Policy<Role | "operator">;
  /** Gives the model a tool with which it puts its goal, evidence and conclusion on record. */
  readonly judgements?: boolean | JudgementOptions<Role>;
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
  /** Deletes its finished sessions this long after their last event. The default is the app's `retention`. */
  readonly retention?: Retention;
  /** How long a run waits for a model that is down or rate-limited before it fails. The default is an hour. */
  readonly waitForModel?: Duration;
  /** Checks that pass, rewrite or block what the agent is told and what it says, before that is stored or shown. */
  readonly guardrails?: Guardrails;
}

export const AGENT_OPTIONS = optionsOf<AgentOptions>({
  triggers: true,
  schedules: true,
  subagents: true,
  frontEndTools: true,
  remoteAgents: true,
  workflows: true,
  maxDepth: true,
  questions: true,
  whenUnsure: true,
  budget: true,
  policy: true,
  judgements: true,
  skills: true,
  mcp: true,
  capabilities: true,
  lessons: true,
  proposals: true,
  compaction: true,
  retention: true,
  waitForModel: true,
  guardrails: true,
});
