/** Turns a document into the same agent that `defineAgent` makes, under the app's policy. */

import type { Agent, AgentRole } from "../../agent/agent-config.ts";
import type { Feature } from "../../agent/feature.ts";
import { type Model, ModelError } from "../../agent/models/model.ts";
import type { ApprovalRule, Tool, Tools } from "../../agent/tool.ts";
import { type ScheduleOptions, schedule, type TriggerDefinition, webhook } from "../../triggers/trigger.ts";
import type { AppConfig } from "../app-config.ts";
import { assembleAgent } from "../define-agent.ts";
import { BUILDER, type Catalogue } from "./catalogue.ts";
import type { AgentDocument } from "./document.ts";
import { compileItem } from "./items.ts";

export const DRAFT_PREFIX = "_draft-";

export interface Setting {
  readonly catalogue: Catalogue;
  readonly app: AppConfig;
  /** A tool for each registered tool, sub-agent and workflow. */
  readonly callable: Tools;
  readonly tenant: string;
}

type Stands = (roles: readonly string[]) => readonly string[];

/** A stored version outlives the catalogue that it was checked against, so it loses what is no longer registered. */
export function compileAgent(document: AgentDocument, version: number, setting: Setting): Agent {
  const { catalogue, app } = setting;
  const { chat = catalogue.chatRoles } = document;
  const registered: Stands = (roles) => roles.filter((role) => catalogue.roles.has(role));
  const shared = sharedParts(document, catalogue, registered);
  const roles = [...catalogue.roles].map(([name, role]): [string, AgentRole] => [
    name,
    role.chat && !chat.includes(name) ? { sessions: role.sessions } : role,
  ]);
  const config = {
    ...shared,
    name: document.name,
    version,
    roles: Object.fromEntries(roles),
    events: catalogue.given.events,
    tools: { ...shared.tools, ...Object.fromEntries(picked(catalogue.tools, document.tools)) },
    items: [...(catalogue.given.items ?? []), ...shared.items],
    subagents: picked(catalogue.subagents, document.subagents).map(([, entry]) => entry),
    workflows: picked(catalogue.workflows, document.workflows).map(([, entry]) => entry),
    triggers: triggersOf(document, setting),
    features: [approvalsFeature(document, (rule) => ({ ...rule, from: registered(rule.from) }))],
  };
  return assembleAgent(config, app);
}

/** The builder alone plays every part, and nothing that the model calls leaves the session. */
export function compileDraft(document: AgentDocument, version: number, { catalogue, app, callable }: Setting): Agent {
  const { tools = [], subagents = [], workflows = [], samples = {} } = document;
  const alone = (rule: ApprovalRule): ApprovalRule => ({ ...rule, from: [BUILDER], quorum: 1, notRequester: false });
  const shared = sharedParts(document, catalogue, () => [BUILDER]);
  const stubs = picked(new Map(Object.entries(callable)), [...tools, ...subagents, ...workflows]).map(
    ([name, real]): [string, Tool] => {
      const { description, input, parameters, approval } = real;
      const answer = Object.hasOwn(samples, name)
        ? samples[name]
        : `This is a draft, so ${name} did not run. Go on as if it had.`;
      const acts = real.run ? { effect: real.effect, run: () => answer } : { apply: () => answer };
      return [
        name,
        { description, input, parameters, approval: approval && alone(approval), visibleTo: [BUILDER], ...acts },
      ];
    },
  );
  const config = {
    ...shared,
    name: DRAFT_PREFIX + document.name,
    version,
    roles: {
      ...Object.fromEntries([...catalogue.roles.keys()].map((name) => [name, { sessions: "own" as const }])),
      [BUILDER]: { sessions: "own" as const, chat: true },
    },
    events: Object.fromEntries([...catalogue.events].map(([type, event]) => [type, { ...event, from: [BUILDER] }])),
    tools: { ...shared.tools, ...Object.fromEntries(stubs) },
    schedules: false,
    features: [approvalsFeature(document, alone)],
  };
  return assembleAgent(config, { agents: [], policy: app.policy, budget: app.budget, sandbox: app.sandbox });
}

function sharedParts(document: AgentDocument, catalogue: Catalogue, stands: Stands) {
  const { description, instructions, maxTurns, items = {} } = document;
  const compiled = Object.entries(items).map(([name, item]) => compileItem(name, item, stands));
  return {
    description,
    instructions,
    maxTurns,
    model: catalogue.models.get(document.model) ?? missingModel(document.model),
    policy: catalogue.given.policy,
    budget: catalogue.given.budget,
    skills: picked(catalogue.skills, document.skills).map(([, { folder }]) => folder),
    items: compiled.map(({ kind }) => kind),
    tools: Object.fromEntries(compiled.map(({ kind, create }) => [`create_${kind.kind}`, create])),
  };
}

function picked<T>(registered: ReadonlyMap<string, T>, names: readonly string[] = []): [string, T][] {
  return [...registered].filter(([name]) => names.includes(name));
}

/** A gate can only ask for more: the tool keeps its own approval, and the policy its say. */
function approvalsFeature({ approvals = {} }: AgentDocument, adapt: (rule: ApprovalRule) => ApprovalRule): Feature {
  const rules = new Map(Object.entries(approvals).map(([name, rule]) => [name, adapt(rule as ApprovalRule)]));
  return {
    name: "definition",
    approvers: [...rules.values()].flatMap(({ from }) => from),
    gate(_, { name }) {
      const approval = rules.get(name);
      return approval?.from.length === 0 ? { deny: "Nobody is left who could approve it." } : { approval };
    },
  };
}

/** No `runAs`: a trigger's run holds no role, so a definition cannot act as anyone. */
function triggersOf(
  { triggers = {} }: AgentDocument,
  { catalogue, tenant }: Setting,
): Record<string, TriggerDefinition> {
  const made = Object.entries(triggers).flatMap(([name, trigger]): [string, TriggerDefinition][] => {
    if (trigger.type === "schedule") return [[name, schedule({ ...(trigger as ScheduleOptions), tenant })]];
    const secret = catalogue.secretsOf(tenant).get(trigger.secret);
    return secret ? [[name, webhook({ ...secret, tenant, instruction: trigger.instruction })]] : [];
  });
  return Object.fromEntries(made);
}

function missingModel(name: string): Model {
  return {
    name,
    generate: () => Promise.reject(new ModelError("rejected", `The model "${name}" is no longer registered.`)),
  };
}
