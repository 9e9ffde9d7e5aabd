/** Running a zod schema: once, synchronously, and with a result that can be stored. */
import { z } from "zod";
import { writeJson } from "./json.ts";
import { DefinitionError, messageOf } from "./problem.ts";
import { fromJsonForm, jsonFormSchema, schemasWithin } from "./schema-forms.ts";
import { seal, sealExactly } from "./seal.ts";

export type ParseResult<T> = { readonly value: T; readonly error?: undefined } | { readonly error: string };

const ASYNC_ADVICE = "Schemas must answer at once. Check against outside systems in a `precondition` or an effect.";

/**
 * Runs a schema on what a caller or a model wrote, and seals the result. Where the schema asks for a Date, a BigInt, a
 * Map, a Set or bytes, it also takes their JSON form. It never throws: `error` says what is wrong.
 *
 * @example
 * parseValue(z.object({ due: z.date() }), { due: "2031-05-04" }); // { value: { due: a Date } }
 */
export function parseValue<T>(schema: z.ZodType<T>, written: unknown): ParseResult<T> {
  try {
    const parsed = parseBriefly(schema, fromJsonForm(schema, seal(written)));
    return parsed.success ? { value: sealExactly(parsed.data) } : { error: describeIssues(parsed.error) };
  } catch (error) {
    return {
      error: error instanceof z.core.$ZodAsyncError ? `Its schema is async. ${ASYNC_ADVICE}` : messageOf(error),
    };
  }
}

/** Throws a `DefinitionError` for what is no zod schema, and for one with an async refinement or transform. */
export function checkSchema(owner: string, schema: unknown): void {
  if (schema === undefined) return;
  if (!(schema instanceof z.ZodType)) throw new DefinitionError(`${owner} must be a zod schema.`);
  for (const { _zod } of schemasWithin(schema)) {
    const parts: object[] = [_zod.def, ...(_zod.def.checks ?? []).flatMap((check) => [check._zod.def, check._zod])];
    const functions = parts.flatMap((part) => ["fn", "transform", "check"].map((name) => Reflect.get(part, name)));
    const isAsync = functions.some((given) => given?.[Symbol.toStringTag] === "AsyncFunction");
    if (isAsync || _zod.def.type === "promise" || _zod.def.checks?.some(isAsyncSuperRefine))
      throw new DefinitionError(`${owner} has an async refinement or transform. ${ASYNC_ADVICE}`);
  }
}

/**
 * zod hides the function of a `superRefine` in a closure, so only a call shows whether it is async. It is called with a
 * value that throws at the first touch: an async function then returns a rejected promise, and any other throws.
 */
function isAsyncSuperRefine({ _zod }: z.core.$ZodCheck<never>): boolean {
  if (_zod.def.check !== "custom" || "fn" in _zod.def) return false;
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  try {
    const result: unknown = Reflect.apply(_zod.check, _zod, [{ value: proxy, issues: [] }]);
    return result instanceof Promise && Boolean(result.catch(() => {}));
  } catch {
    return false;
  }
}

/** The JSON Schema of what a caller or a model may write for this schema. */
export function jsonSchemaOf(schema: z.ZodType): Record<string, unknown> {
  const { $schema: _, ...json } = z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    override: ({ zodSchema, jsonSchema }) => void Object.assign(jsonSchema, jsonFormSchema(zodSchema, jsonSchemaOf)),
  });
  return json;
}

/**
 * What zod's own `validate` passes. It is outside zod's public types, so a test of the limits watches over it.
 * zod copies it and sets `async`, which is far cheaper on a copy that has the field already.
 */
const FIRST_FAULT: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true, async: false };
const FULLY_DESCRIBED_CHARS = 8_192;

/** `safeParse` for outside data. A large value gets only its first fault: a list of all could fill the heap. */
export function parseBriefly<T>(schema: z.ZodType<T>, value: unknown): z.ZodSafeParseResult<T> {
  const parsed = schema.safeParse(value, FIRST_FAULT);
  return parsed.success || writeJson(value).length > FULLY_DESCRIBED_CHARS ? parsed : schema.safeParse(value);
}

export function describeIssues(error: z.ZodError): string {
  const first = error.issues.slice(0, 5);
  return first.map(({ path, message }) => (path.length ? `${path.join(".")}: ${message}` : message)).join("; ");
}
