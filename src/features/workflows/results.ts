/** The results of a run's steps. Its state is written at every move, so that holds only as many as stay small. */
import { type Step, writeJson } from "../../agent/engine.ts";
import { patch, progress } from "./progress.ts";
import type { StepKind } from "./step-item.ts";

const STATE_CHARACTERS = 1_024;

/** `id` is the step item that has this `output`. */
export function keepResult(step: Step, name: string, id: string, output: unknown): void {
  const { results, resultItems } = progress.get(step);
  const all = { ...results, [name]: output ?? null };
  const fits = writeJson(all).length <= STATE_CHARACTERS;
  patch(step, fits ? { results: all } : { resultItems: { ...resultItems, [name]: id } });
}

export function hasResult(step: Step, name: string): boolean {
  const { results, resultItems = {} } = progress.get(step);
  return Object.hasOwn(results, name) || Object.hasOwn(resultItems, name);
}

/** An item is loaded only when its result is read. */
export function resultsOf(step: Step, kind: StepKind): Readonly<Record<string, unknown>> {
  const { results, resultItems = {} } = progress.get(step);
  const all = { ...results };
  for (const [name, id] of Object.entries(resultItems))
    Object.defineProperty(all, name, { enumerable: true, get: () => step.item(kind, id)?.data.output ?? null });
  return all;
}
