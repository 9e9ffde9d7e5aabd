import type { z } from "zod";
import type { Agent, AgentConfig, AgentEvent, EventData, LooseAgentConfig } from "../agent/agent-config.ts";
import { AGENT_CONFIG_OPTIONS } from "../agent/agent-config.ts";
import { buildAgent } from "../agent/build-agent.ts";
import type { AnyItemKind, BuiltInRole, NoEvents } from "../agent/engine.ts";
import { checkOptions } from "../agent/engine.ts";
import { toModel } from "../agent/models/choice.ts";
import { featuresOf } from "./agent-features.ts";
import type { AgentOptions } from "./agent-options.ts";
import { AGENT_OPTIONS } from "./agent-options.ts";
import type { AppConfig } from "./app-config.ts";
import { factsOf } from "./delegation.ts";
import type { FeatureEvents, FeatureKind } from "./feature-types.ts";

/** The agents that were built without an app, and that have no children for an app to find by name. */
const selfContained = new WeakSet<Agent>();

/** The app's options that concern its nodes and no single agent. */
const NODE_OPTIONS = ["agents", "extensions", "natsRoles", "identify", "archive", "blobs"];

/**
 * Declares an agent that runs on a model.
 *
 * @example
 * const desk = defineAgent({ name: "desk", model: openaiModel("gpt-5-mini"), instructions: "Answer questions." });
 */
export function defineAgent<
  const Name extends string,
  Role extends string = "user",
  I extends z.ZodType | undefined = undefined,
  D extends z.ZodObject | undefined = undefined,
  const E extends Readonly<Record<string, AgentEvent<NoInfer<Role> | BuiltInRole>>> = NoEvents,
  Kind extends AnyItemKind<NoInfer<Role> | BuiltInRole> = never,
  R extends z.ZodType | undefined = undefined,
  V = Record<never, never>,
>(
  config: { readonly name: Name } & AgentConfig<Role, I, D, E, Kind, R, V> &
    AgentOptions<NoInfer<Role>, keyof NoInfer<E> & string, EventData<NoInfer<E>>>,
): Agent<
  Name,
  Role,
  I extends z.ZodType ? z.input<I> : undefined,
  E & FeatureEvents,
  Kind | FeatureKind,
  R extends z.ZodType ? z.output<R> : never,
  keyof V extends never ? unknown : V[keyof V]
> {
  checkOptions(`Agent "${config?.name}"`, config, [...AGENT_CONFIG_OPTIONS, ...AGENT_OPTIONS]);
  const agent = assembleAgent(config as LooseAgentConfig, { agents: [] });
  const { subagents, workflows, proposals } = config;
  if (!subagents && !workflows && !proposals) selfContained.add(agent);
  return agent as never;
}

/** Whether the agent that `defineAgent` returned can run in this app as it is, because the app adds nothing to it. */
export function isCompleteIn(agent: Agent, app: AppConfig): boolean {
  const given = Object.entries(app).filter(([, value]) => value !== undefined);
  return selfContained.has(agent) && given.every(([option]) => NODE_OPTIONS.includes(option));
}

/** Builds an agent with the features that its own options and its app's turn on. */
export function assembleAgent(given: LooseAgentConfig & AgentOptions, app: AppConfig): Agent {
  const model = toModel(given.model, `Agent "${given.name}"`);
  const config = model === given.model ? given : { ...given, model };
  return buildAgent(config, featuresOf(config, app), factsOf(config, app));
}
