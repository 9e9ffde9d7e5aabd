/** Finds the workflow in runs that took the same steps, and where each step's input came from. */
import { isDeepStrictEqual } from "node:util";
import type { StepDescription } from "../workflows/description.ts";

const MAX_STEPS = 40;
const MAX_DEPTH = 6;
const MAX_VALUES = 5_000;

export interface TracedCall {
  readonly tool: string;
  readonly input: Readonly<Record<string, unknown>>;
  readonly output: unknown;
}

/** One successful run: what it was asked, and the calls that it made. */
export interface Trace {
  readonly id: string;
  readonly request: string;
  readonly calls: readonly TracedCall[];
}

/** A field is the same in every run, or comes from the workflow's input, an earlier result or the model's judgement. */
export type Origin = { readonly constant: unknown } | { readonly path: string };

export interface DerivedStep {
  readonly name: string;
  readonly tool: string;
  readonly fields: Readonly<Record<string, Origin>>;
  /** The fields that the model still has to write, in a step of their own before this one. */
  readonly judged: readonly string[];
}

export interface Derived {
  readonly steps: readonly DerivedStep[];
  /** Each of the workflow's inputs, with the step and the field that first take it. */
  readonly inputs: Readonly<Record<string, { readonly step: number; readonly field: string }>>;
}

/** Equal for runs that called the same tools in the same order, with the same fields. */
function shapeOf({ calls }: Trace): string {
  return JSON.stringify(calls.map(({ tool, input }) => [tool, Object.keys(input).sort()]));
}

export const judgementOf = (step: string): string => `${step}-judgement`;

/** What shows that a value which never varied belongs to the work, and not to one person, as their account would. */
export interface Grounds {
  readonly skill: string;
  readonly people: number;
}

export function derive(traces: readonly Trace[], { skill, people }: Grounds): Derived | undefined {
  const [first] = traces;
  if (!first || traces.some((trace) => shapeOf(trace) !== shapeOf(first))) return undefined;
  const keys = first.calls.flatMap(({ input }) => Object.keys(input));
  if (first.calls.length === 0 || first.calls.length > MAX_STEPS || !keys.every(isPlainKey)) return undefined;
  const steps: DerivedStep[] = [];
  const inputs: Record<string, { step: number; field: string }> = {};
  const earlier: { values: unknown[]; origin: Origin }[] = [];
  for (const [at, { tool, input }] of first.calls.entries()) {
    const name = `s${at + 1}-${tool}`.slice(0, 50);
    const fields: Record<string, Origin> = {};
    const judged: string[] = [];
    for (const field of Object.keys(input)) {
      const values = traces.map(({ calls }) => calls[at]?.input[field]);
      const varies = values.some((value) => !isDeepStrictEqual(value, values[0]));
      const asked = traces.every(({ request }, run) => mentions(request, values[run]));
      // A small constant, such as 1 or true, turns up in results by chance.
      const telling = varies || (typeof values[0] === "string" && values[0].length > 3);
      const repeated = telling ? earlier.find((other) => isDeepStrictEqual(other.values, values))?.origin : undefined;
      const found = repeated ?? (telling && !asked ? inResults(traces, steps, values) : undefined);
      const fixed = !varies && !asked && !JSON.stringify(values[0]).includes('"$"');
      if (found) fields[field] = found;
      else if (fixed && (people > 1 || mentions(skill, values[0]))) fields[field] = { constant: values[0] };
      else if (fixed || asked || at === 0) {
        const key = Object.hasOwn(inputs, field) ? `${field}_${at + 1}` : field;
        inputs[key] = { step: at, field };
        fields[field] = { path: `input.fields.${key}` };
      } else {
        judged.push(field);
        fields[field] = { path: `steps.${judgementOf(name)}.fields.${field}` };
      }
      earlier.push({ values, origin: fields[field] });
    }
    steps.push({ name, tool, fields, judged });
  }
  return { steps, inputs };
}

function isPlainKey(key: string): boolean {
  return /^[\w-]+$/.test(key) && key !== "__proto__";
}

function mentions(request: string, value: unknown): boolean {
  if ((typeof value !== "string" && typeof value !== "number") || value === "") return false;
  const [text, wanted] = [request.toLowerCase(), String(value).toLowerCase()];
  for (let at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, at + 1)) {
    if (!/\w/.test((text[at - 1] ?? "") + (text[at + wanted.length] ?? ""))) return true;
  }
  return false;
}

/** The place in an earlier result, latest first, that holds the value in every run. */
function inResults(
  traces: readonly Trace[],
  steps: readonly DerivedStep[],
  values: readonly unknown[],
): Origin | undefined {
  for (const [at, { name }] of [...steps.entries()].reverse()) {
    const places: [path: string[], value: unknown][] = [[[], traces[0]?.calls[at]?.output]];
    for (const [path, value] of places) {
      const holds = (trace: Trace, run: number): boolean =>
        isDeepStrictEqual(valueAt(trace.calls[at]?.output, path), values[run]);
      if (traces.every(holds)) return { path: ["steps", name, ...path].join(".") };
      if (typeof value !== "object" || value === null || path.length === MAX_DEPTH) continue;
      for (const [key, inner] of Object.entries(value))
        if (isPlainKey(key) && places.length < MAX_VALUES) places.push([[...path, key], inner]);
    }
  }
  return undefined;
}

function valueAt(value: unknown, path: readonly string[]): unknown {
  return path.reduce((inner, key) => (inner as Record<string, unknown> | null | undefined)?.[key], value);
}

/** `brief` gives the judging agent's input for a step, apart from what earlier steps found. */
export function describeSteps(
  { steps }: Derived,
  judge: string,
  brief: (step: DerivedStep) => object,
): StepDescription[] {
  return steps.flatMap((step, at): StepDescription[] => {
    const { name, tool, fields, judged } = step;
    const mappings = Object.entries(fields).map(([field, origin]) => [
      field,
      "path" in origin ? { $: origin.path } : origin.constant,
    ]);
    const call = { name, tool, input: Object.fromEntries(mappings) };
    if (judged.length === 0) return [call];
    const results = Object.fromEntries(
      steps.slice(0, at).map((before) => [before.name, { $: `steps.${before.name}` }]),
    );
    const input = { ...brief(step), request: { $: "input.request" }, given: { $: "input.fields" }, results };
    return [{ name: judgementOf(name), agent: judge, input }, call];
  });
}
