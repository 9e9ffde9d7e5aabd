import type { z } from "zod";
import type { ApprovalKind } from "./approval.ts";
import type {
  AnyItemKind,
  Attributes,
  BuiltInRole,
  DataOf,
  Delivered,
  EventDefinition,
  EventOf,
  Extension,
  Handlers,
  NoEvents,
  Parsed,
  RoleDefinition,
  Sender,
  SessionDefinition,
  Step,
} from "./engine.ts";
import { optionsOf } from "./engine.ts";
import type { FeatureHooks } from "./feature-hooks.ts";
import type { AgentState, agentEvents } from "./loop-chart.ts";
import type { MessageKind } from "./message.ts";
import type { ModelChoice } from "./models/choice.ts";
import type { Model } from "./models/model.ts";
import type { Tools } from "./tool.ts";
import type { ToolCallKind } from "./tool-call.ts";

export type WhileBusy = "fold" | "queue" | "interrupt" | "refuse";

export interface AgentRole<Input = unknown> extends RoleDefinition<Input> {
  /** May send and see messages, start sessions and control runs. */
  readonly chat?: boolean;
  /** Sees the conversation and its files as those who chat do, and may send nothing. */
  readonly read?: boolean;
}

export interface AgentEvent<Role extends string = string> extends EventDefinition<Role> {
  /** Whether the model is shown it and woken. By default it is, unless the event has a handler and invalidates nothing. */
  readonly model?: boolean;
}

export type EventData<Events> = { readonly [Type in keyof Events]: DataOf<Events[Type]> };

export interface Situation<State, Input> {
  readonly state: State;
  readonly input: Input;
}

export interface AgentConfig<
  Role extends string = string,
  I = z.ZodType | undefined,
  D = z.ZodObject | undefined,
  E = Readonly<Record<string, AgentEvent>>,
  Kind = AnyItemKind,
  R = z.ZodType | undefined,
  V = Readonly<Record<string, unknown>>,
> {
  readonly name: string;
  readonly description?: string;
  /** `openaiModel(...)`, a language model of the AI SDK, or a list of models as an order of fallback. */
  readonly model: ModelChoice;
  /** A function is called before each turn, and must be pure. */
  readonly instructions: string | ((situation: Situation<Parsed<D, NoEvents>, Parsed<I, undefined>>) => string);
  /** The default is one role, `user`, who chats in their own sessions. */
  readonly roles?: Readonly<Record<Role, AgentRole<Parsed<NoInfer<I>, undefined>>>>;
  /** With one, a session is started by `PUT` with its input. */
  readonly input?: I;
  /** Every field needs a default or must be optional. */
  readonly state?: D;
  readonly events?: E;
  readonly on?: Handlers<EventOf<NoInfer<E>>, Step<Parsed<D, NoEvents>, Parsed<I, undefined>, E>>;
  readonly tools?: Tools<NoInfer<Role> | BuiltInRole, keyof NoInfer<E> & string, EventData<NoInfer<E>>>;
  /** The kinds of item that its tools return or its handlers add. */
  readonly items?: readonly Kind[];
  /** Business keys that each session subscribes to from its start. */
  readonly topics?: (input: Parsed<I, undefined>) => readonly string[];
  /** What its sessions can be searched by. */
  readonly attributes?: Attributes<
    Parsed<NoInfer<D>, NoEvents>,
    Parsed<NoInfer<I>, undefined>,
    NoInfer<Role> | BuiltInRole
  >;
  /** What the model is asked to do as soon as a session starts. With `input` and `result`, the default is the input. */
  readonly task?: (input: Parsed<I, undefined>) => string;
  /** Makes it a task agent: the model ends a run by calling `finish` with this, and the session's view holds it. */
  readonly result?: R;
  /** Model calls per run, after which it fails and can be resumed. The default is 25. */
  readonly maxTurns?: number;
  readonly maxOutputTokens?: number;
  /** The roles whose streams show the model's thinking as it arrives. The default is none. */
  readonly reasoningVisibleTo?: readonly (NoInfer<Role> | BuiltInRole)[];
  /** What becomes of a message that arrives during a run. The default, `fold`, shows it at the next turn. */
  readonly whileBusy?: WhileBusy;
  /** What each role sees of the session's state, as `view.state`. */
  readonly views?: {
    readonly [Viewer in keyof V]: Viewer extends NoInfer<Role> | BuiltInRole
      ? (args: { readonly state: Parsed<D, NoEvents>; readonly viewer: Sender }) => V[Viewer]
      : never;
  };
  /** Raise it whenever the stored state changes, so that older nodes leave newer sessions alone. */
  readonly version?: number;
  /** Each takes the session's state from the version before to the one that it is listed under. */
  readonly migrations?: Readonly<
    Record<number, (state: Readonly<Record<string, unknown>>) => Readonly<Record<string, unknown>>>
  >;
  readonly features?: readonly FeatureHooks<Agent>[];
}

