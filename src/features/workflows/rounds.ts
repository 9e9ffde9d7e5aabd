/** Steps that make their call several times: `forEach` once per element of a list, and `loop` until a condition holds. */
import { z } from "zod";
import { defineItem, type Step, seal } from "../../agent/engine.ts";
import type { Leaf, RoundScope, Scope } from "./flow.ts";
import { patch, progress, without } from "./progress.ts";
import type { StepKind } from "./step-item.ts";

/** What a step does when it begins, or when one of its rounds has succeeded. */
export type NextRounds =
  | { readonly begin: readonly number[] }
  | { readonly output: unknown }
  | { readonly code: "limit"; readonly message: string };

/** The list of a `forEach` as it was when the step began. Other code might order it differently, and so repeat a call. */
export const roundList = defineItem({ kind: "list", data: z.object({ elements: z.array(z.unknown()) }) });

export class Rounds {
  readonly #kind: StepKind;

  constructor(kind: StepKind) {
    this.#kind = kind;
  }

  first(step: Step, { name, forEach }: Leaf, scope: Scope): NextRounds {
    const elements = forEach && elementsOf(forEach, scope);
    const count = elements?.length ?? 1;
    if (forEach && count > forEach.max)
      return { code: "limit", message: `The list has ${count} elements, and \`max\` is ${forEach.max}.` };
    if (count === 0) return { output: [] };
    const begun = Math.min(count, forEach?.concurrency ?? 1);
    const list = elements && step.add(roundList.create({ elements: seal([...elements]) }));
    patch(step, { rounds: { ...progress.get(step).rounds, [name]: { list, begun, count, done: {} } } });
    return { begin: Array.from({ length: begun }, (_, index) => index) };
  }

  /** `id` is the step item that holds the result of the round `index`. */
  after(step: Step, { name, loop }: Leaf, scope: Scope, index: number, id: string): NextRounds {
    const { rounds = {} } = progress.get(step);
    const { list, begun = 0, count = 0, done: before = {} } = rounds[name] ?? {};
    const done = loop ? { [index]: id } : { ...before, [index]: id };
    const result = loop && this.#output(step, id);
    const ended = loop ? loop.until({ ...scope, index, result }) : Object.keys(done).length === count;
    if (typeof ended !== "boolean") throw new TypeError("`until` must return true or false.");
    if (ended) {
      patch(step, { rounds: without(rounds, [name]) });
      return { output: loop ? result : Object.values(done).map((item) => this.#output(step, item)) };
    }
    if (loop && begun >= loop.max) return { code: "limit", message: `It had not ended after ${loop.max} rounds.` };
    const more = loop !== undefined || begun < count;
    patch(step, { rounds: { ...rounds, [name]: { list, begun: begun + Number(more), count, done } } });
    return { begin: more ? [begun] : [] };
  }

  /** What the step's `input` reads in one round. */
  scopeOf(step: Step, { name }: Leaf, scope: Scope, index: number): RoundScope {
    const { list, done = {} } = progress.get(step).rounds?.[name] ?? {};
    if (list !== undefined) return { ...scope, index, item: step.item(roundList, list)?.data.elements[index] };
    const previous = done[index - 1];
    return { ...scope, index, previous: previous === undefined ? undefined : this.#output(step, previous) };
  }

  #output(step: Step, id: string): unknown {
    return step.item(this.#kind, id)?.data.output ?? null;
  }
}

function elementsOf({ over }: NonNullable<Leaf["forEach"]>, scope: Scope): readonly unknown[] {
  const elements = over(scope);
  if (Array.isArray(elements)) return elements;
  throw new TypeError("`over` must return a list.");
}
