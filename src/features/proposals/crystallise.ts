/** Decides whether the recent runs of a task are regular enough for a workflow, and what speaks for and against it. */
import { describeCondition } from "../workflows/conditions.ts";
import { allSteps } from "../workflows/description.ts";
import { type Derived, derive, type Setting } from "./derive.ts";
import { shadow } from "./shadow.ts";
import { actionsOf, distinct, groupsOf, type Toolbox, type Trace } from "./trace.ts";

/** The share of the runs, the latest, that a workflow is not derived from and has to shadow. */
const SHADOWED = 1 / 3;
const [MIN_SHADOWED, MAX_SHADOWED] = [5, 10];
/** In the shadowed runs. */
const MIN_AGREEMENT = 0.6;
/** A run with a workflow calls the model once to start it, and once to answer. */
const CALLS_WITH_WORKFLOW = 2;

export interface WorkflowEvidence {
  readonly derivedFrom: readonly string[];
  /** The runs that it shadowed, and how it fared in them. */
  readonly replayedAgainst: readonly string[];
  readonly agreed: number;
  readonly fellBack: number;
  readonly differed: number;
  /** The actions that most runs took, and the runs that took others. */
  readonly usualActions: readonly string[];
  readonly contrary: readonly string[];
  /** What the guards are about that keep those runs off the usual path. */
  readonly causes: readonly string[];
  /** Each guard and each branch in words, by its step. */
  readonly guards: Readonly<Record<string, readonly string[]>>;
  /** Model calls per run: as they were, and in a run that the workflow completes. */
  readonly modelCalls: { readonly before: number; readonly after: number };
}

export interface Crystal extends Derived {
  readonly evidence: WorkflowEvidence;
}

export type CountedTrace = Trace & { readonly turns: number };

const actionNames = (trace: Trace, tools: Toolbox): string[] => actionsOf(trace, tools).map(({ tool }) => tool);

export function isContrary(trace: Trace, usualActions: readonly string[], tools: Toolbox): boolean {
  return !trace.cut && actionNames(trace, tools).join() !== usualActions.join();
}

/** `traces` are oldest first. Undefined if no workflow should be proposed. */
export function crystallise(traces: readonly CountedTrace[], setting: Setting): Crystal | undefined {
  const { tools } = setting;
  const wanted = Math.min(MAX_SHADOWED, Math.ceil(traces.length * SHADOWED));
  let split = traces.length - wanted;
  let draft: Derived;
  // A run in which the draft would have acted differently is learned from, and the next draft shadows those after it.
  for (;;) {
    if (traces.length - split < Math.min(wanted, MIN_SHADOWED)) return undefined;
    const next = derive(traces.slice(0, split), setting);
    const wrong = traces.slice(split).findIndex((trace) => shadow(next, trace, tools).verdict === "differed");
    draft = next;
    if (wrong < 0) break;
    split += wrong + 1;
  }
  const [earlier, later] = [traces.slice(0, split), traces.slice(split)];

  // A shadowed run may have been handed back by luck, on a guard that has nothing to do with why it went another way.
  const usualActions = actionNames(groupsOf(traces, (trace) => actionNames(trace, tools))[0]?.[0] as Trace, tools);
  const strays = later.filter(
    (trace) => shadow(draft, trace, tools).causes.length > 0 && isContrary(trace, usualActions, tools),
  );
  const derived = strays.length > 0 ? derive([...earlier, ...strays], setting) : draft;
  const shadowed = traces.map((trace) => shadow(derived, trace, tools));
  const agreed = shadowed.slice(split).filter(({ verdict }) => verdict === "agreed").length;
  const completed = shadowed
    .slice(split)
    .filter(({ verdict, causes }) => verdict === "agreed" && causes.length === 0).length;
  const usual = later.filter((trace) => !isContrary(trace, usualActions, tools)).length;
  if (shadowed.some(({ verdict }) => verdict === "differed")) return undefined;
  if (agreed < MIN_AGREEMENT * later.length || completed < Math.max(1, MIN_AGREEMENT * usual)) return undefined;

  const steps = allSteps(derived.steps);
  const before = traces.reduce((sum, { turns }) => sum + turns, 0) / traces.length;
  const after = CALLS_WITH_WORKFLOW + steps.filter((step) => "agent" in step).length;
  if (!steps.some((step) => "tool" in step) || after >= before) return undefined;
  const contrary = traces.filter((trace) => isContrary(trace, usualActions, tools));
  const guards = steps.flatMap((step) => {
    const conditions = "guard" in step ? step.guard : "if" in step ? [step.if].flat() : [];
    return conditions.length > 0 ? [[step.name, conditions.map(describeCondition)]] : [];
  });
  const evidence = {
    derivedFrom: earlier.map(({ id }) => id),
    replayedAgainst: later.map(({ id }) => id),
    agreed,
    fellBack: later.length - agreed,
    differed: 0,
    usualActions,
    contrary: contrary.map(({ id }) => id),
    causes: distinct(contrary.flatMap((trace) => shadowed[traces.indexOf(trace)]?.causes ?? [])),
    guards: Object.fromEntries(guards),
    modelCalls: { before: Math.round(before * 10) / 10, after },
  };
  return { ...derived, evidence };
}

/** The evidence after more runs, or undefined if one of them speaks against a workflow that waits for review. */
export function shadowFurther(
  crystal: Crystal,
  traces: readonly Trace[],
  tools: Toolbox,
): WorkflowEvidence | undefined {
  let { evidence } = crystal;
  for (const trace of traces) {
    const { verdict, causes } = shadow(crystal, trace, tools);
    const contrary = isContrary(trace, evidence.usualActions, tools);
    const isNews = causes.length > 0 && contrary && !causes.some((cause) => evidence.causes.includes(cause));
    if (verdict === "differed" || isNews) return undefined;
    const listed = (ids: readonly string[]): string[] => [...ids, trace.id].slice(-100);
    evidence = {
      ...evidence,
      [verdict]: evidence[verdict] + 1,
      replayedAgainst: listed(evidence.replayedAgainst),
      contrary: contrary ? listed(evidence.contrary) : evidence.contrary,
    };
  }
  return evidence;
}
