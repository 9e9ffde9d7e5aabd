/**
 * Providers refuse a whole request over one keyword in one tool's schema. This rewrites a schema into the part of JSON
 * Schema that all of them take. The result may admit more than the original, never less: input is still checked
 * against the original when a call is made.
 */
import { jsonForm, wellFormed } from "../engine.ts";

type Schema = Record<string, unknown>;

const MAX_DEPTH = 32;
const TYPES: readonly unknown[] = ["string", "number", "integer", "boolean", "array", "object", "null"];
const NUMBER_KEYWORDS = /^((min|max)(imum|Length|Items)|exclusiveM(in|ax)imum|multipleOf)$/;
const TEXT_KEYWORDS = /^(description|title|format)$/;
const LOCAL_REFERENCE = /^#(\/(\$defs|definitions)\/[^/]+)?$/;
/** llama.cpp turns a pattern into a grammar, and knows neither look-arounds nor classes such as `\d`. */
const PLAIN_PATTERN = /^\^(?!.*(\(\?|\\[A-Za-z\d])).*\$$/s;

const known = new WeakMap<object, Schema>();

/** The schema of a tool's whole input, which must be a plain object with `properties`. */
export function portableSchema(schema: Readonly<Schema>): Schema {
  const cached = known.get(schema);
  if (cached) return cached;
  const { anyOf, allOf, enum: _, $ref, ...own } = rewritten(schema, schema, 0);
  const target = typeof $ref === "string" ? rewritten(resolved($ref, schema), schema, 0) : undefined;
  const branches = [target, anyOf, allOf].flat().filter(isSchema);
  const properties = Object.assign({}, ...branches.map((branch) => branch.properties), own.properties);
  const portable = { ...(target?.required ? { required: target.required } : {}), ...own, type: "object", properties };
  known.set(schema, portable);
  return portable;
}

function rewritten(given: unknown, root: Readonly<Schema>, depth: number): Schema {
  if (!isSchema(given) || depth > MAX_DEPTH) return {};
  const inner = (part: unknown): Schema => rewritten(part, root, depth + 1);
  const schema: Schema = {};
  for (const [keyword, value] of Object.entries(given)) {
    if (NUMBER_KEYWORDS.test(keyword) && Number.isFinite(value)) schema[keyword] = value;
    else if (TEXT_KEYWORDS.test(keyword) && typeof value === "string") schema[keyword] = wellFormed(value);
    else if (keyword === "default" || keyword === "const") schema[keyword] = jsonForm(value);
    else if (keyword === "enum" && Array.isArray(value) && value.length > 0) schema.enum = jsonForm(value);
    else if (keyword === "type" && [value].flat().every((type) => TYPES.includes(type))) schema.type = value;
    else if (keyword === "$ref" && typeof value === "string" && resolved(value, root)) schema.$ref = value;
    else if (keyword === "additionalProperties") schema[keyword] = typeof value === "boolean" ? value : inner(value);
    else if (/^(any|one|all)Of$/.test(keyword) && Array.isArray(value) && value.length > 0)
      schema[keyword === "allOf" ? keyword : "anyOf"] = value.map(inner);
    else if (/^(properties|\$defs|definitions)$/.test(keyword) && isSchema(value))
      schema[keyword] = Object.fromEntries(
        Object.entries(value).map(([name, part]) => [wellFormed(name), inner(part)]),
      );
  }
  const { required, pattern, items, prefixItems = Array.isArray(items) ? items : undefined } = given;
  const note = (text: string): void => {
    schema.description = [schema.description, wellFormed(text)].filter(Boolean).join(" ");
  };
  if (Array.isArray(required))
    schema.required = [...new Set(required)].filter((name) => Object.hasOwn(schema.properties ?? {}, name));
  // Keys that matched a pattern would now count as additional.
  if (given.patternProperties) delete schema.additionalProperties;
  if (typeof pattern === "string" && PLAIN_PATTERN.test(pattern)) schema.pattern = wellFormed(pattern);
  else if (typeof pattern === "string" && !schema.format) note(`It must match /${pattern}/.`);
  if (Array.isArray(prefixItems) && prefixItems.length > 0) {
    const places = prefixItems.map(inner);
    schema.items = { anyOf: isSchema(items) ? [...places, inner(items)] : places };
    note(`Its first items are, in this order: ${places.map((place) => JSON.stringify(place)).join(", ")}.`);
  } else if ([schema.type].flat().includes("array")) schema.items = inner(items);
  return schema;
}

function resolved(reference: string, root: Readonly<Schema>): unknown {
  if (!LOCAL_REFERENCE.test(reference)) return undefined;
  const [, group, name = ""] = reference.split("/");
  const definitions = group === undefined ? undefined : root[group];
  return group === undefined ? root : isSchema(definitions) && Object.hasOwn(definitions, name) && definitions[name];
}

function isSchema(value: unknown): value is Schema {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
