/** The one module that knows XState's internals. It drives a machine purely, with no live actor. */
import {
  type AnyActorScope,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  type AnyStateNode,
  matchesState,
} from "xstate";
import { type ChartNames, durableMachine, INVOKE, STOP } from "./durable-machine.ts";
import type { ItemRecord, StateValue } from "./records.ts";

export type ChartCommand =
  | { readonly type: "invoke"; readonly id: string; readonly effect: string; readonly input: unknown }
  | { readonly type: "stop"; readonly id: string }
  | { readonly type: "timer"; readonly id?: string; readonly delayMs: number; readonly event: { type: string } }
  | { readonly type: "cancel"; readonly id: string }
  | {
      readonly type: "action";
      readonly name: string;
      readonly params: unknown;
      readonly data: unknown;
      readonly event: unknown;
    };

export type Position = Pick<ItemRecord, "value" | "history" | "data">;

export interface Move extends Position {
  readonly done: boolean;
  readonly commands: readonly ChartCommand[];
}

interface Executed {
  readonly type: string;
  readonly params: unknown;
  readonly info: { readonly context: unknown; readonly event: AnyEventObject };
}

/** What an event of one type always does in one state. */
interface Plan {
  readonly moves: boolean;
  readonly can: boolean;
  readonly value: StateValue;
  readonly done: boolean;
  readonly executed: readonly Executed[];
}

const CACHED_STATES = 1_024;
const NO_HISTORY = Object.freeze({});
// XState's own `transition()` builds a throwaway actor for each call, only to get a scope like this one.
const INERT_SYSTEM = { _sendInspectionEvent(): void {} };

export class Chart {
  /** The machine as its author wrote it, for drawing and inspection. */
  readonly source: AnyStateMachine;
  readonly #machine: AnyStateMachine;
  readonly #events: ReadonlySet<string>;
  /** The initial state, when entering it does nothing. */
  readonly #plainStart: string | undefined;
  readonly #plans = new Map<string, Map<string, Plan | undefined>>();
  readonly #snapshots = new Map<string, AnyMachineSnapshot>();

  constructor(source: AnyStateMachine, names: ChartNames) {
    this.source = source;
    this.#machine = durableMachine(source, names);
    this.#events = new Set(this.#machine.events);
    this.#plainStart = plainStartOf(this.#machine.root);
  }

  /** Whether some state has a transition for exactly this type. */
  mentions(type: string): boolean {
    return this.#events.has(type);
  }

