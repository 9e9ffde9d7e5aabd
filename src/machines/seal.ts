/**
 * Every value that a session stores goes through `seal`. What comes out equals what storage would give back, so a
 * session behaves the same whether or not it was reloaded, and no handler can change stored state in place.
 */
import { isDeepStrictEqual, types } from "node:util";
import { LIMITS } from "./limits.ts";
import { messageOf, Problem } from "./problem.ts";
import { depthIn, markSealed, measureOf, measureWith, RICH, readOnly, UNSEALED } from "./sealed-mark.ts";

/** Records wrap values that are as deep as the limit, so the whole may be deeper than any one value. */
const MAX_RECORD_DEPTH = 2 * LIMITS.jsonDepth;

/**
 * Returns a frozen copy that can be stored, or throws. It keeps JSON, Date, BigInt, Map, Set and bytes. An instance of
 * another class becomes plain data, as in JSON, and half a surrogate pair becomes U+FFFD. Sealed parts are shared.
 *
 * @example
 * seal({ due: new Date(0), cents: 5n }); // equal to its argument, and frozen
 */
export function seal<T>(value: T, depth = 0): T {
  return sealAt(value, depth, false) as T;
}

/** Like `seal`, but refuses an instance of another class, whose methods the value's type would still promise. */
export function sealExactly<T>(value: T): T {
  return sealAt(value, 0, true) as T;
}

/**
 * Seals the result of an action that has happened, which must go on record whatever it returned. A note stands in for
 * each field that cannot be stored. It throws only for a generator, whose body has not run.
 */
export function sealResult(result: unknown): unknown {
  if (types.isGeneratorObject(result)) throw new TypeError("It returned a generator, which has not been run.");
  try {
    return seal(result, 4);
  } catch (error) {
    try {
      if (!isPlainObject(result)) return noteOn(error);
      return seal(Object.fromEntries(Object.keys(result).map((key) => [key, sealField(result, key)])), 4);
    } catch {
      return noteOn(error);
    }
  }
}

function sealField(holder: Record<string, unknown>, key: string): unknown {
  try {
    return seal(holder[key], 5);
  } catch (error) {
    return noteOn(error);
  }
}

function noteOn(error: unknown): string {
  return `[Left out: ${messageOf(error).slice(0, 200)}]`;
}

function sealAt(value: unknown, depth: number, exact: boolean): unknown {
  if (typeof value === "string") return wellFormed(value);
  // Adding zero turns -0, which JSON cannot carry, into 0.
  if (typeof value === "number") return value + 0;
  if (typeof value === "function" || typeof value === "symbol") throw unstorable(typeof value);
  if (typeof value !== "object" || value === null) return value;
  const measure = measureOf(value);
  if (measure !== UNSEALED && depth + depthIn(measure) <= MAX_RECORD_DEPTH) return value;
  if (measure !== UNSEALED || depth >= LIMITS.jsonDepth) {
    throw new Problem("too_large", `Data may be nested at most ${LIMITS.jsonDepth} levels deep, with no cycle.`);
  }
  if (Array.isArray(value)) return sealList(value, depth, exact);
  if (!isPlainObject(value)) {
    const rich = sealRich(value, depth, exact);
    if (rich) return rich;
    if (exact) throw unstorable(classOf(value));
    if (!("toJSON" in value)) return sealAt(plainFormOf(value), depth, exact);
  }
  if (Symbol.iterator in value && !("toJSON" in value)) throw unstorable("collection of this kind");
  const { toJSON } = value as { toJSON?: unknown };
  if (typeof toJSON === "function") return sealAt(toJSON.call(value), depth + 1, exact);
  return sealFields(value as Record<string, unknown>, depth, exact);
}

