/** Triggers, delegation, workflows, questions, notifications and budgets: their options, and the features that those turn on. */

import { type LooseAgentConfig, rolesOf } from "../agent/agent-config.ts";
import type { WhenUnsure } from "../agent/assignments/assignment.ts";
import { intake } from "../agent/assignments/intake.ts";
import {
  childrenOf,
  type Delegate,
  invalidatorsBelow,
  invalidatorsOf,
  type Party,
  partiesFrom,
} from "../agent/delegation/delegates.ts";
import { Delegation } from "../agent/delegation/delegation.ts";
import { parentFacts } from "../agent/delegation/facts.ts";
import { settleTree } from "../agent/delegation/settling.ts";
import type { Feature } from "../agent/feature.ts";
import type { Channel, Send } from "../agent/notifications/notification.ts";
import { notifications } from "../agent/notifications/notifications.ts";
import { Notifier } from "../agent/notifications/notifier.ts";
import { checkWhenUnsure, interaction, type TriggerType } from "../agent/questions/interaction.ts";
import { type QuestionOptions, questions } from "../agent/questions/question.ts";
import type { AnyEventData } from "../agent/tool.ts";
import { type AnyItemKind, type Duration, type Extension, type SessionDefinition, settlingService } from "../engine.ts";
import { budgetSession } from "../features/budgets/budget-session.ts";
import { type AgentBudget, type AppBudget, allowancesOf, budgets } from "../features/budgets/budgets.ts";
import { checkBudget } from "../features/budgets/limits.ts";
import { buildWorkflow } from "../features/workflows/build-workflow.ts";
import { standingApprovals } from "../features/workflows/progress.ts";
import type { Workflow, WorkflowPlan } from "../features/workflows/workflow-config.ts";
import { triggerExtension } from "../triggers/extension.ts";
import { type Identify, identifyService } from "../triggers/identity.ts";
import { quotaSession } from "../triggers/quota.ts";
import { scheduleSession } from "../triggers/schedule-session.ts";
import { scheduleTools } from "../triggers/schedule-tools.ts";
import type { ScheduleRules } from "../triggers/schedules.ts";
import { checkTriggers, type Triggers } from "../triggers/trigger.ts";
import {
  type AccountabilityAgentOptions,
  type AccountabilityAppOptions,
  accountabilityFeatures,
} from "./accountability.ts";

export { isWorkflow } from "../features/workflows/workflow-config.ts";

export interface WorkAgentOptions<Role extends string = string, Event extends string = string, Data = AnyEventData> {
  /** When it runs with nobody asking: made by `schedule`, `webhook`, `natsSubject` and `fileChange`. */
  readonly triggers?: Triggers;
  /** Lets the model put itself on a timetable for the person it talks to. `false` forbids that through the API too. */
  readonly schedules?: boolean | ScheduleRules<Role, Event, Data>;
  /** Agents that it may hand work to, each offered as a tool of its name. A name stands for one of the app's, or itself. */
  readonly subagents?: readonly Delegate<Role, Event, Data>[];
  /** Workflows that it may start, offered in the same way. */
  readonly workflows?: readonly Delegate<Role, Event, Data>[];
  /** How deep delegation may go below the root of a tree. The default is 5, and a child can only lower it. */
  readonly maxDepth?: number;
  /** Lets the model ask people questions with typed answers. */
  readonly questions?: boolean | QuestionOptions<Role>;
  /** By the type of trigger. A trigger's own `whenUnsure` comes first. */
  readonly whenUnsure?: Readonly<Partial<Record<TriggerType, WhenUnsure>>>;
  readonly budget?: AgentBudget;
}

export interface WorkAppOptions {
  /** Where notifications go: the app's own function, `notifyWebhook`, `notifySlack`, or a list of these. */
  readonly notify?: Send | Channel | readonly (Send | Channel)[];
  /** How long before an approval expires people are reminded. The default is an hour, or half of a shorter wait. */
  readonly remindBefore?: Duration;
  /**
   * Is asked before each unattended run for the current roles of the identity that it acts for. Without it, a schedule
   * that was made at run time lapses after 30 days unless its owner renews it.
   */
  readonly identify?: Identify;
  readonly budget?: AppBudget;
}