  isFinal(state: string): boolean {
    return Object.hasOwn(this.#machine.states, state) && this.#machine.states[state]?.type === "final";
  }

  start(data: unknown): Move {
    if (this.#plainStart !== undefined)
      return { value: this.#plainStart, history: undefined, data, done: false, commands: [] };
    const executed: Executed[] = [];
    return toMove(this.#machine.getInitialSnapshot(scopeFor(executed), data), executed, undefined);
  }

  /** Undefined when the event changes nothing and asks for nothing. */
  send(from: Position, event: { readonly type: string }): Move | undefined {
    const plan = this.#plan(from, event.type);
    if (plan) {
      if (!plan.moves) return undefined;
      const commands: ChartCommand[] = [];
      for (const action of plan.executed) {
        const command = commandOf(action, from.data, event);
        if (command) commands.push(command);
      }
      return { value: plan.value, history: undefined, data: from.data, done: plan.done, commands };
    }
    const executed: Executed[] = [];
    const before = this.#restore(from);
    const after = this.#machine.transition(before, event, scopeFor(executed));
    return after === before && executed.length === 0 ? undefined : toMove(after, executed, from, before);
  }

  can(from: Position, event: { readonly type: string }): boolean {
    return this.#plan(from, event.type)?.can ?? this.#restore(from).can(event);
  }

  /** Resolves a stored state, and throws if the chart has no such state. */
  resolve(from: Position): Omit<Move, "commands"> {
    return toMove(this.#restore(from), [], undefined);
  }

  /** The ids of the timers and invokes that belong to the active states. */
  activeIds(from: Position): string[] {
    return this.#restore(from)._nodes.flatMap((node: AnyStateNode) => (node.meta?.durableIds as string[]) ?? []);
  }

  /** Most transitions look at neither the data nor the payload, so XState is asked about each of those only once. */
  #plan({ value, history }: Position, type: string): Plan | undefined {
    if (history || typeof value !== "string") return undefined;
    const plans = this.#plans.get(value) ?? new Map<string, Plan | undefined>();
    if (plans.size === 0) this.#plans.set(value, plans);
    if (!plans.has(type)) plans.set(type, this.#probe(value, type));
    return plans.get(type);
  }

  #probe(value: string, type: string): Plan | undefined {
    // A guard may catch the throw, so the look is noted too.
    let looks = 0;
    const [data, event] = [opaque(() => looks++), opaque(() => looks++, type) as { type: string }];
    const executed: Executed[] = [];
    try {
      const before = this.#restore({ value, data });
      const after: AnyMachineSnapshot = this.#machine.transition(before, event, scopeFor(executed));
      // Stringifying trips over a stand-in that an action's parameters have kept.
      JSON.stringify(executed.map(({ params }) => params));
      const fixed = looks === 0 && after.context === data && executed.every(({ info }) => info.event === event);
      if (!fixed || after.status === "error" || Object.keys(after.historyValue).length > 0) return undefined;
      const moves = after !== before || executed.length > 0;
      return { moves, can: before.can(event), value: after.value, done: hasEnded(after), executed };
    } catch {
      return undefined;
    }
  }

  #restore({ value, history, data }: Position): AnyMachineSnapshot {
    const key = typeof value === "string" ? value : JSON.stringify(value);
    let base = this.#snapshots.get(key);
    if (!base) {
      base = this.#machine.resolveState({ value, context: {} }) as AnyMachineSnapshot;
      if (this.#snapshots.size < CACHED_STATES) this.#snapshots.set(key, base);
    }
    const historyValue = history ? mapValues(history, (id) => this.#machine.getStateNodeById(id)) : NO_HISTORY;
    return { ...base, context: data, historyValue };
  }
}

export function matches(value: StateValue, state: StateValue): boolean {
  return matchesState(state as string, value as string);
}

function toMove(
  snapshot: AnyMachineSnapshot,
  executed: readonly Executed[],
  from: Position | undefined,
  before?: AnyMachineSnapshot,
): Move {
  if (snapshot.status === "error") throw snapshot.error;
  const commands = executed.flatMap((action) => commandOf(action, action.info.context, action.info.event) ?? []);
  const recalled = snapshot.historyValue as Record<string, AnyStateNode[]>;
  const unchanged = recalled === before?.historyValue || Object.keys(recalled).length === 0;
  const history = unchanged ? from?.history : mapValues(recalled, (node) => node.id);
  return { value: snapshot.value, history, data: snapshot.context, done: hasEnded(snapshot), commands };
}

function plainStartOf(root: AnyStateNode): string | undefined {
  const first = root.type === "compound" && root.initial.actions.length === 0 ? root.initial.target[0] : undefined;
  const isPlain = (node: AnyStateNode): boolean => node.entry.length === 0 && !node.always;
  return first?.type === "atomic" && first.parent === root && isPlain(root) && isPlain(first) ? first.key : undefined;
}

/** A nested final state with no way out ends the chart too, so an item can close without changing its state's name. */
function hasEnded({ status, value, _nodes: nodes }: AnyMachineSnapshot): boolean {
  if (status === "done" || typeof value === "string") return status === "done";
  return nodes.every((node: AnyStateNode) => node.type !== "atomic" && node.transitions.size === 0 && !node.always);
}

function mapValues<A, B>(lists: Readonly<Record<string, readonly A[]>>, map: (entry: A) => B): Record<string, B[]> {
  return Object.fromEntries(Object.entries(lists).map(([key, list]) => [key, list.map(map)]));
}

function scopeFor(executed: Executed[]): AnyActorScope {
  return {
    system: INERT_SYSTEM,
    actionExecutor: (action: Executed) => executed.push(action),
  } as unknown as AnyActorScope;
}

/** Stands in for a value, and throws as soon as anything but its `type` is looked at. */
function opaque(looked: () => void, type?: string): object {
  const refuse = (): never => {
    looked();
    throw new Error("The transition depends on data.");
  };
  const get = (_: object, key: PropertyKey): unknown => (key === "type" && type !== undefined ? type : refuse());
  return new Proxy({}, { get, has: refuse, ownKeys: refuse, getOwnPropertyDescriptor: refuse });
}

function commandOf({ type, params }: Executed, data: unknown, event: unknown): ChartCommand | undefined {
  if (type === INVOKE) {
    const { id, effect, input } = params as { id: string; effect: string; input: unknown };
    return { type: "invoke", id, effect, input: typeof input === "function" ? input({ context: data, event }) : input };
  }
  if (type === STOP) return { type: "stop", id: (params as { id: string }).id };
  if (type === "xstate.cancel") return { type: "cancel", id: (params as { sendId: string }).sendId };
  if (type !== "xstate.raise") return { type: "action", name: type, params, data, event };
  const { id, delay, event: raised } = params as { id?: string; delay?: unknown; event: { type: string } };
  if (delay === undefined || delay === Number.POSITIVE_INFINITY) return undefined;
  if (typeof delay !== "number" || Number.isNaN(delay)) throw new Error(`A delay of ${delay} is no number.`);
  return { type: "timer", id, delayMs: delay, event: raised };
}
