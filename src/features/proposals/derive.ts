/**
 * Derives a workflow from the runs of one task, as a tracing compiler does. The runs are followed together. Where they
 * do the same, that is a step; where they part, that is a branch, if something that the workflow can read tells them
 * apart. Each action gets guards, and wherever no path fits, the workflow hands the run back to the model.
 */
import type { Condition } from "../workflows/conditions.ts";
import type { StepDescription } from "../workflows/description.ts";
import type { Mapping } from "../workflows/mappings.ts";
import { type Origin, originOf } from "./arguments.ts";
import { breaks, type Guards, guardsOf, SOLID_RUNS } from "./guards.ts";
import { type InputSource, type Inputs, inputIn, locate } from "./inputs.ts";
import { observablesOf, type Sample } from "./observables.ts";
import {
  actionsOf,
  callOf,
  distinct,
  groupsOf,
  keyOf,
  mentions,
  type Toolbox,
  type Trace,
  type TracedCall,
  USUAL_STOP,
} from "./trace.ts";

const MAX_STEPS = 120;
const MAX_BRANCHES = 10;
/** How many runs must have taken a path that acts, where others went another way. */
const MIN_RUNS = 3;

export interface Setting {
  readonly tools: Toolbox;
  /** The text of the skill that the runs followed. */
  readonly skill: string;
  /** The step in which the model writes these fields of a call. */
  judgement(name: string, tool: string, fields: readonly string[], earlier: readonly string[]): StepDescription;
}

export interface Derived {
  readonly steps: readonly StepDescription[];
  readonly inputs: Inputs;
}

/** What lies behind a point of the workflow. */
interface Path {
  readonly calls: readonly { readonly name: string; readonly tool: string }[];
  readonly inputs: readonly string[];
  readonly guards: readonly Condition[];
  /** Arguments whose value the path was chosen by. */
  readonly chosen: readonly string[];
}

type Runs = readonly Sample[];

export const judgementOf = (step: string): string => `${step}-judgement`;

export function derive(traces: readonly Trace[], setting: Setting): Derived {
  const derivation = new Derivation(traces, setting);
  const start = { calls: [], inputs: [], guards: [], chosen: [] };
  return { steps: derivation.stepsFor(derivation.all, start), inputs: derivation.inputs };
}

class Derivation {
  readonly all: Runs;
  readonly inputs: Record<string, InputSource> = {};
  readonly #setting: Setting;
  /** Words that were passed to some tool, and so may have been read out of a text. */
  readonly #arguments: ReadonlySet<string>;
  readonly #counts = { calls: 0, guards: 0, branches: 0 };

