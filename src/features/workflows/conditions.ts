/** The conditions of a workflow in JSON: what its branches choose by, and what its guards require. */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { jsonForm } from "../../agent/engine.ts";
import type { Scope } from "./flow.ts";
import { mapping, type Reference, resolve, unpacked } from "./mappings.ts";
import { slotsIn } from "./text-pattern.ts";

/** Every test that is given must hold. With none, the value must be truthy. A missing value counts as null. */
export const condition = z.strictObject({
  value: mapping,
  /** The value is a list, and the tests are of each element. */
  each: z.boolean().optional(),
  equals: mapping.optional(),
  oneOf: z.array(z.json()).optional(),
  noneOf: z.array(z.json()).optional(),
  atLeast: mapping.optional(),
  atMost: mapping.optional(),
  below: mapping.optional(),
  matches: z.string().optional(),
  type: z.array(z.enum(["null", "boolean", "number", "string", "array", "object"])).optional(),
  /** An object has no fields but these. */
  fields: z.array(z.string()).optional(),
});

export type Condition = z.output<typeof condition>;
export type JsonType = NonNullable<Condition["type"]>[number];

export function typeOf(value: unknown): JsonType {
  if (value === undefined || value === null) return "null";
  return Array.isArray(value) ? "array" : (typeof value as JsonType);
}

export function holds({ value, each, ...tests }: Condition, scope: Scope): boolean {
  const read = (given: unknown): unknown => jsonForm(resolve(given, scope) ?? null);
  const { equals, oneOf, noneOf, atLeast, atMost, below, matches, type, fields } = tests;
  const passes = (found: unknown): boolean => {
    if (Object.values(tests).every((test) => test === undefined)) return Boolean(found);
    const isIn = (list: readonly unknown[]): boolean => list.some((listed) => isDeepStrictEqual(listed, found));
    const compares = (bound: unknown, test: (a: number, b: number) => boolean): boolean => {
      const limit = bound === undefined ? undefined : read(bound);
      return bound === undefined || (typeof found === "number" && typeof limit === "number" && test(found, limit));
    };
    const data = fields || type ? unpacked(found) : found;
    return (
      (equals === undefined || isDeepStrictEqual(found, read(equals))) &&
      (!oneOf || isIn(oneOf)) &&
      (!noneOf || !isIn(noneOf)) &&
      compares(atLeast, (a, b) => a >= b) &&
      compares(atMost, (a, b) => a <= b) &&
      compares(below, (a, b) => a < b) &&
      (matches === undefined || slotsIn(matches, found) !== undefined) &&
      (!type || type.includes(typeOf(data))) &&
      (!fields || typeOf(data) !== "object" || Object.keys(data as object).every((key) => fields.includes(key)))
    );
  };
  const found = read(value);
  return each ? Array.isArray(found) && found.every(passes) : passes(found);
}

/** What a condition is about, such as `steps.lookup.total`. It holds no value. */
export function subjectOf(value: unknown): string {
  const { $, slot } = (value ?? {}) as Partial<Reference>;
  if ($ === undefined) return JSON.stringify(value);
  return slot === undefined ? $ : `${$}[${slot}]`;
}

/** The condition in words, such as "steps.lookup.total is at most 500". */
export function describeCondition(given: Condition): string {
  const { value, each, equals, oneOf, noneOf, atLeast, atMost, below, matches, type, fields } = given;
  const listed = (list: readonly unknown[]): string => list.map((one) => JSON.stringify(one)).join(" or ");
  const tests = [
    equals !== undefined && `equals ${subjectOf(equals)}`,
    oneOf && `is ${listed(oneOf)}`,
    noneOf && `is not ${listed(noneOf)}`,
    atLeast !== undefined && `is at least ${subjectOf(atLeast)}`,
    atMost !== undefined && `is at most ${subjectOf(atMost)}`,
    below !== undefined && `is below ${subjectOf(below)}`,
    matches !== undefined && `reads "${matches}"`,
    type && `is of type ${type.join(" or ")}`,
    fields && `has no fields but ${fields.join(", ")}`,
  ];
  return `${each ? "each " : ""}${subjectOf(value)} ${tests.filter(Boolean).join(" and ") || "is true"}`;
}
