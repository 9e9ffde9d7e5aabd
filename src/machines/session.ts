import type { z } from "zod";
import { type Attributes, checkAttributes } from "./attributes.ts";
import type { Effects } from "./effect.ts";
import {
  BUILT_IN_EVENTS,
  type EventDefinition,
  type EventDefinitions,
  type EventOf,
  type NoEvents,
  RUNTIME_EVENTS,
  type RuntimeEvent,
  WOKE,
} from "./events.ts";
import {
  type AnyItemKind,
  BEHAVIOUR_OPTIONS,
  type Behaviour,
  type BehaviourConfig,
  compileBehaviour,
  type LooseConfig,
  type Subject,
  type ViewArgs,
} from "./item.ts";
import { DefinitionError } from "./problem.ts";
import { type Delivered, type EffectRecord, ROOT, type Versioned } from "./records.ts";
import { checkSchema, parseValue } from "./schemas.ts";
import type { Item, Step } from "./step.ts";
import { checkOptions, checkSynchronous, hint, optionsOf } from "./strict-options.ts";
import { checkAllSynchronous } from "./synchronous.ts";

export type BuiltInRole = "operator" | "auditor";
export const BUILT_IN_ROLES: readonly string[] = ["operator", "auditor"];

export type Claims = Readonly<Record<string, unknown>> & {
  readonly sub: string;
  readonly tenant: string;
  readonly roles: readonly string[];
};

export interface RoleDefinition<Input = unknown> {
  /** `own`: those that they started or were added to. `all`: every one of this agent in their tenant. */
  readonly sessions: "own" | "all" | ((claims: Claims, input: Input) => boolean);
  /** May start a session, and change its members. */
  readonly start?: boolean;
}

export interface ItemChange {
  readonly item: Item;
  /** Undefined for a new item. */
  readonly before: Item | undefined;
}

export type HeldEffect = Pick<EffectRecord, "item" | "kind" | "name" | "background">;

export type Handlers<Event extends { type: string }, S> = {
  readonly [Type in Event["type"]]?: (step: S, event: Extract<Event, { type: Type }>) => void;
};

export type Parsed<Schema, Otherwise> = Schema extends z.ZodType ? z.output<Schema> : Otherwise;

export interface SessionConfig<
  I,
  D,
  Role extends string,
  E,
  Kind,
  F,
  A extends string,
  State extends string,
  S = Step<Parsed<D, NoEvents>, Parsed<I, undefined>, E>,
> extends BehaviourConfig<Parsed<D, NoEvents>, State, EventOf<E> | RuntimeEvent, F, A, S> {
  readonly name: string;
  readonly description?: string;
  /** With one, a session is started by `PUT` with its input. */
  readonly input?: I;
  /** Every field needs a default or must be optional: a session starts from `{}`. */
  readonly state?: D;
  readonly roles: Readonly<Record<Role, RoleDefinition<Parsed<NoInfer<I>, undefined>>>>;
  readonly events?: E;
  readonly items?: readonly Kind[];
  /** What its sessions can be searched by. With any, even `{}`, the built-in attributes are indexed too. */
  readonly attributes?: Attributes<
    Parsed<NoInfer<D>, NoEvents>,
    Parsed<NoInfer<I>, undefined>,
    NoInfer<Role> | BuiltInRole
  >;
  /** Only another session can start it, as its child: the first step must call `setParent`. */
  readonly childOnly?: boolean;
  /** Erases the session once its chart has ended and it has nothing left to send. */
  readonly eraseWhenDone?: boolean;
  readonly onStart?: (step: S) => void;
  /**
   * Runs whenever the session is loaded, and so after each deploy, ahead of any event. The step is stored only if it
   * changes something. `format` is the storage format that the session was last written in.
   */
  readonly onWake?: (step: S, stored: { readonly format: number }) => void;
  /** While this is true of an effect that needs a committed start, the effect waits and the session counts as settled. */
  readonly holdsStart?: (root: Subject<Parsed<D, NoEvents>, NoInfer<State>>, effect: HeldEffect) => boolean;
  /** An event reaches the items that listen for it, then its handler here, then the chart. */
  readonly on?: Handlers<EventOf<NoInfer<E>> | RuntimeEvent, S>;
  /** Runs once the step's events are handled, with the items that they added or changed. */
  readonly onItems?: (step: S, changes: readonly ItemChange[]) => void;
  /** Runs whenever the step has nothing left to do: the place to decide what comes next. */
  readonly onQuiet?: (step: S) => void;
  /** What each role sees of the session's state. */
  readonly views?: {
    readonly [Viewer in NoInfer<Role> | BuiltInRole | "*"]?: (
      args: ViewArgs<Parsed<D, NoEvents>, NoInfer<State>>,
    ) => unknown;
  };
}

