/** Finds where each argument of a call came from, in the runs that made it. */
import { type Mapping, type Reference, resolve } from "../workflows/mappings.ts";
import type { Observable, Sample } from "./observables.ts";
import { argumentOf, distinct, groupsOf, keyOf, mentions, type ToolFacts, type TracedCall } from "./trace.ts";

export interface CallSite {
  readonly tool: ToolFacts;
  readonly runs: readonly Sample[];
  /** Each run's call, in the same order. */
  readonly calls: readonly TracedCall[];
  readonly observables: readonly Observable[];
  /** No result is known yet, so the model wrote these arguments from the request alone. */
  readonly isFirst: boolean;
  /** Whether a value that never varied belongs to the work, and not to one person, as their account would. */
  isGeneral(field: string, value: unknown): boolean;
}

export type Origin =
  | { readonly from: "mapping"; readonly mapping: Mapping }
  /** The model gives it when it calls the workflow. */
  | { readonly from: "input"; readonly values: readonly unknown[] }
  /** The model writes it in a step of its own. */
  | { readonly from: "judgement" }
  /** It is optional free text, and is left out. */
  | { readonly from: "nowhere" }
  /** It came from one place in some runs and from another in the rest, so these are two paths. */
  | { readonly from: "either"; readonly groups: readonly (readonly Sample[])[] }
  | { readonly from: "unknown" };

export function originOf(site: CallSite, field: string): Origin {
  const { tool, runs, calls, isFirst } = site;
  const values = calls.map(({ input }) => argumentOf(input, field, tool));
  const given = values.filter((value) => value !== undefined);
  const varies = distinct(values).length > 1;
  const asked = runs.every(({ trace }, at) => mentions(trace.request, values[at]));
  const sources = sourcesOf(site, field, values);
  const everywhere = sources.filter(({ matching }) => matching.length === runs.length).map(({ ref }) => ref);
  const source = everywhere.find(({ $ }) => $.startsWith("input")) ?? (asked && varies ? undefined : everywhere[0]);

  if (given.length === 0) return { from: "nowhere" };
  if (source) return { from: "mapping", mapping: source as Mapping };
  if (asked) return { from: "input", values };
  if (!varies && !keyOf(values[0]).includes('"$"'))
    return site.isGeneral(field, values[0])
      ? { from: "mapping", mapping: values[0] as Mapping }
      : { from: "input", values };

  const { enum: choices, const: fixed, format, pattern } = tool.fields[field] ?? {};
  const isText = given.every((value) => typeof value === "string") && !choices && !fixed && !format && !pattern;
  const optional = tool.required ? !tool.required.includes(field) : given.length < values.length;
  const [best] = sources.sort((a, b) => b.matching.length - a.matching.length);
  const isCopied = runs.some(
    (run, at) =>
      values[at] !== undefined &&
      (best?.matching.includes(run) || (/\d/.test(String(values[at])) && mentions(run.trace.request, values[at]))),
  );
  if (isText && optional && !isCopied) return { from: "nowhere" };
  if (isFirst && given.length === values.length) return { from: "input", values };
  if (
    isText &&
    given.length === values.length &&
    given.every((value) => /\s/.test(String(value))) &&
    distinct(values).length > values.length / 2
  )
    return { from: "judgement" };

  const [alike = []] = groupsOf(runs, (run) => values[runs.indexOf(run)]);
  const mentioned = runs.filter(({ trace }, at) => mentions(trace.request, values[at]));
  const [largest = []] = [best?.matching ?? [], alike, mentioned].sort((a, b) => b.length - a.length);
  if (largest.length < 2 || largest.length === runs.length) return { from: "unknown" };
  return { from: "either", groups: [largest, runs.filter((run) => !largest.includes(run))] };
}

/** The places that held the value in some runs, latest first, and one of the field's own name before any other. */
function sourcesOf({ runs, observables }: CallSite, field: string, values: readonly unknown[]) {
  const sample = values.find((value) => value !== undefined);
  // A flag or a small number turns up in results by chance.
  const telling = typeof sample === "boolean" ? false : distinct(values).length > 2 || typeof sample !== "number";
  const places = observables.filter(({ each, name, shape }) => !each && !shape?.matches && (telling || name === field));
  const unconverted = places.filter(({ ref }) => !ref.as || ref.pattern);
  const sorted = unconverted.reverse().sort((a, b) => Number(b.name === field) - Number(a.name === field));
  return sorted.flatMap(({ ref }) => {
    const converted: Reference = { ...ref, as: typeof sample === "string" ? "text" : "number" };
    const matchesOf = (candidate: Reference) => ({
      ref: candidate,
      matching: runs.filter(
        (run, at) => values[at] !== undefined && keyOf(resolve(candidate, run)) === keyOf(values[at]),
      ),
    });
    return [matchesOf(ref), matchesOf(converted)].filter(({ matching }) => matching.length > 0);
  });
}
