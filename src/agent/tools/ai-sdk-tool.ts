/** A tool of the AI SDK as a tool of an agent. Nothing here depends on the `ai` package. */
import { DefinitionError } from "../engine.ts";
import { type AnyEventData, buildTool, type Outside, type Tool, type ToolContext, type ToolOptions } from "../tool.ts";
import { withProgress } from "./progress.ts";
import { type ToolSchema, toolSchemaOf, validatedBy } from "./schema.ts";

/** The part of an AI SDK tool, of version 5 to 7, that is used. */
export interface AiSdkTool<Input = never> {
  readonly description?: unknown;
  readonly inputSchema?: unknown;
  readonly needsApproval?: unknown;
  readonly execute?: ((input: Input, options: never) => unknown) | undefined;
  readonly toModelOutput?: ((options: never) => unknown) | undefined;
}

/** What `jsonSchema()` and `zodSchema()` return. */
interface WrappedSchema {
  readonly jsonSchema: object;
  readonly validate?: (value: unknown) => { success: boolean; value?: unknown; error?: Error } | PromiseLike<unknown>;
}

type Options<Input, Role extends string, Event extends string, Data, Report extends string> = Partial<
  ToolOptions<Input, Role, Event, Data, Report> & Omit<Outside<Input, unknown>, "run" | "apply" | "client" | "purpose">
>;

/**
 * Wraps an AI SDK tool. `options` are those of `tool`, so its `effect` is `once` unless they say otherwise. Its
 * `execute` gets the idempotency key as `toolCallId`, and the tool context as `context` and `experimental_context`.
 *
 * @example
 * const pay = aiSdkTool(theirPayTool, { effect: "idempotent", approval: { from: ["manager"] } });
 */
export function aiSdkTool<
  Input = Record<string, unknown>,
  const Role extends string = never,
  const Event extends string = never,
  Data = AnyEventData,
  const Report extends string = never,
>(
  theirs: AiSdkTool<Input>,
  options?: Options<NoInfer<Input>, Role, Event, Data, Report>,
): Tool<NoInfer<Role>, NoInfer<Event | Report>, Input, unknown, Data>;
export function aiSdkTool(
  theirs: AiSdkTool,
  options: Options<unknown, string, string, AnyEventData, string> = {},
): Tool {
  const description = options.description ?? theirs?.description ?? "";
  const owner = `The AI SDK tool "${String(description).slice(0, 40)}"`;
  if (typeof theirs?.execute !== "function")
    throw new DefinitionError(
      `${owner} has no \`execute\`. For a tool that a browser carries out, use \`clientTool\`.`,
    );
  if (theirs.needsApproval && !options.approval)
    throw new DefinitionError(`${owner} has \`needsApproval\`. Say who approves it, with the option \`approval\`.`);
  if (typeof description !== "string")
    throw new DefinitionError(`${owner} needs a \`description\` that is fixed text.`);
  const { execute, toModelOutput } = theirs as Record<"execute" | "toModelOutput", (...args: unknown[]) => unknown>;
  const run = async (input: unknown, context: ToolContext): Promise<unknown> => {
    const { idempotencyKey: toolCallId, signal: abortSignal } = context;
    const call = { toolCallId, messages: [], abortSignal, context, experimental_context: context };
    const output = await withProgress(execute.call(theirs, input, call), context.stream);
    return toModelOutput ? shownOf(toModelOutput.bind(theirs), { toolCallId, input, output }) : output;
  };
  const schema = schemaOf(`${owner}: \`inputSchema\``, theirs.inputSchema);
  return buildTool({ ...options, description, input: schema.input, run }, schema);
}

function schemaOf(owner: string, given: unknown): ToolSchema {
  if (given === undefined) return toolSchemaOf(owner, { type: "object", properties: {} });
  if ("~standard" in Object(given)) return toolSchemaOf(owner, given);
  const { jsonSchema, validate } = (typeof given === "function" ? given() : given) as WrappedSchema;
  const described = toolSchemaOf(owner, jsonSchema);
  // `jsonSchema()` checks nothing by default, and `zodSchema()` only through a promise. The JSON Schema then decides.
  if (!validate || Symbol.toStringTag in validate) return described;
  const own = validatedBy(owner, (value) => {
    const result = validate(value);
    if ("then" in result) return result;
    return result.success
      ? { value: result.value }
      : { issues: [{ message: result.error?.message ?? "Invalid input" }] };
  });
  return { input: own, parameters: described.parameters };
}

/** What the tool's author meant the model to see. The action is done, so a failure here must not undo that. */
async function shownOf(
  toModelOutput: (call: object) => unknown,
  call: { output: unknown } & Record<string, unknown>,
): Promise<unknown> {
  try {
    const { type, value } = (await toModelOutput(call)) as { type: string; value: unknown };
    if (type !== "content") return value;
    return (value as { text?: string }[]).map(({ text }) => text ?? "[A file was left out.]").join("\n");
  } catch {
    return "It was done, but its result could not be put into words.";
  }
}