  constructor(traces: readonly Trace[], setting: Setting) {
    this.all = traces.map((trace) => ({ trace, input: { fields: {} }, steps: {} }));
    this.#setting = setting;
    this.#arguments = new Set(
      traces.flatMap(({ calls }) => calls.flatMap(({ input }) => Object.values(input).map(String))),
    );
  }

  stepsFor(given: Runs, path: Path): StepDescription[] {
    const runs = given.filter((run) => !run.trace.cut || this.#nextAction(run, path));
    if (runs.length === 0 || 2 * this.#counts.calls + this.#counts.guards > MAX_STEPS) return [this.#handBack()];
    for (const tool of this.#nextReads(runs[0] as Sample, path)) {
      const read = runs.every((run) => this.#nextReads(run, path).includes(tool))
        ? this.#call(runs, tool, path)
        : undefined;
      if (read && "steps" in read) return [...read.steps, ...this.stepsFor(runs, read.path)];
    }
    const groups = groupsOf(runs, (run) => this.#nextAction(run, path));
    if (groups.length > 1) return this.#branch(runs, groups, path);
    const tool = this.#nextAction(runs[0] as Sample, path);
    if (tool === undefined) return [];
    const action = this.#call(runs, tool, path);
    if (!action) return [this.#handBack()];
    if ("steps" in action) return [...action.steps, ...this.stepsFor(runs, action.path)];
    return this.#branch(runs, action.groups, { ...path, chosen: [...path.chosen, action.field] });
  }

  /**
   * The main path is the largest group that guards tell apart from the rest. Any other path is made of runs that broke
   * one and the same of its guards, so that runs with different reasons for the same action are never lumped together.
   */
  #branch(runs: Runs, groups: readonly Runs[], path: Path): StepDescription[] {
    const [usual = [], ...rarer] = groups.filter((group) => !this.#ends(group, path));
    // A read that only some runs made marks a path if the usual action never went without it. Any other is noise.
    const readers = distinct(runs.flatMap((run) => this.#nextReads(run, path)))
      .map((tool) => runs.filter((run) => this.#nextReads(run, path).includes(tool)))
      .filter((reading) => usual.every((run) => reading.includes(run)))
      .sort((a, b) => b.length - a.length);
    const others = [...rarer, ...groups.filter((group) => this.#ends(group, path))].filter(
      ({ length }) => length >= SOLID_RUNS,
    );
    const main = [usual, ...readers, ...others].filter(({ length }) => length >= MIN_RUNS && length < runs.length);
    for (const members of main) {
      const edge = this.#edge(members, runs, path);
      if (!edge) continue;
      const sides = groups.flatMap((group) =>
        byCause(
          group.filter((run) => !members.includes(run)),
          edge.guards,
        ),
      );
      const steps = [...this.#guard(edge.conditions), ...this.stepsFor(members, edge.path)];
      return sides.reduceRight((otherwise: StepDescription[], side) => {
        if (this.#counts.branches >= MAX_BRANCHES) return otherwise;
        const way = this.#ends(side, path)
          ? this.#stop(side, runs, path)
          : side.length < MIN_RUNS
            ? undefined
            : this.#edge(side, runs, path);
        if (!way?.conditions.length) return otherwise;
        const name = `case${++this.#counts.branches}`;
        // The runs show a reason to stop, but not that no other rule comes first, so the model has the last word.
        const steps = this.#ends(side, path)
          ? [{ name: `${name}${USUAL_STOP}`, guard: [{ value: false }] }]
          : this.stepsFor(side, way.path);
        return [{ name, if: [...way.conditions], steps, otherwise }];
      }, steps);
    }
    return [this.#handBack()];
  }

  /** The conditions under which a run is like `members`, if they account for all the other `runs`. */
  #edge(members: Runs, runs: Runs, path: Path): { guards: Guards; conditions: Condition[]; path: Path } | undefined {
    const acting = members.filter((run) => this.#nextAction(run, path) !== undefined);
    const [usual = []] = groupsOf(acting, (run) => this.#nextAction(run, path));
    const tool = usual[0] && this.#nextAction(usual[0], path);
    // The choice may rest on something that the request says and that only the action takes, such as an amount.
    const inputs = tool === undefined ? undefined : this.#origins(usual, tool, path)?.inputs;
    const before = { ...path, inputs: inputs ?? path.inputs };
    const guards = this.#guardsOf(members, before);
    if (!guards.explain(runs.filter((run) => !members.includes(run)))) return undefined;
    const conditions = newIn(guards.all, path);
    return { guards, conditions, path: { ...before, guards: [...path.guards, ...conditions] } };
  }

  /** A path that does nothing more needs a plain reason: a value that these runs had, and no run that went on. */
  #stop(members: Runs, runs: Runs, path: Path): { conditions: Condition[]; path: Path } {
    const goingOn = runs.filter((run) => !this.#ends([run], path));
    const reasons = members.length < 2 || goingOn.length < SOLID_RUNS ? [] : this.#guardsOf(members, path).separating;
    const conditions = reasons.filter(
      (one) => one.oneOf?.length === 1 && !one.each && goingOn.every((run) => breaks(one, run)),
    );
    return { conditions, path };
  }

  /** The steps that make the next call of this tool; or the groups of runs that wrote one of its fields differently. */
  #call(
    runs: Runs,
    tool: string,
    path: Path,
  ): { steps: StepDescription[]; path: Path } | { groups: readonly Runs[]; field: string } | undefined {
    const found = this.#origins(runs, tool, path);
    const reads = this.#setting.tools(tool)?.reads;
    if (!found) return undefined;
    const { origins, inputs } = found;
    for (const [field, origin] of origins)
      if (origin.from === "either") return { groups: origin.groups, field: `${tool}.${field}` };
    if (origins.some(([, { from }]) => from === "unknown")) return undefined;

    const name = `s${++this.#counts.calls}-${tool}`.slice(0, 50);
    const judged = origins.flatMap(([field, { from }]) => (from === "judgement" ? field : []));
    const input = origins.flatMap(([field, origin]): [string, Mapping][] => {
      if (origin.from === "judgement") return [[field, { $: `steps.${judgementOf(name)}.fields.${field}` }]];
      return origin.from === "mapping" ? [[field, origin.mapping]] : [];
    });
    const conditions = reads ? [] : newIn(this.#guardsOf(runs, { ...path, inputs }).all, path);
    for (const run of this.all) {
      const call = callOf(run.trace, tool, timesCalled(path, tool));
      if (call) run.steps[name] = call.output ?? null;
    }
    const earlier = path.calls.map((call) => call.name);
    const steps = [
      ...this.#guard(conditions),
      ...(judged.length > 0 ? [this.#setting.judgement(judgementOf(name), tool, judged, earlier)] : []),
      { name, tool, input: Object.fromEntries(input) },
    ];
    return {
      steps,
      path: { ...path, calls: [...path.calls, { name, tool }], inputs, guards: [...path.guards, ...conditions] },
    };
  }

  /** Where each field of the call came from. Those that come from the request become inputs of the workflow here. */
  #origins(runs: Runs, name: string, path: Path): { origins: [string, Origin][]; inputs: string[] } | undefined {
    const [tool, earlier] = [this.#setting.tools(name), timesCalled(path, name)];
    const calls = runs.map(({ trace }) => callOf(trace, name, earlier) as TracedCall);
    const fields = distinct(calls.flatMap(({ input }) => Object.keys(input)));
    if (!tool || !fields.every((field) => /^[\w-]+$/.test(field) && field !== "__proto__")) return undefined;
    const shared = new Set(this.all.map(({ trace }) => trace.by)).size > 1;
    const isGeneral = (field: string, value: unknown): boolean =>
      shared ||
      typeof value === "boolean" ||
      path.chosen.includes(`${name}.${field}`) ||
      mentions(this.#setting.skill, value);
    const site = {
      tool,
      runs,
      calls,
      observables: this.#observables(runs, path),
      isFirst: path.calls.length === 0,
      isGeneral,
    };
    const inputs = [...path.inputs];
    const origins = fields.map((field): [string, Origin] => {
      const origin = originOf(site, field);
      if (origin.from !== "input") return [field, origin];
      const key = this.#input(runs, origin.values, { tool: name, earlier, field });
      if (!inputs.includes(key)) inputs.push(key);
      return [field, { from: "mapping", mapping: { $: `input.fields.${key}` } }];
    });
    return { origins, inputs };
  }

  /** Names an input after its field. Calls that take the same field with the same value share one. */
  #input(runs: Runs, values: readonly unknown[], call: InputSource["calls"][number], suffix = 1): string {
    const key = suffix === 1 ? call.field : `${call.field}_${suffix}`;
    const known = Object.hasOwn(this.inputs, key) ? this.inputs[key] : undefined;
    const source = {
      ...locate(
        runs.map(({ trace }) => trace),
        values,
      ),
      ...known,
      calls: distinct([...(known?.calls ?? []), call]),
    };
    if (runs.some(({ trace }, at) => keyOf(inputIn(trace, source)) !== keyOf(values[at])) && known)
      return this.#input(runs, values, call, suffix + 1);
    this.inputs[key] = source;
    for (const run of this.all) run.input.fields[key] = inputIn(run.trace, source);
    return key;
  }

  #observables(runs: Runs, { inputs, calls }: Path) {
    const paths = [...inputs.map((key) => `input.fields.${key}`), ...calls.map(({ name }) => `steps.${name}`)];
    return observablesOf(paths, runs, this.#arguments);
  }

  #guardsOf(members: Runs, path: Path): Guards {
    return guardsOf(
      this.#observables(members, path),
      members,
      this.all.filter((run) => !members.includes(run)),
    );
  }

  #guard(conditions: readonly Condition[]): StepDescription[] {
    return conditions.length > 0 ? [{ name: `guard${++this.#counts.guards}`, guard: [...conditions] }] : [];
  }

  #handBack(): StepDescription {
    return { name: `guard${++this.#counts.guards}`, guard: [{ value: false }] };
  }

  #nextAction({ trace }: Sample, { calls }: Path): string | undefined {
    const { tools } = this.#setting;
    return actionsOf(trace, tools)[calls.filter(({ tool }) => !tools(tool)?.reads).length]?.tool;
  }

  #ends(runs: Runs, path: Path): boolean {
    return runs.every((run) => this.#nextAction(run, path) === undefined);
  }

  /** The tools that the run read with before its next action, more often than the path has. */
  #nextReads({ trace }: Sample, path: Path): string[] {
    const { tools } = this.#setting;
    const action = actionsOf(trace, tools)[path.calls.filter(({ tool }) => !tools(tool)?.reads).length];
    const before = trace.calls.slice(0, action ? trace.calls.indexOf(action) : undefined);
    const reads = distinct(before.map(({ tool }) => tool).filter((tool) => tools(tool)?.reads));
    return reads.filter((read) => before.filter(({ tool }) => tool === read).length > timesCalled(path, read));
  }
}

const timesCalled = ({ calls }: Path, tool: string): number => calls.filter((call) => call.tool === tool).length;

function newIn(conditions: readonly Condition[], { guards }: Path): Condition[] {
  const known = new Set(guards.map(keyOf));
  return conditions.filter((condition) => !known.has(keyOf(condition)));
}

/** Splits runs by the guard of the main path that they broke, the most broken guard first. */
function byCause(runs: Runs, guards: Guards): Runs[] {
  const broken = guards.separating.map((guard) => runs.filter((run) => breaks(guard, run)));
  const [most = []] = broken.sort((a, b) => b.length - a.length);
  return most.length === 0
    ? []
    : [
        most,
        ...byCause(
          runs.filter((run) => !most.includes(run)),
          guards,
        ),
      ];
}
