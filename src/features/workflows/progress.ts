import type { Step } from "../../agent/engine.ts";
import { memory } from "../../agent/memory.ts";
import type { Failure } from "./flow.ts";

/** What a run has to remember beside the state of its chart. */
export interface Progress {
  /** Results by step, while they are small. For each of the others, the id of the step item that holds it. */
  readonly results: Readonly<Record<string, unknown>>;
  readonly resultItems?: Readonly<Record<string, string>>;
  /** The data of awaited events that no step has taken yet. */
  readonly early: Readonly<Record<string, { readonly data?: unknown }>>;
  /** Approval steps that have passed, each with the events that can still take it back. */
  readonly standing: Readonly<Record<string, readonly string[]>>;
  /** Approval steps that have begun: the call, the results that `show` had, and how often a deploy has asked anew. */
  readonly asked?: Readonly<
    Record<
      string,
      { readonly call: string; readonly known: readonly string[]; readonly times: number; readonly again?: boolean }
    >
  >;
  /** Who sent the events that steps wait for. Their data may decide an action, so `notRequester` bars them. */
  readonly senders?: readonly string[];
  /** Those that a fact took back, and why. Every step fails until an `attempt` around the approval catches that. */
  readonly fallen: Readonly<Record<string, string>>;
  /** For each `forEach` or `loop` under way: how many rounds it has and has begun, and the step items of those done. */
  readonly rounds?: Readonly<
    Record<
      string,
      {
        readonly list?: string;
        readonly count: number;
        readonly begun: number;
        readonly done: Readonly<Record<number, string>>;
      }
    >
  >;
  /** How many moves the chart has made within the commit at `seq`. */
  readonly moves?: { readonly seq: number; readonly count: number };
  readonly failure?: Failure;
  readonly result?: unknown;
}

export const progress = memory<Progress>("flow", { results: {}, early: {}, standing: {}, fallen: {} });

export function patch(step: Step, fields: Partial<Progress>): void {
  progress.set(step, { ...progress.get(step), ...fields });
}

export function without<T>(entries: Readonly<Record<string, T>>, names: readonly string[]): Record<string, T> {
  return Object.fromEntries(Object.entries(entries).filter(([name]) => !names.includes(name)));
}

/** What the next actions of a run rest on, for the check against facts that are still on their way from a parent. */
export const standingApprovals = {
  invalidatedBy: (step: Step): string[] => Object.values(progress.get(step).standing).flat(),
  haveFallen: (state: unknown): boolean => Object.keys(progress.read(state).fallen).length > 0,
};
