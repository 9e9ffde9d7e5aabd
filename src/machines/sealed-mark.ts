/**
 * How a sealed value is recognised. Being frozen is no proof, since an app may freeze anything, so `seal` marks its
 * copies with a private field that no other code can see or forge. The field holds the value's measure: twice its
 * depth, plus `RICH` if it holds anything that JSON lacks. Encoders pass over a value that is known to be plain JSON.
 */
import { types } from "node:util";

export const UNSEALED = -1;
export const RICH = 1;

class Given {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: a subclass then puts its private field on `target`
    return target;
  }
}

class Mark extends Given {
  readonly #measure: number;

  constructor(target: object, measure: number) {
    super(target);
    this.#measure = measure;
  }

  static read(value: object): number {
    return #measure in value ? value.#measure : UNSEALED;
  }
}

/** `partsMeasure` is what `measureWith` gave for the value's parts. */
export function markSealed<T extends object>(value: T, partsMeasure: number): T {
  new Mark(value, partsMeasure + 2);
  // JavaScript cannot freeze bytes.
  return ArrayBuffer.isView(value) ? value : Object.freeze(value);
}

export const measureOf: (value: object) => number = Mark.read;

/** Takes one more sealed part into the measure of a value's parts. */
export function measureWith(measure: number, part: unknown): number {
  if (typeof part !== "object" || part === null) return isJsonScalar(part) ? measure : measure | RICH;
  const own = measureOf(part);
  return Math.max(measure, own) | ((measure | own) & RICH);
}

export function isSealedJson(value: object): boolean {
  return (measureOf(value) & RICH) === 0;
}

export function isJsonScalar(value: unknown): boolean {
  return typeof value === "string" || typeof value === "boolean" || value === null || Number.isFinite(value);
}

function refusing(methods: readonly string[]): PropertyDescriptorMap {
  const value = (): never => {
    throw new TypeError("A stored value cannot be changed in place. Make a copy, and store that.");
  };
  return Object.fromEntries(methods.map((name) => [name, { value }]));
}

const DATE_LOCKS = refusing(Object.getOwnPropertyNames(Date.prototype).filter((name) => name.startsWith("set")));
const MAP_LOCKS = refusing(["set", "delete", "clear"]);
const SET_LOCKS = refusing(["add", "delete", "clear"]);

/** Freezing does not stop the methods that change a Date, a Map or a Set, so these are hidden by ones that throw. */
export function readOnly<T extends Date | Map<unknown, unknown> | Set<unknown>>(value: T): T {
  return Object.defineProperties(value, types.isDate(value) ? DATE_LOCKS : types.isMap(value) ? MAP_LOCKS : SET_LOCKS);
}
