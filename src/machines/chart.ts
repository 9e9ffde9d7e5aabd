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

const CACHED_STATES = 1_024;
const NO_HISTORY = Object.freeze({});
// XState's own `transition()` builds a throwaway actor for each call, only to get a scope like this one.
const INERT_SYSTEM = { _sendInspectionEvent(): void {} };

export class Chart {
  /** The machine as its author wrote it, for drawing and inspection. */
  readonly source: AnyStateMachine;
  readonly #machine: AnyStateMachine;
  readonly #events: ReadonlySet<string>;
  readonly #snapshots = new Map<string, AnyMachineSnapshot>();

  constructor(source: AnyStateMachine, names: ChartNames) {
    this.source = source;
    this.#machine = durableMachine(source, names);
    this.#events = new Set(this.#machine.events);
  }

  /** Whether some state has a transition for exactly this type. */
  mentions(type: string): boolean {
    return this.#events.has(type);
  }

  start(data: unknown): Move {
    const commands: ChartCommand[] = [];
    return toMove(this.#machine.getInitialSnapshot(scopeFor(commands), data), commands, undefined);
  }

  /** Undefined when the event changes nothing and asks for nothing. */
  send(from: Position, event: { readonly type: string }): Move | undefined {
    const commands: ChartCommand[] = [];
    const before = this.#restore(from);
    const after = this.#machine.transition(before, event, scopeFor(commands));
    return after === before && commands.length === 0 ? undefined : toMove(after, commands, from, before);
  }

  can(from: Position, event: { readonly type: string }): boolean {
    return this.#restore(from).can(event);
  }

  /** Resolves a stored state, and throws if the chart has no such state. */
  resolve(from: Position): Omit<Move, "commands"> {
    return toMove(this.#restore(from), [], undefined);
  }

  /** The ids of the timers and invokes that belong to the active states. */
  activeIds(from: Position): string[] {
    return this.#restore(from)._nodes.flatMap((node: AnyStateNode) => (node.meta?.durableIds as string[]) ?? []);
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
  commands: ChartCommand[],
  from: Position | undefined,
  before?: AnyMachineSnapshot,
): Move {
  if (snapshot.status === "error") throw snapshot.error;
  const recalled = snapshot.historyValue as Record<string, AnyStateNode[]>;
  const unchanged = recalled === before?.historyValue || Object.keys(recalled).length === 0;
  const history = unchanged ? from?.history : mapValues(recalled, (node) => node.id);
  return { value: snapshot.value, history, data: snapshot.context, done: hasEnded(snapshot), commands };
}

/** A nested final state with no way out ends the chart too, so an item can close without changing its state's name. */
function hasEnded({ status, value, _nodes: nodes }: AnyMachineSnapshot): boolean {
  if (status === "done" || typeof value === "string") return status === "done";
  return nodes.every((node: AnyStateNode) => node.type !== "atomic" && node.transitions.size === 0 && !node.always);
}

function mapValues<A, B>(lists: Readonly<Record<string, readonly A[]>>, map: (entry: A) => B): Record<string, B[]> {
  return Object.fromEntries(Object.entries(lists).map(([key, list]) => [key, list.map(map)]));
}

interface ExecutedAction {
  readonly type: string;
  readonly params: unknown;
  readonly info: { readonly context: unknown; readonly event: AnyEventObject };
}

function scopeFor(commands: ChartCommand[]): AnyActorScope {
  const actionExecutor = ({ type, params, info }: ExecutedAction): void => {
    if (type === INVOKE || type === STOP) {
      commands.push(params as ChartCommand);
    } else if (type === "xstate.raise") {
      const { id, delay, event } = params as { id?: string; delay?: unknown; event: { type: string } };
      if (delay === undefined || delay === Number.POSITIVE_INFINITY) return;
      if (typeof delay !== "number" || !Number.isFinite(delay)) throw new Error(`A delay of ${delay} is no number.`);
      commands.push({ type: "timer", id, delayMs: delay, event });
    } else if (type === "xstate.cancel") {
      commands.push({ type: "cancel", id: (params as { sendId: string }).sendId });
    } else {
      commands.push({ type: "action", name: type, params, data: info.context, event: info.event });
    }
  };
  return { system: INERT_SYSTEM, actionExecutor } as unknown as AnyActorScope;
}
