import type { Step } from "./engine.ts";

/** Typed state that a feature keeps in a session, beside the agent's own and out of its views. */
export interface Memory<T> {
  /** Reads it from a session's whole state, as a view, `refuse` or `peek` has it. */
  read(state: unknown): T;
  get(step: Step): T;
  set(step: Step, value: T): void;
}

/** Declares the state of one of Troupe's own features. Nothing is stored until it is first set. */
export function memory<T>(name: string, initial: T): Memory<T> {
  const key = `$${name}`;
  const read = (state: unknown): T => (state as Record<string, T | undefined>)[key] ?? initial;
  return { read, get: (step) => read(step.state), set: (step, value) => step.setState({ [key]: value }) };
}

/**
 * Declares a feature's own state. Nothing is stored until it is first set, and no name can clash with Troupe's own.
 *
 * @example
 * const turns = memory("turns", 0);
 * const counter: Feature = { name: "counter", afterTurn: (step) => turns.set(step, turns.get(step) + 1) };
 */
export function appMemory<T>(name: string, initial: T): Memory<T> {
  return memory(`app:${name}`, initial);
}

/** Tells the agent's own state apart from what `memory` keeps beside it. */
export function splitState(state: object): { own: Record<string, unknown>; hidden: Record<string, unknown> } {
  const entries = Object.entries(state);
  return {
    own: Object.fromEntries(entries.filter(([key]) => !key.startsWith("$"))),
    hidden: Object.fromEntries(entries.filter(([key]) => key.startsWith("$"))),
  };
}
