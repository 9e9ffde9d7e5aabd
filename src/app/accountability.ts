/** Policy, feedback, credentials, sandboxes and artifacts: their options, and the features that those turn on. */

import { isAgent, type LooseAgentConfig, rolesOf } from "../agent/agent-config.ts";
import type { Feature } from "../agent/feature.ts";
import { nodeExtension } from "../agent/session-records.ts";
import { DefinitionError, type Extension, type SessionDefinition } from "../engine.ts";
import { artifactsFeature } from "../features/artifacts/feature.ts";
import { Broker, type CredentialSources, type Environment } from "../features/credentials/broker.ts";
import { credentialsExtension, credentialsFeature } from "../features/credentials/feature.ts";
import { feedbackFeature } from "../features/facts/feedback-feature.ts";
import { JUDGEMENT_TOOL, type JudgementOptions, judgementFeature } from "../features/facts/judgement.ts";
import { policyFeature } from "../features/policy/feature.ts";
import type { Policy } from "../features/policy/policy.ts";
import { switchFeature } from "../features/policy/switch-feature.ts";
import { switchesExtension } from "../features/policy/switches.ts";
import { bubblewrap } from "../features/sandbox/bubblewrap.ts";
import { sandboxExtension, sandboxFeature } from "../features/sandbox/feature.ts";
import type { SandboxProvider } from "../features/sandbox/sandbox.ts";

export interface AccountabilityAgentOptions<Role extends string = string> {
  /** Decides about each of this agent's calls, after the app's policy. */
  readonly policy?: Policy<Role | "operator">;
  /** Gives the model a tool with which it puts its goal, evidence and conclusion on record. */
  readonly judgements?: boolean | JudgementOptions<Role>;
}

export interface AccountabilityAppOptions {
  /** Decides about every call of every agent. */
  readonly policy?: Policy;
  /** What tools may declare under `credentials`, by name. */
  readonly credentials?: CredentialSources;
  /** Recorded with each use of a credential. The default is `{ id: "default", trust: "host" }`. */
  readonly environment?: Environment;
  /** Where `context.sandbox` runs commands. The default is `bubblewrap()`. */
  readonly sandbox?: SandboxProvider;
}

const defaultSandbox = bubblewrap();

export function accountabilityFeatures(
  agent: Pick<LooseAgentConfig, "name" | "roles" | "events" | "tools" | "result"> & AccountabilityAgentOptions,
  app: AccountabilityAppOptions,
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
    sandboxFeature(app.sandbox ?? defaultSandbox),
    credentialsFeature(brokerOf(app)),
    feedbackFeature({ agent: name, tools, events, roles, chatRoles }),
    judgements ? judgementFeature(judgements === true ? {} : judgements) : undefined,
  ].filter((feature) => feature !== undefined);
}

export function accountabilityExtensions(
  app: AccountabilityAppOptions & { readonly agents: readonly SessionDefinition[] },
): Extension[] {
  for (const agent of app.agents) if (agent?.kinds && isAgent(agent)) checkCredentials(agent.config, app);
  return [
    nodeExtension,
    switchesExtension,
    sandboxExtension(app.sandbox ?? defaultSandbox),
    credentialsExtension(brokerOf(app)),
  ];
}

function brokerOf({
  credentials = {},
  environment = { id: "default", trust: "host" },
}: AccountabilityAppOptions): Broker {
  return new Broker(credentials, environment);
}

function checkCredentials(
  { name, tools = {} }: LooseAgentConfig,
  { credentials = {} }: AccountabilityAppOptions,
): void {
  for (const [toolName, tool] of Object.entries(tools)) {
    const missing = Object.keys(tool.credentials ?? {}).find((wanted) => !Object.hasOwn(credentials, wanted));
    if (missing === undefined) continue;
    throw new DefinitionError(
      `Agent "${name}", tool "${toolName}" needs "${missing}", which is not among the app's \`credentials\`.`,
    );
  }
}