export const AGENT_CONFIG_OPTIONS = optionsOf<AgentConfig>({
  name: true,
  description: true,
  model: true,
  instructions: true,
  roles: true,
  input: true,
  state: true,
  events: true,
  on: true,
  tools: true,
  items: true,
  topics: true,
  attributes: true,
  task: true,
  result: true,
  maxTurns: true,
  maxOutputTokens: true,
  reasoningVisibleTo: true,
  whileBusy: true,
  views: true,
  version: true,
  migrations: true,
  features: true,
});

/** An agent's config with its types erased, as features read it. */
export interface LooseAgentConfig
  extends Omit<AgentConfig, "instructions" | "on" | "topics" | "attributes" | "task" | "views" | "roles" | "model"> {
  readonly model: Model;
  readonly instructions: string | ((situation: Situation<unknown, unknown>) => string);
  readonly roles?: Readonly<Record<string, AgentRole>>;
  readonly on?: Readonly<Record<string, (step: Step, event: Delivered) => void>>;
  readonly attributes?: Attributes;
  readonly topics?: (input: unknown) => readonly string[];
  readonly task?: (input: unknown) => string;
  readonly views?: Readonly<Record<string, (args: { state: unknown; viewer: Sender }) => unknown>>;
}

/** What those who chat with an agent, or started it, see of the session itself. */
export interface AgentView<Result = unknown, State = unknown> {
  /** Why the run has failed or is paused. */
  readonly error?: { readonly code: string; readonly message: string };
  readonly result?: Result;
  readonly state?: State;
}

export interface Agent<
  Name extends string = string,
  Role extends string = string,
  Input = unknown,
  Events = unknown,
  Kind extends AnyItemKind = AnyItemKind,
  Result = unknown,
  State = unknown,
> extends SessionDefinition<{
    name: Name;
    input: Input;
    state: AgentState;
    events: Events & ReturnType<typeof agentEvents<Role>>;
    items: Kind | MessageKind | ToolCallKind | ApprovalKind<Role>;
    roles: Role;
    view: AgentView<Result, State>;
  }> {
  readonly config: LooseAgentConfig;
  /** Every tool that is known in advance, its features' too. */
  readonly tools: Tools;
  readonly features: readonly FeatureHooks<Agent>[];
  /** The other agents and the extensions that its features need. */
  readonly needs: { readonly agents: readonly SessionDefinition[]; readonly extensions: readonly Extension[] };
}

export function isAgent(definition: SessionDefinition): definition is Agent {
  return "config" in definition && "features" in definition;
}

export const DEFAULT_ROLES: Readonly<Record<string, AgentRole>> = { user: { sessions: "own", chat: true } };

/** The names of an agent's roles: all, those that chat, those that see the conversation, and those that may start and control its runs. */
export function rolesOf({ roles = DEFAULT_ROLES }: Pick<LooseAgentConfig, "roles">): {
  all: string[];
  chat: string[];
  readers: string[];
  starters: string[];
} {
  const all = Object.keys(roles);
  return {
    all,
    chat: all.filter((name) => roles[name]?.chat),
    readers: all.filter((name) => roles[name]?.chat || roles[name]?.read),
    starters: all.filter((name) => roles[name]?.chat || roles[name]?.start),
  };
}
