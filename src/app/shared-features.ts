/** The features that agents and workflows have alike. In each list, earlier features wrap later ones. */
import type { LooseAgentConfig } from "../agent/agent-config.ts";
import { rolesOf } from "../agent/agent-config.ts";
import type { AnyItemKind } from "../agent/engine.ts";
import { DefinitionError } from "../agent/engine.ts";
import type { Feature } from "../agent/feature.ts";
import { notifications } from "../agent/notifications/notifications.ts";
import { Notifier } from "../agent/notifications/notifier.ts";
import { approvalChannelsFeature } from "../features/approval-channels/feature.ts";
import { artifactsFeature } from "../features/artifacts/feature.ts";
import { checkBudget } from "../features/budgets/limits.ts";
import { Broker } from "../features/credentials/broker.ts";
import { credentialsFeature } from "../features/credentials/feature.ts";
import { feedbackFeature } from "../features/facts/feedback-feature.ts";
import { JUDGEMENT_TOOL, judgementFeature } from "../features/facts/judgement.ts";
import { policyFeature } from "../features/policy/feature.ts";
import type { Policy } from "../features/policy/policy.ts";
import { switchFeature } from "../features/policy/switch-feature.ts";
import { bubblewrap } from "../features/sandbox/bubblewrap.ts";
import { sandboxFeature } from "../features/sandbox/feature.ts";
import type { SandboxProvider } from "../features/sandbox/sandbox.ts";
import { checkTriggers } from "../triggers/trigger.ts";
import type { AgentOptions } from "./agent-options.ts";
import type { AppConfig } from "./app-config.ts";
import { childFeatures, type Host } from "./delegation.ts";

const defaultSandbox = bubblewrap();

export function sandboxOf(app: AppConfig): SandboxProvider {
  return app.sandbox ?? defaultSandbox;
}

export function brokerOf({ credentials = {}, environment = { id: "default", trust: "host" } }: AppConfig): Broker {
  return new Broker(credentials, environment);
}

/** The features that decide whether a call may act, and that give it what it acts with. */
export function actionFeatures(
  agent: Pick<LooseAgentConfig, "name" | "roles" | "events" | "tools" | "result"> &
    Pick<AgentOptions, "policy" | "judgements">,
  app: AppConfig,
): Feature[] {
  const { name, tools = {}, events = {}, judgements } = agent;
  const { all, chat: chatRoles } = rolesOf(agent);
  const roles = [...all, "operator"];
  const exempt = [...(agent.result ? ["finish"] : []), ...(judgements ? [JUDGEMENT_TOOL] : [])];
  const policyOf = (owner: "app" | "agent", policy: Policy | undefined): Feature | undefined => {
    if (policy !== undefined && typeof policy !== "function")
      throw new DefinitionError(`Agent "${name}": the ${owner}'s \`policy\` must be a function.`);
    return policy && policyFeature({ owner, policy, exempt, roles, events: Object.keys(events) });
  };
  return [
    switchFeature,
    policyOf("app", app.policy),
    policyOf("agent", agent.policy),
    artifactsFeature,
    sandboxFeature(sandboxOf(app)),
    credentialsFeature(brokerOf(app)),
    feedbackFeature({ agent: name, tools, events, roles, chatRoles }),
    judgements ? judgementFeature(judgements === true ? {} : judgements) : undefined,
  ].filter((feature) => feature !== undefined);
}

/** The features that take work in, from a parent or a trigger, and that tell people what waits for them. */
export function intakeFeatures(host: Host, app: AppConfig, hasTask: boolean, kinds: readonly AnyItemKind[]): Feature[] {
  const { name, input } = host;
  const { all, starters } = rolesOf(host);
  checkTriggers({ name, roles: all, input, hasTask, runsOnce: "nodes" in host }, host.triggers);
  checkBudget(`"${name}"`, host.budget, ["perRun", "perDay"]);
  const notifier = new Notifier(app.notify);
  return [
    ...childFeatures(host, app),
    ...(app.approvalChannels?.length ? [approvalChannelsFeature(app.approvalChannels)] : []),
    ...(notifier.silent ? [] : [notifications({ notifier, remindBefore: app.remindBefore, kinds, starters })]),
  ];
}
