/** Plays a learned workflow against a real run's results, to see what it would have done. It runs nothing. */
import { type Condition, holds, subjectOf } from "../workflows/conditions.ts";
import type { StepDescription } from "../workflows/description.ts";
import { type Reference, referencesIn, resolve } from "../workflows/mappings.ts";
import type { Derived } from "./derive.ts";
import { inputsIn } from "./inputs.ts";
import { hasSource, type Sample } from "./observables.ts";
import { actionsOf, argumentOf, keyOf, type Toolbox, type Trace, type TracedCall } from "./trace.ts";

export interface Shadowed {
  /** `differed`: it would have taken an action that the agent did not, or ended where the agent went on. */
  readonly verdict: "agreed" | "fellBack" | "differed";
  /** What the guards that failed are about. */
  readonly causes: readonly string[];
}

export function shadow({ steps, inputs }: Derived, trace: Trace, tools: Toolbox): Shadowed {
  const run: Sample = { trace, input: { fields: inputsIn(trace, inputs) }, steps: {} };
  const actions = actionsOf(trace, tools);
  const isKnown = (value: unknown): boolean => (referencesIn(value) as Reference[]).every((ref) => hasSource(ref, run));
  // A condition on something that the run does not show is taken to hold, which assumes the worst.
  const failing = (conditions: readonly Condition[]): Condition[] =>
    conditions.filter((one) => isKnown(one) && !holds(one, run));

  /** Arguments that the model would write, and optional free text, do not count. */
  function isSame(call: TracedCall, tool: string, mappings: Readonly<Record<string, unknown>>): boolean {
    const facts = tools(tool);
    const made = resolve(mappings, run) as TracedCall["input"];
    const agrees = (field: string): boolean => {
      const [theirs, ours] = [argumentOf(call.input, field, facts), argumentOf(made, field, facts)];
      const isFreeText =
        !facts?.required?.includes(field) && typeof (theirs ?? ours) === "string" && !facts?.fields[field]?.enum;
      if (isFreeText && !referencesIn(mappings[field]).length) return true;
      return !isKnown(mappings[field]) || keyOf(theirs) === keyOf(ours);
    };
    return call.tool === tool && Object.keys({ ...call.input, ...made }).every(agrees);
  }

  function play(list: readonly StepDescription[]): Shadowed | undefined {
    for (const step of list) {
      if ("guard" in step) {
        const causes = failing(step.guard).map(({ value }) => subjectOf(value));
        // Where the agent too did nothing more, handing the run back comes to the same.
        if (causes.length > 0) return { verdict: actions.length === 0 && !trace.cut ? "agreed" : "fellBack", causes };
      } else if ("if" in step) {
        const conditions = [step.if].flat();
        const ending = play(
          conditions.some(isKnown) && failing(conditions).length === 0 ? step.steps : (step.otherwise ?? []),
        );
        if (ending) return ending;
      } else if ("tool" in step) {
        const reads = tools(step.tool)?.reads;
        if (!reads && actions.length === 0 && trace.cut) return { verdict: "fellBack", causes: [] };
        const candidates = reads ? trace.calls : actions.splice(0, 1);
        const call = candidates.find((one) => isSame(one, step.tool, (step.input ?? {}) as Record<string, unknown>));
        if (call) run.steps[step.name] = call.output ?? null;
        else if (!reads) return { verdict: "differed", causes: [] };
      }
    }
    return undefined;
  }

  return play(steps) ?? { verdict: actions.length === 0 ? "agreed" : "differed", causes: [] };
}
