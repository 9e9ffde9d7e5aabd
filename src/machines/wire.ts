/**
 * Lossless JSON for the values that JSON lacks. Each becomes a list that begins with a tag, as in `["\u0001D", 0]` for
 * a Date. The store, the bus and exports all use these tags, so none of them may ever change its meaning.
 */
import { types } from "node:util";
import { isJsonScalar, isSealedJson } from "./sealed-mark.ts";

/** Begins every tag. Text of an app's that begins with it is escaped. */
export const MARK = "\u0001";

export type Tagged = [tag: string, ...parts: unknown[]];

/** The tagged form of one value, whose parts may need tags of their own. Undefined for a value that JSON has. */
export function tagged(value: unknown): Tagged | undefined {
  if (typeof value !== "object" || value === null) {
    if (value === undefined) return [`${MARK}U`];
    if (typeof value === "bigint") return [`${MARK}I`, String(value)];
    return typeof value === "number" && !Number.isFinite(value) ? [`${MARK}F`, String(value)] : undefined;
  }
  if (Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype) return undefined;
  if (types.isDate(value)) return [`${MARK}D`, value.getTime()];
  if (types.isMap(value)) return [`${MARK}M`, [...value]];
  if (types.isSet(value)) return [`${MARK}S`, [...value]];
  if (!types.isUint8Array(value)) return undefined;
  return [Buffer.isBuffer(value) ? `${MARK}B` : `${MARK}Y`, base64Of(value)];
}

export function base64Of({ buffer, byteOffset, byteLength }: Uint8Array): string {
  return Buffer.from(buffer, byteOffset, byteLength).toString("base64");
}

export function isTagged(value: unknown): value is Tagged {
  const tag: unknown = Array.isArray(value) && value[0];
  return typeof tag === "string" && tag.length === 2 && tag.startsWith(MARK);
}

/** The value that a tagged list stands for, once its parts have been restored. */
export function untagged([tag, part]: Tagged): unknown {
  switch (tag.charAt(1)) {
    case "U":
      return undefined;
    case "T":
      return MARK + String(part);
    case "I":
      return BigInt(part as string);
    case "F":
      return Number(part);
    case "D":
      return new Date(part as number);
    case "M":
      return new Map(part as [unknown, unknown][]);
    case "S":
      return new Set(part as unknown[]);
    case "B":
      return Buffer.from(part as string, "base64");
    case "Y":
      return new Uint8Array(Buffer.from(part as string, "base64"));
  }
  throw new Error(`A stored value has the unknown tag ${JSON.stringify(tag)}.`);
}

/** The only field of a value that holds tags. Plain data has no envelope, and so reads as it did in release 0.1.0. */
const ENVELOPE = `${MARK}tagged`;

/**
 * Returns data that `JSON.stringify` writes without loss, for `fromWire` to restore. Plain JSON is returned as it is.
 *
 * @example
 * fromWire(JSON.parse(JSON.stringify(toWire({ cents: 5n })))); // { cents: 5n }
 */
export function toWire(value: unknown): unknown {
  return value === undefined || (isJson(value) && !isEnvelope(value)) ? value : { [ENVELOPE]: withTags(value) };
}

export function fromWire(json: unknown): unknown {
  return isEnvelope(json) ? withoutTags(json[ENVELOPE]) : json;
}

/** A copy of a stored value that its receiver may change. */
export function copyOf<T>(value: T): T {
  return withoutTags(withTags(value)) as T;
}

function isEnvelope(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && ENVELOPE in value;
}

function isJson(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return isJsonScalar(value);
  if (isSealedJson(value)) return true;
  if (Array.isArray(value)) return value.every(isJson);
  if (tagged(value)) return false;
  for (const key in value) {
    const field = (value as Record<string, unknown>)[key];
    if (field !== undefined && !isJson(field)) return false;
  }
  return true;
}

function withTags(value: unknown): unknown {
  if (typeof value === "string") return value.startsWith(MARK) ? [`${MARK}T`, value.slice(1)] : value;
  const [tag, ...parts] = tagged(value) ?? [];
  // An invalid Date holds NaN, which takes a tag of its own here.
  return tag ? [tag, ...parts.map(withTags)] : mapParts(value, withTags);
}

function withoutTags(json: unknown): unknown {
  return isTagged(json) ? untagged([json[0], withoutTags(json[1])]) : mapParts(json, withoutTags);
}

function mapParts(value: unknown, map: (part: unknown) => unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((part) => map(part));
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields.map(([key, field]) => [key, map(field)]));
}