type App = WorkAppOptions & { readonly agents: readonly SessionDefinition[]; readonly policy?: unknown };
/** An agent with `proposals` has children that are known only at run time, and any of its events may be their fact. */
type RunTimeChildren = { readonly proposals?: unknown };
type Host = Pick<LooseAgentConfig, "name" | "roles" | "events" | "input"> & Party & WorkAgentOptions & RunTimeChildren;

export function workFeatures(agent: LooseAgentConfig & WorkAgentOptions & RunTimeChildren, app: App): Feature[] {
  const { name, schedules, whenUnsure = {}, triggers = {} } = agent;
  const { starters } = rolesOf(agent);
  const policies = [...Object.values(whenUnsure), ...Object.values(triggers).map((trigger) => trigger?.whenUnsure)];
  for (const policy of policies) checkWhenUnsure(`Agent "${name}"`, policy);
  const asks = Boolean(agent.questions) || policies.includes("ask");
  const { from = starters, expiresAfter } =
    typeof agent.questions === "object" ? agent.questions : ({} as QuestionOptions);
  const delegation =
    agent.subagents?.length || agent.workflows?.length || agent.proposals ? delegationOf(agent, app) : undefined;
  const hasTask = Boolean(agent.task || (agent.result && agent.input));
  return [
    delegation?.feature(true),
    ...hostFeatures(agent, app, hasTask, [...(agent.items ?? []), ...(delegation ? [delegation.kind] : [])]),
    asks ? questions(from, expiresAfter) : undefined,
    schedules ? scheduleTools(schedules === true ? {} : schedules) : undefined,
    interaction({ asks, byTrigger: whenUnsure, readers: starters }),
    budgets(allowancesOf(agent.budget, app.budget)),
  ].filter((feature) => feature !== undefined);
}

/** Builds a workflow with the features that its app turns on. */
export function assembleWorkflow(plan: WorkflowPlan, app: App & AccountabilityAppOptions): Workflow {
  const delegation = delegationOf(plan, app);
  const features = [
    ...accountabilityFeatures(
      { ...plan, result: undefined, policy: plan.policy as AccountabilityAgentOptions["policy"] },
      app,
    ),
    delegation.feature(false),
    ...hostFeatures(plan, app, true, []),
    ...(plan.features ?? []),
  ];
  return buildWorkflow(plan, features, delegation);
}

/** What agents and workflows have alike. */
function hostFeatures(host: Host, app: App, hasTask: boolean, kinds: readonly AnyItemKind[]): Feature[] {
  const { name, input, events = {} } = host;
  const { all, starters } = rolesOf(host);
  checkTriggers({ name, roles: all, input, hasTask, runsOnce: "nodes" in host }, host.triggers);
  checkBudget(`"${name}"`, host.budget, ["perRun", "perDay"]);
  const notifier = new Notifier(app.notify);
  return [
    intake,
    parentFacts({
      declared: Object.keys(events),
      guarded: invalidatorsOf(host, app.policy).length > 0,
      policed: Boolean(host.policy || app.policy),
      standing: "nodes" in host ? standingApprovals : undefined,
    }),
    ...(notifier.silent ? [] : [notifications({ notifier, remindBefore: app.remindBefore, kinds, starters })]),
  ];
}

function delegationOf(host: Host, app: App): Delegation {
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

export function workExtensions({ notify, identify, budget }: WorkAppOptions): Extension[] {
  if (typeof budget?.perTenantPerDay !== "function") checkBudget("The app", budget, ["perTenantPerDay"]);
  const notifier = new Notifier(notify);
  const work: Extension = {
    name: "work",
    sessions: [scheduleSession(notifier, identify !== undefined), quotaSession, budgetSession(notifier)],
    setUp(runtime) {
      runtime.provide(identifyService, identify);
      runtime.provide(settlingService, (address, own) => settleTree(runtime, address, own));
    },
  };
  return [work, triggerExtension];
}
