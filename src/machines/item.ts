import type { AnyStateMachine } from "xstate";
import type { z } from "zod";
import { Chart } from "./chart.ts";
import { checkEffect, EFFECT_OPTIONS, type Effects } from "./effect.ts";
import {
  checkEvents,
  describeIssues,
  type EventDefinitions,
  type EventOf,
  type NoEvents,
  type RolesOf,
  RUNTIME_EVENTS,
  type RuntimeEvent,
} from "./events.ts";
import type { ItemTypes, NewItem } from "./item-types.ts";
import type { JsonForm } from "./json.ts";
import { type ChartBuilder, machineBuilder, type TypedMachine } from "./machine-types.ts";
import { DefinitionError } from "./problem.ts";
import type { Sender, StateValue } from "./records.ts";
import { checkSchema } from "./schemas.ts";
import type { Step } from "./step.ts";
import { checkOptions, checkSynchronous, optionsOf } from "./strict-options.ts";
import { checkAllSynchronous } from "./synchronous.ts";

export type { ItemTypes, NewItem };

export interface Subject<Data = unknown, State extends string = string> {
  readonly id: string;
  readonly data: Data;
  /** The top-level state, and the whole state value. */
  readonly state: State;
  readonly value: StateValue;
}

export interface ViewArgs<Data = unknown, State extends string = string> extends Subject<Data, State> {
  readonly viewer: Sender;
}

export interface ActionArgs<Data = unknown, Event = unknown, S = Step> {
  readonly step: S;
  readonly id: string;
  readonly data: Data;
  readonly event: Event;
  readonly params: unknown;
}

/** An entry in a named list, written with the commit and read without waking the session. */
export interface IndexEntry {
  readonly list: string;
  /** The roles that may read it. With none, only the app's own code can. */
  readonly audience: readonly string[];
  /** People in the audience, by `sub`, whose list leaves it out. */
  readonly except?: readonly string[];
  /** Keep it small: every role in the audience reads it. */
  readonly summary?: unknown;
  /** Sorts the list. The default puts the newest first. */
  readonly order?: string;
}

/** Takes a stored item from the version before to the version that it is listed under. */
export type Migration<Data = unknown> = (stored: {
  readonly state: StateValue;
  readonly data: Readonly<Record<string, unknown>>;
}) => { readonly state?: StateValue; readonly data?: Data | Readonly<Record<string, unknown>> };

/** Text alone is a conflict with the current state. */
export type Refusal = string | { readonly forbidden: string };

/** What item kinds and sessions declare alike. */
export interface BehaviourConfig<Data, State extends string, Event extends { type: string }, F, A extends string, S> {
  /** Raise it, with an entry in `migrations`, when stored data or state names change. */
  readonly version?: number;
  readonly migrations?: Readonly<Record<number, Migration<NoInfer<Data>>>>;
  readonly effects?: F;
  /** Named actions of the chart. They run after the transition and may change the session through `step`. */
  readonly actions?: Readonly<Record<A, (args: ActionArgs<NoInfer<Data>, NoInfer<Event>, S>) => void>>;
  readonly machine?: (chart: ChartBuilder<Data, Event, F, A>) => TypedMachine<State>;
  /** Says why this sender cannot send this type now. It shapes `can`, and is the text of the refusal. */
  readonly refuse?: (
    args: Subject<Data, NoInfer<State>> & { readonly type: Event["type"]; readonly sender: Sender },
  ) => Refusal | undefined;
  readonly index?: (args: Subject<Data, NoInfer<State>>) => readonly IndexEntry[];
}

export interface ItemConfig<K, D extends z.ZodObject, E, L, F, A extends string, State extends string, V>
  extends BehaviourConfig<z.output<D>, State, EventOf<E> | EventOf<L> | RuntimeEvent, F, A, Step> {
  readonly kind: K;
  readonly data: D;
  /** Events addressed to one item of this kind. */
  readonly events?: E;
  /** Events of the session that every open item of this kind hears. */
  readonly listens?: L;
  /** Business keys that an open item subscribes to. It then hears topic events from these alone. */
  readonly topics?: (args: Subject<z.output<D>>) => readonly string[];
  /** While this is true of an open item, the model waits for it, unless a person skips the wait. */
  readonly holdsModel?: (args: Subject<z.output<D>, NoInfer<State>>) => boolean;
  /**
   * A projection per role. `model` is the model's, and `"*"` that of every role without its own. A role with no
   * view, or whose view returns undefined, does not see the item.
   */
  readonly views?: V & Readonly<Record<string, (args: ViewArgs<z.output<D>, NoInfer<State>>) => unknown>>;
}

/** A kind as the engine runs it, whatever its types. */
export interface Behaviour {
  readonly kind: string;
  readonly version: number;
  readonly migrations: Readonly<Record<number, Migration>>;
  readonly schema: z.ZodType | undefined;
  readonly chart: Chart | undefined;
  readonly events: ReadonlyMap<string, EventDefinitions[string]>;
  readonly listens: ReadonlyMap<string, EventDefinitions[string]>;
  readonly effects: Effects;
  readonly actions: Readonly<Record<string, (args: ActionArgs) => void>>;
  readonly views: ReadonlyMap<string, (args: ViewArgs) => unknown>;
  readonly refuse?: (args: Subject & { readonly type: string; readonly sender: Sender }) => Refusal | undefined;
  readonly index?: (args: Subject) => readonly IndexEntry[];
  readonly topics?: (args: Subject) => readonly string[];
  readonly holdsModel?: (args: Subject) => boolean;
}