/** An instance of a class as plain data. It throws for one whose content is not in its fields, and so would be lost. */
function plainFormOf(instance: object): unknown {
  if (instance instanceof Error) return { ...instance, name: instance.name, message: instance.message };
  if (types.isRegExp(instance)) return String(instance);
  const holdsMore = [Symbol.iterator, Symbol.asyncIterator, "then", "byteLength"].some((key) => key in instance);
  const fields: Record<string, unknown> = {};
  for (const key in instance)
    Object.defineProperty(fields, key, { value: Reflect.get(instance, key), enumerable: true });
  // Some parsers make their empty objects from a prototype of their own, which has no constructor.
  if (holdsMore || (Object.keys(fields).length === 0 && (instance.constructor ?? Object) !== Object))
    throw unstorable(classOf(instance));
  return fields;
}

function classOf(instance: object): string {
  return instance.constructor?.name || "generator";
}

function sealFields(fields: Record<string, unknown>, depth: number, exact: boolean): object {
  const copy: Record<string, unknown> = {};
  let measure = 0;
  for (const key in fields) {
    const given = fields[key];
    if (given === undefined) continue;
    const entry = sealAt(given, depth + 1, exact);
    if (entry === undefined) continue;
    measure = measureWith(measure, entry, key.length);
    if (key === "__proto__") Object.defineProperty(copy, key, { value: entry, enumerable: true });
    else copy[wellFormed(key)] = entry;
  }
  return markSealed(copy, measure);
}

function sealList(list: readonly unknown[], depth: number, exact: boolean): readonly unknown[] {
  const copy = [...list];
  let measure = 0;
  for (let at = 0; at < copy.length; at++) {
    copy[at] = sealAt(copy[at], depth + 1, exact);
    measure = measureWith(measure, copy[at], 0);
  }
  return markSealed(copy, measure);
}

/** Undefined for anything but a Date, a Map, a Set or bytes. */
function sealRich(value: object, depth: number, exact: boolean): object | undefined {
  if (types.isDate(value)) return markSealed(readOnly(new Date(value.getTime())), RICH);
  if (types.isUint8Array(value))
    return markSealed(Buffer.isBuffer(value) ? Buffer.from(value) : new Uint8Array(value), RICH);
  if (!types.isMap(value) && !types.isSet(value)) return undefined;
  const entries = sealList([...value], depth, exact);
  const copy = types.isMap(value) ? new Map(entries as [unknown, unknown][]) : new Set(entries);
  return markSealed(readOnly(copy), measureOf(entries) | RICH);
}

function unstorable(what: string): TypeError {
  return new TypeError(`A ${what} cannot be stored. Use plain data, a Date, a BigInt, a Map, a Set or bytes.`);
}

/** Replaces each half of a surrogate pair that stands alone, which providers and databases refuse. */
export function wellFormed(text: string): string {
  return (text as string & { toWellFormed(): string }).toWellFormed();
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Whether two sealed values are equal. The order of an object's fields does not count. */
export function sameValue(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return false;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((x, at) => sameValue(x, b[at]));
  if (types.isDate(a)) return types.isDate(b) && Object.is(a.getTime(), b.getTime());
  if (!isPlainObject(a) || !isPlainObject(b)) return isDeepStrictEqual(a, b);
  let fields = 0;
  for (const key in a) {
    if (!Object.hasOwn(b, key) || !sameValue(a[key], b[key])) return false;
    fields++;
  }
  return fields === Object.keys(b).length;
}

/** `{ ...base, ...fields }`. A spread is several times slower on frozen objects of many shapes, as these are. */
export function merged<T extends object>(base: T, fields: Partial<T>): T {
  return Object.hasOwn(base, "__proto__") || Object.hasOwn(fields, "__proto__")
    ? { ...base, ...fields }
    : Object.assign({}, base, fields);
}

/** Undefined in place of an empty record. */
export function without<T>(
  entries: Readonly<Record<string, T>> | undefined,
  key: string,
): Record<string, T> | undefined {
  if (!entries) return undefined;
  let rest: Record<string, T> | undefined;
  for (const name in entries) {
    if (name === key) continue;
    rest ??= {};
    rest[name] = entries[name] as T;
  }
  return rest;
}

/** Undefined in place of an empty list. */
export function some<T>(list: T[]): T[] | undefined {
  return list.length > 0 ? list : undefined;
}
