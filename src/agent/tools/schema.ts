/** A tool's `input`, whichever library it was written in, as one zod schema and the JSON Schema for the model. */
import { type Schema as JsonSchemaOfValidator, Validator } from "@cfworker/json-schema";
import { z } from "zod";
import { schemasWithin } from "../../machines/schema-forms.ts";
import {
  checkSchema,
  DefinitionError,
  jsonSchemaOf,
  messageOf,
  shortDigest,
  writeExactJson,
  writeJson,
} from "../engine.ts";

type StandardResult<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        readonly message: string;
        readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
      }[];
    };

/** The part of the Standard Schema and Standard JSON Schema specifications that tools use. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => StandardResult<Output> | Promise<StandardResult<Output>>;
    readonly types?: { readonly output: Output } | undefined;
    readonly jsonSchema?: {
      readonly input: (options: { readonly target: "draft-2020-12" }) => Record<string, unknown>;
    };
  };
}

export interface JsonSchema {
  readonly type: "object";
  readonly [keyword: string]: unknown;
}

/** A zod schema, any Standard Schema that yields JSON Schema, or plain JSON Schema. */
export type InputSchema = StandardSchema | JsonSchema;

export type OutputOf<Schema> = Schema extends z.ZodType
  ? z.output<Schema>
  : Schema extends { readonly "~standard": { readonly types?: { readonly output: infer Output } | undefined } }
    ? Output
    : Record<string, unknown>;

export interface ToolSchema {
  readonly input: z.ZodType;
  /** The JSON Schema that the model is given. */
  readonly parameters: Readonly<Record<string, unknown>>;
}

export function toolSchemaOf(owner: string, given: unknown): ToolSchema {
  try {
    if (given instanceof z.ZodType) {
      checkSchema(owner, given);
      return { input: given, parameters: jsonSchemaOf(given) };
    }
    if (given && "~standard" in Object(given)) return fromStandardSchema(owner, given as StandardSchema);
    if (typeof given === "object" && given !== null && "type" in given) return fromJsonSchema(owner, given);
  } catch (error) {
    throw error instanceof DefinitionError
      ? error
      : new DefinitionError(`${owner} cannot be used: ${messageOf(error)}`);
  }
  throw new DefinitionError(`${owner} must be a zod schema, another Standard Schema, or JSON Schema with a \`type\`.`);
}

function fromStandardSchema(owner: string, { "~standard": standard }: StandardSchema): ToolSchema {
  if (!standard.jsonSchema) {
    throw new DefinitionError(
      `${owner} yields no JSON Schema for the model. With Valibot, wrap it in \`toStandardJsonSchema\`.`,
    );
  }
  const { $schema: _, ...parameters } = standard.jsonSchema.input({ target: "draft-2020-12" });
  const input = validatedBy(owner, (value) => standard.validate(value));
  return { input, parameters };
}

/** A zod schema that leaves the checking to another library. It refuses one that answers with a promise. */
export function validatedBy(
  owner: string,
  validate: (value: unknown) => StandardResult<unknown> | PromiseLike<unknown>,
): z.ZodType {
  const check = (value: unknown): StandardResult<unknown> => {
    const result = validate(value);
    if (!("then" in result)) return result;
    result.then(undefined, () => {});
    throw new DefinitionError(`${owner} is async. Check against outside systems in the tool's \`precondition\`.`);
  };
  check(undefined);
  return z.unknown().transform((value, context) => {
    const result = check(value);
    if (!result.issues) return result.value;
    for (const { message, path = [] } of result.issues.slice(0, 5)) {
      const keys = Array.from(path, (part) => (typeof part === "object" ? part.key : part));
      context.issues.push({ code: "custom", input: value, message, path: keys });
    }
    return z.NEVER;
  });
}

function fromJsonSchema(owner: string, given: object): ToolSchema {
  // The validator marks the schema that it is given, so it gets a copy.
  const { $schema, ...parameters } = JSON.parse(JSON.stringify(given)) as Record<string, unknown>;
  const draft = /draft-04/.test(String($schema)) ? "4" : /draft-0[67]/.test(String($schema)) ? "7" : "2020-12";
  const validator = new Validator(structuredClone(parameters) as JsonSchemaOfValidator, draft);
  const input = validatedBy(owner, (value) => {
    // The validator knows no BigInt. It judges the nearest number, and the tool still gets the exact integer.
    const { valid, errors } = validator.validate(JSON.parse(writeExactJson(value ?? null)));
    if (valid) return { value };
    const deepest = errors.filter(
      ({ keywordLocation }, at) => !errors[at + 1]?.keywordLocation.startsWith(keywordLocation),
    );
    return {
      issues: deepest.map(({ error, instanceLocation }) => ({
        message: error,
        path: instanceLocation.split("/").slice(1),
      })),
    };
  });
  return { input, parameters };
}

const digests = new WeakMap<z.ZodType, string>();

/**
 * Changes when a deploy changes what the schema takes or makes: its fields, its limits, or the source of its
 * transforms and refinements. The values of defaults are left out, since some are computed anew each time.
 */
export function digestOf({ input, parameters }: ToolSchema): string {
  let digest = digests.get(input);
  if (digest === undefined) {
    const sources = [...schemasWithin(input)].flatMap(({ _zod: { def } }) =>
      [def, ...(def.checks ?? []).map((check) => check._zod.def)].flatMap((part) =>
        ["fn", "transform", "tx"].map((name) => String(Reflect.get(part, name) ?? "")),
      ),
    );
    const shape = JSON.stringify(JSON.parse(writeJson(parameters)), withoutDefaults);
    digest = shortDigest(shape + sources.join(""), 8, "base64url");
    digests.set(input, digest);
  }
  return digest;
}

function withoutDefaults(this: { readonly type?: unknown }, key: string, value: unknown): unknown {
  // A field that is named "default" is in an object with no `type` of text.
  return key === "default" && (typeof this.type === "string" || typeof value !== "object") ? true : value;
}
