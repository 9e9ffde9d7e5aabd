/** JSON as people, models and other programs meet it: read without rounding, and written in one documented form. */
import { types } from "node:util";
import { LIMITS } from "./limits.ts";
import { isDeeper } from "./nesting.ts";
import { messageOf, Problem } from "./problem.ts";
import { wellFormed } from "./seal.ts";
import { isSealedJson } from "./sealed-mark.ts";
import { base64Of } from "./wire.ts";

/** What `jsonForm` makes of a type. */
export type JsonForm<T> = T extends string | number | boolean | null | undefined
  ? T
  : T extends Date | bigint | Uint8Array
    ? string
    : T extends ReadonlyMap<infer Key, infer Value>
      ? [JsonForm<Key>, JsonForm<Value>][]
      : T extends ReadonlySet<infer Member>
        ? JsonForm<Member>[]
        : T extends object
          ? { [Field in keyof T]: JsonForm<T[Field]> }
          : T;

/** Far past any stored value, so only a cycle gets here. */
const MAX_WRITTEN_DEPTH = 4 * LIMITS.jsonDepth;

/**
 * A value as plain JSON data. A Date becomes ISO text, a BigInt the text of its digits, a Set a list, a Map a list of
 * `[key, value]` pairs, and bytes base64. What needs no change is shared, not copied.
 *
 * @example
 * jsonForm({ id: 5n, tags: new Set(["a"]) }); // { id: "5", tags: ["a"] }
 */
export function jsonForm<T>(value: T): JsonForm<T> {
  return formOf(value, String, 0) as JsonForm<T>;
}

/** `JSON.stringify` of the value's `jsonForm`. */
export function writeJson(value: unknown, indent?: number): string {
  return JSON.stringify(jsonForm(value), null, indent) ?? "null";
}

/** Like `writeJson`, but a BigInt is a bare number again, for handing on what `readJson` read. */
export function writeExactJson(value: unknown): string {
  const write = (part: unknown): string => {
    if (typeof part === "bigint") return String(part);
    if (typeof part !== "object" || part === null) return JSON.stringify(part) ?? "null";
    if (Array.isArray(part)) return `[${part.map(write).join()}]`;
    const fields = Object.entries(part).filter(([, field]) => field !== undefined);
    return `{${fields.map(([key, field]) => `${JSON.stringify(key)}:${write(field)}`).join()}}`;
  };
  return write(formOf(value, (integer) => integer, 0));
}

function formOf(value: unknown, ofBigInt: (integer: bigint) => unknown, depth: number): unknown {
  if (typeof value === "string") return wellFormed(value);
  if (typeof value === "bigint") return ofBigInt(value);
  if (typeof value === "number") return Number.isFinite(value) ? value : null;
  if (typeof value !== "object" || value === null || isSealedJson(value)) return value;
  if (depth > MAX_WRITTEN_DEPTH) throw new TypeError("A value with a cycle has no JSON form.");
  if (Array.isArray(value)) {
    let copy: unknown[] | undefined;
    for (let at = 0; at < value.length; at++) {
      const form = formOf(value[at], ofBigInt, depth + 1) ?? null;
      if (form === value[at]) continue;
      copy ??= [...value];
      copy[at] = form;
    }
    return copy ?? value;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) {
    if (types.isUint8Array(value)) return base64Of(value);
    if (types.isMap(value) || types.isSet(value)) return formOf([...value], ofBigInt, depth + 1);
  }
  const fields = value as Record<string, unknown>;
  if (typeof fields.toJSON === "function") return formOf(fields.toJSON(), ofBigInt, depth + 1);
  let copy: Record<string, unknown> | undefined;
  for (const key in fields) {
    const field = fields[key];
    const form = formOf(field, ofBigInt, depth + 1);
    if (form === field) continue;
    copy ??= { ...fields };
    copy[key] = form;
  }
  return copy ?? value;
}

export interface ReadOptions {
  /** What becomes of a decimal with more digits than a JavaScript number holds. The default is to refuse it. */
  readonly inexact?: "refuse" | "text";
}

/** A number with up to 15 digits and no exponent always survives. Most JSON has no other, and is parsed only once. */
const MAY_ROUND = /[:,[]\s*-?(?:[\d.]{16}|[\d.]+[eE])|^\s*[-\d]/;
const TEXT_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
/** Converting digits to a BigInt and back takes more than linear time. */
const MAX_INTEGER_DIGITS = 1_000;

/**
 * Parses JSON from outside, and never rounds a number. An integer beyond `Number.MAX_SAFE_INTEGER` becomes a BigInt.
 * It throws a `Problem` for text that is not JSON, is nested too deeply, or has a decimal that would lose digits.
 *
 * @example
 * readJson('{"id": 9007199254740993}'); // { id: 9007199254740993n }
 */
export function readJson(text: string, { inexact = "refuse" }: ReadOptions = {}): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Problem("invalid_request", `It is not valid JSON: ${messageOf(error)}`);
  }
  if (isDeeper(value, LIMITS.jsonDepth))
    throw new Problem("too_large", `JSON may be nested at most ${LIMITS.jsonDepth} levels deep.`);
  if (!MAY_ROUND.test(text)) return value;
  // `JSON.parse` does not show a number's digits. So the numbers that it rounded are put in quotes and the text is
  // parsed again: wherever the first result has a number and the second has text, that text is the number's digits.
  const quoted = text.replace(TEXT_OR_NUMBER, (token) =>
    token.startsWith('"') || isExact(token) ? token : `"${token}"`,
  );
  return quoted.length === text.length ? value : withDigits(value, JSON.parse(quoted), [], inexact);
}

function withDigits(rounded: unknown, quoted: unknown, path: string[], inexact: ReadOptions["inexact"]): unknown {
  if (typeof rounded === "number" && typeof quoted === "string") {
    if (/^-?\d+$/.test(quoted) && quoted.length <= MAX_INTEGER_DIGITS) return BigInt(quoted);
    if (inexact === "text") return quoted;
    const place = path.length > 0 ? ` at ${path.join(".").slice(0, 200)}` : "";
    throw new Problem("invalid_request", `The number${place} cannot be held without rounding. Send it as text.`);
  }
  if (typeof quoted !== "object" || quoted === null) return quoted;
  const [before, parts] = [rounded, quoted] as [Record<string, unknown>, Record<string, unknown>];
  for (const key of Object.keys(parts)) {
    path.push(key);
    parts[key] = withDigits(before[key], parts[key], path, inexact);
    path.pop();
  }
  return parts;
}

/** Whether the number that a literal is read as would be written with the same value again. */
export function isExact(literal: string): boolean {
  const number = Number(literal);
  if (/^[+-]?\d+$/.test(literal)) return Number.isSafeInteger(number);
  return Number.isFinite(number) && significantDigits(literal) === significantDigits(String(number));
}

/** The nearest double differs from a literal by less than a factor of ten, so equal digits mean an equal value. */
function significantDigits(literal: string): string {
  const [mantissa = ""] = literal.split(/e/i);
  return /[1-9](?:\d*[1-9])?/.exec(mantissa.replace(".", ""))?.[0] ?? "";
}
