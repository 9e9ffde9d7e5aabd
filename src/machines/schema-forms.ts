/** Lets a schema that asks for a Date, a BigInt, a Map, a Set or bytes take the JSON form in which they are sent. */

import { z } from "zod";
import { isExact } from "./json.ts";
import { isPlainObject } from "./seal.ts";

type Schema = z.core.$ZodType;

const ISO_DATE = z.union([z.iso.datetime({ offset: true }), z.iso.date()]);
const BASE64 = z.base64();
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const DIGITS = /^-?\d{1,1000}$/;

function definitionOf(schema: Schema): z.core.$ZodTypes["_zod"]["def"] {
  return (schema as z.core.$ZodTypes)._zod.def;
}

/** A schema and all that it is made of, each once. */
export function schemasWithin(schema: Schema): Set<Schema> {
  const found = new Set([schema]);
  for (const each of found) {
    const definition = definitionOf(each);
    if (definition.type === "lazy") found.add((each as z.core.$ZodLazy)._zod.innerType);
    // A default is a getter that runs the app's code, and no default is a schema.
    const names = Object.keys(definition).filter((name) => name !== "defaultValue");
    const parts = names.flatMap((name) => {
      const part: unknown = Reflect.get(definition, name);
      return name === "shape" ? Object.values(part as object) : part;
    });
    for (const part of parts) if (part instanceof z.core.$ZodType) found.add(part);
    // A getter that builds a new schema on each call would have no end.
    if (found.size > 10_000) break;
  }
  return found;
}

function bytesClassOf(schema: Schema): unknown {
  const { Class } = schema._zod.bag;
  return Class === Uint8Array || Class === Buffer ? Class : undefined;
}

function coercesToNumber(schema: Schema): boolean {
  const definition = definitionOf(schema);
  return definition.type === "number" && definition.coerce === true;
}

function wouldRound(value: unknown): never {
  throw new RangeError(`The number ${String(value).slice(0, 40)} cannot be taken without rounding.`);
}

const takesRichValues = new WeakMap<Schema, boolean>();

function takesRich(schema: Schema): boolean {
  let takes = takesRichValues.get(schema);
  if (takes === undefined) {
    const isRich = (part: Schema): boolean =>
      /^(date|bigint|map|set)$/.test(part._zod.def.type) || !!bytesClassOf(part) || coercesToNumber(part);
    takes = [...schemasWithin(schema)].some(isRich);
    takesRichValues.set(schema, takes);
  }
  return takes;
}

/**
 * Turns JSON forms into what the schema asks for, and throws for a number that a coercion would round. Anything else is
 * left as it is, for the schema to judge.
 */
export function fromJsonForm(schema: Schema, value: unknown): unknown {
  if (!takesRich(schema)) return value;
  const definition = definitionOf(schema);
  if ("innerType" in definition) return fromJsonForm(definition.innerType, value);
  switch (definition.type) {
    case "date":
      return ISO_DATE.safeParse(value).success ? new Date(value as string) : value;
    case "number": {
      const digits = typeof value === "bigint" || typeof value === "string" ? String(value).trim() : "";
      return DECIMAL.test(digits) && !isExact(digits) ? wouldRound(value) : value;
    }
    case "bigint":
      // Past 2^53, a number stands for many integers, and `z.coerce.bigint()` would pick one that was not written.
      if (definition.coerce && Number.isInteger(value) && !Number.isSafeInteger(value)) return wouldRound(value);
      return Number.isSafeInteger(value) || (typeof value === "string" && DIGITS.test(value))
        ? BigInt(value as string | number)
        : value;
    case "custom": {
      if (!bytesClassOf(schema) || !BASE64.safeParse(value).success) return value;
      const bytes = Buffer.from(value as string, "base64");
      return bytesClassOf(schema) === Buffer ? bytes : new Uint8Array(bytes);
    }
    case "set":
      return Array.isArray(value) ? new Set(value.map((member) => fromJsonForm(definition.valueType, member))) : value;
    case "map": {
      if (!Array.isArray(value) || !value.every((pair) => Array.isArray(pair) && pair.length === 2)) return value;
      const { keyType, valueType } = definition;
      return new Map(value.map(([key, entry]) => [fromJsonForm(keyType, key), fromJsonForm(valueType, entry)]));
    }
    case "array":
      return Array.isArray(value) ? value.map((element) => fromJsonForm(definition.element, element)) : value;
    case "tuple":
      return Array.isArray(value)
        ? value.map((part, at) => orAsIs(definition.items[at] ?? definition.rest, part))
        : value;
    case "object":
      return eachField(value, (key) =>
        Object.hasOwn(definition.shape, key) ? definition.shape[key] : definition.catchall,
      );
    case "record":
      return eachField(value, () => definition.valueType);
    case "pipe":
      return fromJsonForm(definition.in, value);
    case "lazy":
      return fromJsonForm((schema as z.core.$ZodLazy)._zod.innerType, value);
    case "intersection":
      return fromJsonForm(definition.right, fromJsonForm(definition.left, value));
    case "union":
      // As zod itself does, this takes the first option that fits.
      for (const option of definition.options) {
        if (!mayBeOption(definition, option, value)) continue;
        if ("discriminator" in definition) return fromJsonForm(option, value);
        const candidate = fromJsonForm(option, value);
        if (z.safeParse(option, candidate).success) return candidate;
      }
  }
  return value;
}

function mayBeOption(union: object, option: Schema, value: unknown): boolean {
  if (!("discriminator" in union)) return true;
  const key = union.discriminator as string;
  return isPlainObject(value) && option._zod.propValues?.[key]?.has(value[key] as string) === true;
}

function orAsIs(schema: Schema | null | undefined, value: unknown): unknown {
  return schema ? fromJsonForm(schema, value) : value;
}

function eachField(value: unknown, schemaOf: (key: string) => Schema | undefined): unknown {
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, orAsIs(schemaOf(key), field)]));
}

/** The JSON Schema of a rich type's JSON form; undefined for any other type. `describe` gives that of a part. */
export function jsonFormSchema(schema: Schema, describe: (part: z.ZodType) => object): object | undefined {
  const definition = definitionOf(schema);
  // A part that holds its own Map or Set again is left open, since describing it would have no end.
  const part = (inner: Schema): object => (schemasWithin(inner).has(schema) ? {} : describe(inner as z.ZodType));
  if (definition.type === "date") return { type: "string", format: "date-time" };
  if (definition.type === "bigint") return { type: "string", pattern: "^-?[0-9]+$" };
  if (definition.type === "set") return { type: "array", items: part(definition.valueType) };
  if (definition.type !== "map")
    return bytesClassOf(schema) ? { type: "string", contentEncoding: "base64" } : undefined;
  const items = { anyOf: [part(definition.keyType), part(definition.valueType)] };
  return { type: "array", items: { type: "array", description: "[key, value]", items, minItems: 2, maxItems: 2 } };
}
