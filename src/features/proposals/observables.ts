/** The values that a workflow could read at some point: each field of its input and of the results so far. */
import { type Condition, typeOf } from "../workflows/conditions.ts";
import type { Scope } from "../workflows/flow.ts";
import { type Reference, resolve, unpacked } from "../workflows/mappings.ts";
import { isNumber, isSlot } from "../workflows/text-pattern.ts";
import { patternOf } from "./text-template.ts";
import { distinct, type Trace } from "./trace.ts";

const MAX_DEPTH = 6;
const MAX_VALUES = 400;
const MAX_FIELDS = 64;
const MAX_INDEXED = 3;

/** A run, with what the workflow's steps would have had as their results in it. */
export interface Sample extends Scope {
  readonly trace: Trace;
  readonly input: { readonly fields: Record<string, unknown> };
  readonly steps: Record<string, unknown>;
}

export interface Observable {
  readonly ref: Reference;
  /** It stands for every element of a list. */
  readonly each?: true;
  /** The field that holds it. */
  readonly name: string;
  /** For an object, a list or a text with slots, the shape that it had in every run. Its parts are observables too. */
  readonly shape?: Omit<Condition, "value">;
}

/** The observable's one value in a run, or all of them for a list. A value that is not there is null. */
export function valuesOf({ ref, each }: Pick<Observable, "ref" | "each">, sample: Sample): unknown[] {
  const found = resolve(ref, sample);
  return (each ? (found as unknown[]) : [found]).map((value) => value ?? null);
}

/** Whether the run got far enough to have the value at all. */
export function hasSource({ $ }: Reference, { input, steps }: Sample): boolean {
  const [root, first = "", second = ""] = $.split(".");
  return root === "steps" ? Object.hasOwn(steps, first) : input.fields[second] !== undefined;
}

/** What is under these paths in all these runs. Words in `open` are read out of texts even if they never changed. */
export function observablesOf(
  paths: readonly string[],
  runs: readonly Sample[],
  open: ReadonlySet<string>,
): Observable[] {
  const found: Observable[] = [];

  function visit(path: string, name: string, depth: number): void {
    if (found.length >= MAX_VALUES) return;
    const place = { ref: { $: path }, name, each: path.split(".").includes("*") || undefined };
    const raw = runs.flatMap((run) => valuesOf(place, run));
    const values = raw.map(unpacked);
    const type = distinct(values.map(typeOf));
    const lists = values.filter((value) => Array.isArray(value));
    const objects = values.filter((value) => typeOf(value) === "object") as object[];
    if (raw.length === 0) return;
    if (lists.length === 0 && objects.length === 0) {
      visitLeaf(place, raw);
      return;
    }

    const keys = distinct(objects.flatMap(Object.keys));
    // Far more keys in all than in any one run: they are ids, and not fields.
    const isRecord =
      keys.length > Math.min(MAX_FIELDS, 8 + 2 * Math.max(0, ...objects.map((one) => Object.keys(one).length)));
    found.push({ ...place, shape: { type, fields: objects.length > 0 && !isRecord ? keys : undefined } });
    if (depth >= MAX_DEPTH) return;
    for (const key of isRecord ? [] : keys) if (/^[^.*]+$/.test(key)) visit(`${path}.${key}`, key, depth + 1);
    if (lists.length === 0) return;
    visit(`${path}.length`, "length", depth + 1);
    const [length = 0, ...others] = distinct(lists.map((list) => list.length));
    if (others.length > 0 || length > MAX_INDEXED || place.each) visit(`${path}.*`, name, depth + 1);
    else for (let at = 0; at < length; at++) visit(`${path}.${at}`, name, depth + 1);
  }

  function visitLeaf(place: Observable, values: readonly unknown[]): void {
    found.push(place);
    const texts = values.filter((value) => typeof value === "string");
    if (place.each || texts.length < values.length) return;
    if (texts.every(isNumber)) found.push({ ...place, ref: { ...place.ref, as: "number" } });
    const pattern = distinct(texts).length > 1 ? patternOf(distinct(texts), open) : undefined;
    if (pattern === undefined) return;
    found.push({ ...place, shape: { matches: pattern } });
    const parts = pattern.split(" ");
    let slot = 0;
    for (const [at, part] of parts.entries()) {
      if (!isSlot(part)) continue;
      const ref = { ...place.ref, pattern, slot: slot++ };
      const name = parts.slice(0, at).findLast((word) => /\p{L}/u.test(word)) ?? "";
      found.push({ ref: part === "{#}" ? { ...ref, as: "number" } : ref, name });
    }
  }

  for (const path of paths) visit(path, path.startsWith("input") ? (path.split(".").at(-1) ?? "") : "", 0);
  return found;
}