export interface SessionTypes {
  readonly name: string;
  readonly input: unknown;
  readonly state: string;
  readonly events: unknown;
  readonly items: AnyItemKind;
  readonly roles: string;
  readonly view?: unknown;
}

export interface SessionDefinition<Types extends SessionTypes = SessionTypes> {
  readonly name: Types["name"];
  readonly description: string | undefined;
  /** Only for the compiler; it has no value. */
  readonly types: Types;
  readonly input: z.ZodType | undefined;
  readonly roles: ReadonlyMap<string, RoleDefinition>;
  readonly root: Behaviour;
  /** Every kind by name, the root too. */
  readonly kinds: ReadonlyMap<string, Behaviour>;
  readonly kindVersions: Versioned["kindVersions"];
  /** Events sent with no item: the session's own, those that items listen for, and the built-in ones. */
  readonly events: ReadonlyMap<string, EventDefinition>;
  /** The kinds that listen for each event type. */
  readonly listeners: ReadonlyMap<string, readonly string[]>;
  readonly handlers: ReadonlyMap<string, (step: Step, event: Delivered) => void>;
  readonly attributes?: Attributes;
  readonly childOnly?: boolean;
  readonly eraseWhenDone?: boolean;
  readonly holdsStart?: (root: Subject, effect: HeldEffect) => boolean;
  readonly onStart: ((step: Step) => void) | undefined;
  readonly onQuiet: ((step: Step) => void) | undefined;
  readonly onItems: ((step: Step, changes: readonly ItemChange[]) => void) | undefined;
}

const SESSION_OPTIONS = [
  ...BEHAVIOUR_OPTIONS,
  ...["name", "description", "input", "state", "roles", "events", "items", "views", "childOnly", "eraseWhenDone"],
  ...["on", "onStart", "onWake", "onItems", "onQuiet", "holdsStart", "attributes"],
];
const ROLE_OPTIONS = optionsOf<RoleDefinition>({ sessions: true, start: true });

/**
 * Declares an agent of any shape, with or without a model. Names that start with `_` are the runtime's.
 *
 * @example
 * const counter = defineSession({
 *   name: "counter",
 *   roles: { user: { sessions: "own", start: true } },
 *   state: z.object({ count: z.number().default(0) }),
 *   events: { add: { from: ["user"] } },
 *   on: { add: (step) => step.setState({ count: step.state.count + 1 }) },
 * });
 */
export function defineSession<
  const Name extends string,
  Role extends string,
  I extends z.ZodType | undefined = undefined,
  D extends z.ZodObject | undefined = undefined,
  const E extends EventDefinitions<NoInfer<Role> | BuiltInRole> = NoEvents,
  Kind extends AnyItemKind<NoInfer<Role> | BuiltInRole> = never,
  F extends Effects = NoEvents,
  A extends string = never,
  State extends string = string,
