/** How a workflow in JSON names the values that its steps read. */
import { z } from "zod";
import { readJson } from "../../agent/engine.ts";
import type { Scope } from "./flow.ts";
import { isNumber, slotsIn } from "./text-pattern.ts";

export const reference = z.strictObject({
  /** A path such as `steps.lookup.total`. It reads into JSON text too, and `*` stands for each element of a list. */
  $: z.string(),
  /** Takes one slot, counted from 0, out of text that matches the pattern. */
  pattern: z.string().optional(),
  slot: z.number().int().min(0).optional(),
  as: z.enum(["text", "number"]).optional(),
});

export type Reference = z.output<typeof reference>;

/** Any JSON, in which each reference stands for its value. */
export const mapping = z.json();
export type Mapping = z.output<typeof mapping>;

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** Every object with a `$` in a mapping, whether or not it is a valid reference. */
export function referencesIn(value: unknown): object[] {
  if (!isObject(value)) return [];
  return "$" in value ? [value] : Object.values(value).flatMap(referencesIn);
}

/** The mapping with each reference replaced by its value. A value that is not there is undefined. */
export function resolve(value: unknown, scope: Scope): unknown {
  if (!isObject(value)) return value;
  if ("$" in value) return read(value as Reference, scope);
  if (Array.isArray(value)) return value.map((inner) => resolve(inner, scope));
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, resolve(inner, scope)]));
}

function read({ $, pattern, slot = 0, as }: Reference, scope: Scope): unknown {
  const found = valueAt(scope, $.split("."));
  const value = pattern === undefined ? found : slotsIn(pattern, found)?.[slot];
  if (as === "text" && (typeof value === "number" || typeof value === "bigint")) return String(value);
  if (as !== "number" || typeof value !== "string") return value;
  const number = isNumber(value) ? Number(value) : Number.NaN;
  // Digits that a number cannot hold exactly stay text, which no tool takes for an amount.
  return value.replace(/\D/g, "").length <= 15 && !Number.isNaN(number) ? number : value;
}

function valueAt(value: unknown, path: readonly string[]): unknown {
  const [key, ...rest] = path;
  if (key === undefined) return value;
  const container = unpacked(value);
  if (key !== "*") return valueAt(fieldOf(container, key), rest);
  if (!Array.isArray(container)) return [];
  const found = container.map((element) => valueAt(element, rest));
  return rest.includes("*") ? found.flat() : found;
}

/** The data in JSON text, as an MCP tool returns it, and any other value as it is. */
export function unpacked(value: unknown): unknown {
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return value;
  try {
    return readJson(value, { inexact: "text" });
  } catch {
    return value;
  }
}

export function fieldOf(value: unknown, key: string): unknown {
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}
