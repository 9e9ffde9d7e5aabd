/**
 * How a sealed value is recognised. Being frozen is no proof, since an app may freeze anything, so `seal` marks its
 * copies with a private field that no other code can see or forge. The field holds the value's measure, one small
 * integer from which encoders learn, without walking the value, whether it can be written as it is:
 *
 *     bit 0       it holds something that JSON lacks
 *     bit 1       it holds text that the store keeps by reference
 *     bits 2-9    its depth
 *     bits 10-29  about how many characters its JSON has, up to `MAX_SIZE`
 */
import { types } from "node:util";

export const UNSEALED = -1;
export const RICH = 1;
const BY_REFERENCE = 2;
const FLAGS = RICH | BY_REFERENCE;
const ONE_LEVEL = 1 << 2;
const DEPTH = 0xff * ONE_LEVEL;
const SIZE_SHIFT = 10;
const MAX_SIZE = 0xf_ffff;
/** The store keeps text of this length once per session, under its hash. */
const LARGE_TEXT = 512;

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
  new Mark(value, partsMeasure + ONE_LEVEL);
  // JavaScript cannot freeze bytes.
  return ArrayBuffer.isView(value) ? value : Object.freeze(value);
}

export const measureOf: (value: object) => number = Mark.read;

/** Takes one more sealed part, under a key of this length, into the measure of a value's parts. */
export function measureWith(measure: number, part: unknown, keyLength: number): number {
  const own = typeof part === "object" && part !== null ? measureOf(part) : measureOfScalar(part);
  const size = Math.min(MAX_SIZE, (measure >> SIZE_SHIFT) + (own >> SIZE_SHIFT) + keyLength + 3);
  return (size << SIZE_SHIFT) | Math.max(measure & DEPTH, own & DEPTH) | ((measure | own) & FLAGS);
}

function measureOfScalar(value: unknown): number {
  if (typeof value !== "string") return (5 << SIZE_SHIFT) | (isJsonScalar(value) ? 0 : RICH);
  return (Math.min(value.length, MAX_SIZE) << SIZE_SHIFT) | (isKeptByReference(value) ? BY_REFERENCE : 0);
}

export function depthIn(measure: number): number {
  return (measure & DEPTH) / ONE_LEVEL;
}

/** Text that begins as a reference does becomes a real one, so that it stays text. */
export function isKeptByReference(text: string): boolean {
  return text.length >= LARGE_TEXT || text.charCodeAt(0) === 1;
}

/** About how long a value's JSON is, if it is sealed and holds only JSON and short texts. Otherwise Infinity. */
export function plainSizeOf(value: object): number {
  const measure = measureOf(value);
  return (measure & FLAGS) === 0 ? measure >> SIZE_SHIFT : Number.POSITIVE_INFINITY;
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