/** What people may be shown of an item, whichever their role. */
type ViewsOf<V> = {
  [Role in Exclude<keyof V, "model">]: V[Role] extends (args: never) => infer View
    ? JsonForm<Exclude<View, undefined>>
    : never;
}[Exclude<keyof V, "model">];

export interface ItemKind<Types extends ItemTypes> extends Behaviour {
  readonly kind: Types["kind"];
  /** Only for the compiler; it has no value. */
  readonly types: Types;
  /** An item for `step.add`, or for a tool to return. */
  create(data: Types["input"]): NewItem;
}

export type AnyItemKind<Role extends string = string> = ItemKind<ItemTypes & { readonly roles: Role }>;

class Made implements NewItem {
  readonly newItem: string;
  readonly data: unknown;

  constructor(kind: string, data: unknown) {
    this.newItem = kind;
    this.data = data;
  }
}

/** True only for what `create` returned, never for outside data of the same shape. */
export function isNewItem(value: unknown): value is NewItem {
  return value instanceof Made;
}

export const BEHAVIOUR_OPTIONS = optionsOf<BehaviourConfig<unknown, string, never, unknown, string, unknown>>({
  version: true,
  migrations: true,
  effects: true,
  actions: true,
  machine: true,
  refuse: true,
  index: true,
});

const ITEM_OPTIONS = [...BEHAVIOUR_OPTIONS, "kind", "data", "events", "listens", "topics", "holdsModel", "views"];

/**
 * Declares a kind of context item: typed data, a statechart, and a view per role.
 *
 * @example
 * const note = defineItem({
 *   kind: "note",
 *   data: z.object({ text: z.string() }),
 *   views: { writer: ({ data }) => data.text },
 * });
 */
export function defineItem<
  const K extends string,
  D extends z.ZodObject,
  const E extends EventDefinitions = NoEvents,
  const L extends EventDefinitions = NoEvents,
  F extends Effects = NoEvents,
  A extends string = never,
  State extends string = string,
  V = NoEvents,
>(
  config: ItemConfig<K, D, E, L, F, A, State, V>,
): ItemKind<{
  kind: K;
  data: z.output<D>;
  input: z.input<D>;
  state: State;
  events: E;
  listens: L;
  roles: RolesOf<E> | RolesOf<L> | Exclude<keyof V & string, "model" | "*">;
  view: ViewsOf<V>;
}> {
  if (!/^[A-Za-z][\w-]{0,63}$/.test(config.kind) || config.kind === "session") {
    throw new DefinitionError(`"${config.kind}" cannot name an item kind. Use up to 64 letters, digits, _ and -.`);
  }
  checkOptions(`Item "${config.kind}"`, config, ITEM_OPTIONS);
  const behaviour = compileBehaviour(`Item "${config.kind}"`, config.kind, config.data, config as LooseConfig);
  const create = (data: unknown): NewItem => {
    const parsed = config.data.safeParse(data);
    if (!parsed.success)
      throw new TypeError(`The data of a ${config.kind} is not valid: ${describeIssues(parsed.error)}`);
    return new Made(config.kind, parsed.data);
  };
  return { ...behaviour, create } as never;
}

export type LooseConfig = Partial<Pick<Behaviour, "version" | "migrations" | "effects" | "actions">> &
  Pick<Behaviour, "refuse" | "index" | "topics" | "holdsModel"> & {
    readonly events?: EventDefinitions;
    readonly listens?: EventDefinitions;
    readonly views?: Readonly<Record<string, (args: ViewArgs) => unknown>>;
    readonly machine?: (chart: unknown) => AnyStateMachine;
  };

export function compileBehaviour(
  owner: string,
  kind: string,
  schema: z.ZodType | undefined,
  config: LooseConfig,
): Behaviour {
  const { events = {}, listens = {}, effects = {}, actions = {}, version = 1, migrations = {} } = config;
  checkEvents(owner, events);
  checkEvents(owner, listens);
  if (!Number.isInteger(version) || version < 1)
    throw new DefinitionError(`${owner}: a version is a whole number from 1.`);
  for (const [name, effect] of Object.entries(effects)) {
    if ("pick" in effect) checkSynchronous(`${owner}: \`pick\` of effect "${name}"`, effect.pick);
    else {
      checkOptions(`${owner}: effect "${name}"`, effect, EFFECT_OPTIONS);
      checkEffect(`${owner}: effect "${name}"`, effect);
    }
  }
  checkSchema(`${owner}: its data`, schema);
  const { refuse, index, topics, holdsModel, machine, views } = config;
  checkAllSynchronous(`${owner}:`, { refuse, index, topics, holdsModel, machine });
  checkAllSynchronous(`${owner}: the action`, actions);
  checkAllSynchronous(`${owner}: the view for`, views);
  checkAllSynchronous(`${owner}: the migration to`, migrations);
  const names = {
    owner,
    effects: Object.keys(effects),
    actions: Object.keys(actions),
    events: [...Object.keys(events), ...Object.keys(listens), ...RUNTIME_EVENTS],
  };
  return {
    kind,
    version,
    migrations,
    schema,
    chart: config.machine && new Chart(config.machine(machineBuilder(kind)), names),
    events: new Map(Object.entries(events)),
    listens: new Map(Object.entries(listens)),
    effects,
    actions,
    views: new Map(Object.entries(config.views ?? {})),
    refuse: config.refuse,
    index: config.index,
    topics: config.topics,
    holdsModel: config.holdsModel,
  };
}
