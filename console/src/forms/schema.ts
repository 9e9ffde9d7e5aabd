import { fieldsOf } from "../words.ts";

/** The part of JSON Schema that forms read. Whatever else a schema demands, the server checks. */
export interface Schema {
  readonly type?: string | readonly string[];
  readonly title?: string;
  readonly description?: string;
  readonly default?: unknown;
  readonly const?: unknown;
  readonly enum?: readonly unknown[];
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly additionalProperties?: Schema | boolean;
  readonly required?: readonly string[];
  readonly items?: Schema;
  readonly anyOf?: readonly Schema[];
  readonly oneOf?: readonly Schema[];
  readonly minimum?: number;
  readonly maximum?: number;
  readonly minLength?: number;
  readonly maxLength?: number;
  readonly format?: string;
  readonly contentEncoding?: string;
  readonly contentMediaType?: string;

  readonly propertyNames?: Schema;
  // The rest is beyond JSON Schema, for the console's own forms.
  /** As an input takes it: it must match all of the text. */
  readonly wholePattern?: string;
  /** A line about each choice. */
  readonly notes?: ReadonlyMap<unknown, string>;
  /** The schema for a value, where it depends on one. */
  given?(value: unknown): Schema;
}

/** Unwraps a schema that also admits null, and turns a union of constants into a choice. */
export function simplified({ anyOf, oneOf, ...schema }: Schema): { schema: Schema; nullable: boolean } {
  const members = anyOf ?? oneOf ?? (Array.isArray(schema.type) ? schema.type.map((type) => ({ type })) : undefined);
  const others: readonly Schema[] = members?.filter(({ type }) => type !== "null") ?? [];
  const nullable = members !== undefined && others.length < members.length;
  if (others.length === 1) return { schema: { ...schema, ...others[0] }, nullable };
  const isChoice = others.length > 0 && others.every((member) => member.const !== undefined);
  return { schema: isChoice ? { ...schema, enum: others.map((member) => member.const) } : schema, nullable };
}

/** What a form holds before anyone has typed. */
export function initial(schema: Schema, required = true): unknown {
  const fixed = schema.const ?? schema.default;
  if (fixed !== undefined || !required) return fixed;
  if (simplified(schema).nullable) return null;
  if (schema.type === "array") return [];
  if (schema.type !== "object") return undefined;
  const parts = Object.entries(schema.properties ?? {});
  return Object.fromEntries(parts.map(([key, part]) => [key, initial(part, schema.required?.includes(key) ?? false)]));
}

/** A draft may hold a field that a deploy has since removed, which the form can neither show nor clear. */
export function withKnownFields(schema: Schema | undefined, value: unknown): unknown {
  const { properties, additionalProperties } = schema ?? {};
  if (!properties || additionalProperties !== false) return value;
  return Object.fromEntries(Object.entries(fieldsOf(value)).filter(([name]) => Object.hasOwn(properties, name)));
}

export function asksAnything(schema: Schema | undefined): schema is Schema {
  return schema !== undefined && (!schema.properties || Object.keys(schema.properties).length > 0);
}

/** A schema for editing a value that came without one, such as a tool's input. */
export function schemaLike(value: unknown): Schema {
  if (["string", "number", "boolean"].includes(typeof value)) return { type: typeof value };
  const parts = Object.entries(fieldsOf(value));
  if (parts.length === 0) return {};
  const properties = Object.fromEntries(parts.map(([key, part]) => [key, schemaLike(part)]));
  return { type: "object", properties, required: parts.filter(([, part]) => part !== "").map(([key]) => key) };
}
