import type { z } from "zod";
import {
  type Agent,
  type AgentConfig,
  type AgentEvent,
  type EventData,
  isAgent,
  type LooseAgentConfig,
} from "../agent/agent-config.ts";
import { buildAgent } from "../agent/build-agent.ts";
import { namedInvalidators } from "../agent/delegation/delegates.ts";
import type { AnyEventData } from "../agent/tool.ts";
import {
  type AnyItemKind,
  type App,
  type BuiltInRole,
  DefinitionError,
  type Extension,
  type NoEvents,
  type SessionDefinition,
} from "../engine.ts";
import { poolExtension } from "../features/mcp/pool.ts";
import {
  type AccountabilityAgentOptions,
  type AccountabilityAppOptions,
  accountabilityExtensions,
  accountabilityFeatures,
} from "./accountability.ts";
import type { FeatureEvents, FeatureKind } from "./feature-types.ts";
import { type KeepingAppOptions, keepingExtensions, keepingFeatures } from "./keeping.ts";
import { type LearningAgentOptions, learningFeatures } from "./learning.ts";
import {
  assembleWorkflow,
  isWorkflow,
  type WorkAgentOptions,
  type WorkAppOptions,
  workExtensions,
  workFeatures,
} from "./work.ts";

export type AgentOptions<
  Role extends string = string,
  Event extends string = string extends Role ? string : never,
  Data = AnyEventData,
> = WorkAgentOptions<Role, Event, Data> & AccountabilityAgentOptions<Role> & LearningAgentOptions<Role, Event, Data>;

export interface AppConfig<A extends SessionDefinition = SessionDefinition>
  extends WorkAppOptions,
    AccountabilityAppOptions,
    KeepingAppOptions {
  readonly agents: readonly A[];
  /** The roles that integrations may act in over NATS. With none, nothing is taken from NATS. */
  readonly natsRoles?: readonly NoInfer<A>["types"]["roles"][];
  readonly extensions?: readonly Extension[];
}

/** Declares an agent that runs on a model. */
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
  return assembleAgent(config as LooseAgentConfig, { agents: [] }) as never;
}

/** Builds an agent with the features that its own options and its app's turn on. */
export function assembleAgent(config: LooseAgentConfig & AgentOptions, app: AppConfig): Agent {
  const features = [
    ...keepingFeatures(app),
    ...accountabilityFeatures(config, app),
    ...learningFeatures(config, app),
    ...workFeatures(config, app),
    ...(config.features ?? []),
  ];
  return buildAgent(config, features, namedInvalidators(config));
}

/** Declares what `troupe dev` and `troupe serve` run. Make it the default export of the app's module. */
export function defineApp<A extends SessionDefinition>(config: AppConfig<A>): App<A> & { readonly config: AppConfig } {
  if (!Array.isArray(config?.agents))
    throw new DefinitionError("An app needs `agents`, a list of what defineAgent or defineSession return.");
  const loose = config as AppConfig;
  const given = new Map<string, SessionDefinition>();
  const agents: SessionDefinition[] = [];
  const extensions = [
    ...keepingExtensions(loose),
    ...accountabilityExtensions(loose),
    poolExtension,
    ...workExtensions(loose),
    ...(config.extensions ?? []),
  ];
  const waiting = [...config.agents, ...extensions.flatMap((extension) => extension.agents ?? [])];
  for (const definition of waiting) {
    if (!definition?.kinds)
      throw new DefinitionError("Each of an app's `agents` must come from defineAgent or defineSession.");
    const known = given.get(definition.name);
    if (known && !isSame(known, definition))
      throw new DefinitionError(`The app has two agents named "${definition.name}".`);
    if (known) continue;
    given.set(definition.name, definition);
    const agent = assemble(definition, loose);
    agents.push(agent ?? definition);
    waiting.push(...(agent?.needs.agents ?? []));
    extensions.push(...(agent?.needs.extensions ?? []));
  }
  const natsRoles = config.natsRoles ?? [];
  const stranger = natsRoles.find((role) => !agents.some(({ roles }) => roles.has(role)));
  if (stranger !== undefined)
    throw new DefinitionError(`\`natsRoles\` has "${stranger}", which is not a role of any agent.`);
  return { agents: agents as A[], natsRoles, extensions, config: loose };
}

function assemble(
  definition: SessionDefinition,
  app: AppConfig,
): (Pick<Agent, "needs"> & SessionDefinition) | undefined {
  if (isAgent(definition)) return assembleAgent(definition.config, app);
  return isWorkflow(definition) ? assembleWorkflow(definition.config, app) : undefined;
}

function isSame(a: SessionDefinition, b: SessionDefinition): boolean {
  return a === b || ("config" in a && "config" in b && a.config === b.config);
}