>(
  config: { readonly name: Name } & SessionConfig<I, D, Role, E, Kind, F, A, State>,
): SessionDefinition<{
  name: Name;
  input: I extends z.ZodType ? z.input<I> : undefined;
  state: State;
  events: E;
  items: Kind;
  roles: Role;
}> {
  const owner = `Agent "${config.name}"`;
  if (typeof config.name !== "string" || !/^_?[A-Za-z][\w-]{0,62}$/.test(config.name)) {
    throw new DefinitionError(`${owner}: a name is a letter and then up to 62 letters, digits, _ and -.`);
  }
  checkOptions(owner, config, SESSION_OPTIONS);
  checkSchema(`${owner}: its input`, config.input);
  checkSchema(`${owner}: its state`, config.state);
  if (config.state && parseValue(config.state, {}).error !== undefined) {
    throw new DefinitionError(`${owner}: every field of \`state\` needs a default or must be optional.`);
  }
  const roles = new Map(Object.entries(config.roles as Record<string, RoleDefinition>));
  const root = compileBehaviour(owner, ROOT, config.state, config as LooseConfig);
  const kinds = new Map<string, Behaviour>([[ROOT, root]]);
  const events = new Map(root.events);
  const listeners = new Map<string, string[]>();
  for (const kind of new Set(config.items)) {
    if (kinds.has(kind.kind)) throw new DefinitionError(`${owner} has two item kinds named "${kind.kind}".`);
    kinds.set(kind.kind, kind);
    for (const [type, event] of kind.listens) {
      if (!events.has(type)) events.set(type, event);
      listeners.set(type, [...(listeners.get(type) ?? []), kind.kind]);
    }
  }
  checkRoles(owner, roles, kinds);
  const attributes = config.attributes as Attributes | undefined;
  checkAttributes(owner, attributes, [...roles.keys(), ...BUILT_IN_ROLES]);
  const starters = [...roles].filter(([, role]) => role.start).map(([name]) => name);
  for (const [type, event] of Object.entries(BUILT_IN_EVENTS)) {
    events.set(type, event.from.length ? event : { ...event, from: [...starters, "operator"] });
  }
  const { name, description, input, childOnly, eraseWhenDone, onStart, onWake, onItems, onQuiet, holdsStart } = config;
  checkAllSynchronous(`${owner}:`, { onStart, onWake, onItems, onQuiet, holdsStart });
  checkAllSynchronous(`${owner}: the handler of`, config.on);
  const handlers = new Map<string, unknown>(Object.entries(config.on ?? {}));
  if (config.on && !mayLackEvents.has(config.on)) checkHandlers(owner, [...handlers.keys()], [...events.keys()]);
  if (onWake) handlers.set(WOKE, (step: never, { data }: { data: { format: number } }) => onWake(step, data));
  const raised = (config.items ?? []).filter(({ version }) => version > 1).map(({ kind, version }) => [kind, version]);
  return {
    name,
    description,
    input,
    roles,
    root,
    kinds,
    kindVersions: raised.length > 0 ? Object.fromEntries(raised) : undefined,
    events,
    listeners,
    handlers,
    attributes,
    childOnly,
    eraseWhenDone,
    holdsStart,
    onStart,
    onItems,
    onQuiet,
  } as never;
}

const mayLackEvents = new WeakSet<object>();

/** Marks handlers that serve several kinds of session, as a feature's do, so that a session may lack their events. */
export function optionalHandlers<T extends object>(handlers: T): T {
  mayLackEvents.add(handlers);
  return handlers;
}

/** A handler under a misspelt name would never run. */
function checkHandlers(owner: string, handled: readonly string[], events: readonly string[]): void {
  const known = [...events, ...RUNTIME_EVENTS];
  const stray = handled.find((type) => !known.includes(type));
  if (stray !== undefined)
    throw new DefinitionError(`${owner} has a handler for "${stray}", which is not its event. ${hint(stray, known)}`);
}

function checkRoles(
  owner: string,
  roles: ReadonlyMap<string, RoleDefinition>,
  kinds: ReadonlyMap<string, Behaviour>,
): void {
  for (const [name, role] of roles) {
    checkOptions(`${owner}: role "${name}"`, role, ROLE_OPTIONS);
    const { sessions } = role;
    if (typeof sessions === "function") checkSynchronous(`${owner}: \`sessions\` of role "${name}"`, sessions);
    if ([...BUILT_IN_ROLES, "model", "*"].includes(name)) {
      throw new DefinitionError(`${owner}: "${name}" is built in and cannot be declared as a role.`);
    }
    if (sessions !== "own" && sessions !== "all" && typeof sessions !== "function") {
      throw new DefinitionError(`${owner}: role "${name}" needs \`sessions\`: "own", "all" or a function.`);
    }
  }
  for (const kind of kinds.values()) {
    const senders = [...kind.events.values(), ...kind.listens.values()].flatMap((event) => event.from);
    const viewers = [...kind.views.keys()].filter((viewer) => viewer !== "model" && viewer !== "*");
    const stranger = [...senders, ...viewers].find((role) => !roles.has(role) && !BUILT_IN_ROLES.includes(role));
    if (stranger !== undefined) {
      const where = kind.kind === ROOT ? "" : `, item "${kind.kind}"`;
      throw new DefinitionError(
        `${owner}${where}: "${stranger}" is not one of its roles (${[...roles.keys()].join(", ")}).`,
      );
    }
  }
}
