/** All that the app lets a definition use. */

import { type Agent, type AgentEvent, type AgentRole, DEFAULT_ROLES } from "../../agent/agent-config.ts";
import type { Delegate } from "../../agent/delegation/delegates.ts";
import { type AnyItemKind, DefinitionError, type Duration, toMs } from "../../agent/engine.ts";
import type { Model } from "../../agent/models/model.ts";
import type { Tool, Tools } from "../../agent/tool.ts";
import { loadSkills } from "../../features/skills/feature.ts";
import type { Scheme } from "../../http/webhook-signatures.ts";
import { webhook } from "../../triggers/trigger.ts";
import type { AgentOptions } from "../agent-options.ts";
import { assembleAgent } from "../define-agent.ts";
import type { CatalogueView } from "./shapes.ts";

/** The role that writes, tries and publishes definitions. */
export const BUILDER = "builder";

export interface WebhookSecret {
  readonly secret: string | undefined | readonly string[];
  readonly scheme?: Scheme;
  /** Only this tenant can use it, so that no signed request counts for another. The default is `default`. */
  readonly tenant?: string;
}

export interface BuilderCatalogue extends Pick<AgentOptions, "policy" | "budget" | "skills"> {
  readonly models: Readonly<Record<string, Model>>;
  /** Every built agent has these roles and events. A definition can only take `chat` away from a role. */
  readonly roles?: Readonly<Record<string, AgentRole>>;
  readonly events?: Readonly<Record<string, AgentEvent>>;
  readonly tools?: Tools;
  /** The kinds of item that the tools return. */
  readonly items?: readonly AnyItemKind[];
  readonly subagents?: readonly Delegate[];
  readonly workflows?: readonly Delegate[];
  readonly secrets?: Readonly<Record<string, WebhookSecret>>;
  /** The shortest time between a schedule's occurrences, and the shortest timeout of an item. The default is a minute. */
  readonly minInterval?: Duration;
}

export class Catalogue {
  readonly given: BuilderCatalogue;
  readonly models: ReadonlyMap<string, Model>;
  readonly roles: ReadonlyMap<string, AgentRole>;
  readonly events: ReadonlyMap<string, AgentEvent>;
  readonly tools: ReadonlyMap<string, Tool>;
  readonly skills: ReadonlyMap<string, { readonly folder: string | URL; readonly description: string }>;
  readonly subagents: ReadonlyMap<string, Delegate>;
  readonly workflows: ReadonlyMap<string, Delegate>;
  readonly minIntervalMs: number;
  /**
   * An agent that uses all of it, and that no role can start. Serving it checks the catalogue when the app loads,
   * and tells every node of the queues, events and sub-agents that a later definition may need.
   */
  readonly whole: Agent;

  constructor(given: BuilderCatalogue) {
    const { events = {}, tools = {}, items, skills = [], subagents = [], workflows = [], secrets = {} } = given;
    this.given = given;
    this.models = new Map(Object.entries(given.models ?? {}));
    const models = [...this.models.values()];
    if (!models[0] || models.some((model) => typeof model?.generate !== "function"))
      throw new DefinitionError('The builder needs `models`, such as { fast: openaiModel("...") }.');
    this.roles = new Map(Object.entries(given.roles ?? DEFAULT_ROLES));
    this.events = new Map(Object.entries(events));
    this.tools = new Map(Object.entries(tools));
    this.skills = new Map(
      loadSkills("_catalogue", skills).map(({ name, description }, at) => [
        name,
        { folder: skills[at] as string, description },
      ]),
    );
    this.subagents = new Map(subagents.map((entry) => [nameOf(entry), entry]));
    this.workflows = new Map(workflows.map((entry) => [nameOf(entry), entry]));
    this.minIntervalMs = toMs(given.minInterval ?? "1m", "The builder's `minInterval`");
    for (const secret of Object.values(secrets)) webhook(secret);
    const config = {
      name: "_catalogue",
      model: models[0],
      instructions: "",
      roles: Object.fromEntries([...this.roles].map(([name, { sessions }]) => [name, { sessions }])),
      features: [{ name: "models", queues: models.flatMap(({ queue }) => queue ?? []) }],
      ...{ events, tools, items, skills, subagents, workflows },
    };
    this.whole = assembleAgent(config, { agents: [] });
  }

  get chatRoles(): string[] {
    return [...this.roles].flatMap(([name, { chat }]) => (chat ? [name] : []));
  }

  secretsOf(tenant: string): Map<string, WebhookSecret> {
    return new Map(
      Object.entries(this.given.secrets ?? {}).filter(([, secret]) => (secret.tenant ?? "default") === tenant),
    );
  }

  /** `tools` are those of `whole` as the app serves it, which has one for each sub-agent and workflow too. */
  describe(tenant: string, tools: Tools): Omit<CatalogueView, "canEdit"> {
    const delegate = (name: string): { name: string; description?: string } => ({
      name,
      description: tools[name]?.description,
    });
    return {
      models: [...this.models.keys()],
      roles: [...this.roles].map(([name, { chat = false }]) => ({ name, chat })),
      events: [...this.events].map(([name, { description }]) => ({ name, description })),
      tools: [...this.tools].map(([name, tool]) => ({
        name,
        description: tool.description,
        effect: tool.run ? (tool.effect ?? "once") : "session",
        approvers: [...(tool.approval?.from ?? [])],
      })),
      skills: [...this.skills].map(([name, { description }]) => ({ name, description })),
      subagents: [...this.subagents.keys()].map(delegate),
      workflows: [...this.workflows.keys()].map(delegate),
      secrets: [...this.secretsOf(tenant).keys()],
    };
  }
}

function nameOf(entry: Delegate): string {
  if (typeof entry === "string") return entry;
  return "agent" in entry ? nameOf(entry.agent) : entry.name;
}
