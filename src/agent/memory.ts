import type { Step } from "../engine.ts";

/** Typed state that a feature keeps in a session, beside the agent's own and out of its views. */
export interface Memory<T> {
  /** Reads it from a session's whole state, as a view, `refuse` or `peek` has it. */
  read(state: unknown): T;
  get(step: Step): T;
  set(step: Step, value: T): void;
}

/**
 * Declares a feature's own state. Nothing is stored until it is first set.
 *
 * @example
 * const turns = memory("turnCounter", 0);
 * const counter: Feature = { name: "turnCounter", afterTurn: (step) => turns.set(step, turns.get(step) + 1) };
 */
export function memory<T>(name: string, initial: T): Memory<T> {
  const key = `$${name}`;
  const read = (state: unknown): T => (state as Record<string, T | undefined>)[key] ?? initial;
  return { read, get: (step) => read(step.state), set: (step, value) => step.setState({ [key]: value }) };
}

/** Tells the agent's own state apart from what `memory` keeps beside it. */
export function splitState(state: object): { own: Record<string, unknown>; hidden: Record<string, unknown> } {
  const entries = Object.entries(state);
  return {
    own: Object.fromEntries(entries.filter(([key]) => !key.startsWith("$"))),
    hidden: Object.fromEntries(entries.filter(([key]) => key.startsWith("$"))),
  };
}
