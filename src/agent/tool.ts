import type { z } from "zod";
import {
  type Caller,
  checkEffect,
  checkOptions,
  checkSynchronous,
  DefinitionError,
  type Duration,
  type EffectContext,
  EffectError,
  type EffectOptions,
  type NewItem,
  type Reconciled,
  type Step,
} from "./engine.ts";
import type { Authority } from "./loop/state.ts";
import { type AnyEventData, type ApprovalRule, checkApproval } from "./tools/approval-rule.ts";
import type { Artifacts } from "./tools/artifacts.ts";
import type { Confirmation } from "./tools/confirmation.ts";
import { type FinalValue, withProgress } from "./tools/progress.ts";
import type { Sandbox } from "./tools/sandbox.ts";
import { type InputSchema, type OutputOf, type ToolSchema, toolSchemaOf } from "./tools/schema.ts";

export {
  type AnyEventData,
  type ApprovalRule,
  approversOf,
  checkApproval,
  eventName,
  type Invalidation,
} from "./tools/approval-rule.ts";

/**
 * Thrown by a tool that knows that nothing happened. It is an ordinary failure, and the model is told its message.
 *
 * @example
 * if (!order) throw new ToolError("There is no such order.");
 */
export class ToolError extends EffectError {
  override readonly name: string = "ToolError";
}

/** The codes of a `CallHeld`. */
export const HELD = "held";
export const HELD_UNTIL_RELEASED = "held_until_released";

/**
 * Thrown on a worker, before a call has done anything, to send the call back to `queued`. It passes the gate again when
 * its session is resumed, or else after a short wait. With `untilReleased`, it waits for `releaseCall` instead.
 *
 * @example
 * if (await ledger.isClosed()) throw new CallHeld("The ledger is closed for the night.");
 */
export class CallHeld extends EffectError {
  override readonly name: string = "CallHeld";

  constructor(reason: string, { untilReleased = false }: { readonly untilReleased?: boolean } = {}) {
    super(reason, { code: untilReleased ? HELD_UNTIL_RELEASED : HELD });
  }
}

export interface Credentials {
  /** Throws for a credential that the tool did not declare. */
  get(name: string): string;
}

export interface ToolContext extends EffectContext {
  /** The person or identity that asked for the call. */
  readonly caller: Caller;
  readonly credentials: Credentials;
  /** Stores and reads the session's files. */
  readonly artifacts: Artifacts;
  /** One of the session's sandboxes. Each name has a workspace of its own. */
  sandbox(name?: string): Sandbox;
}

/** What every tool declares. */
export interface ToolOptions<
  Input,
  Role extends string,
  Event extends string,
  Data = AnyEventData,
  Report extends string = Event,
> {
  readonly description: string;
  readonly approval?: ApprovalRule<Input, Role, Event, Data>;
  /** Business keys that the session subscribes to before the call runs, so that no later fact about them is missed. */
  topics?(input: Input): readonly string[];
  /** Roles that see the call's input, progress and result. Others who chat see only the tool's name and the call's state. */
  readonly visibleTo?: readonly Role[];
  /** The app's credentials that its calls are given, each with the scope that they need. */
  readonly credentials?: Readonly<Record<string, string>>;
  /** After the call completes, the action stays unconfirmed until this feedback arrives. */
  readonly confirmedBy?: Confirmation<Input, Role, Report, Data>;
}

/** A tool that does outside work. It may return text, data, or an item made by `create`. */
export interface Outside<Input, Output, Returned = Output | Promise<Output>>
  extends Omit<EffectOptions, "gated" | "background" | "streamsTo" | "channels"> {
  /** It may be a generator: each value but the last is progress, and the last is the result. */
  run(input: Input, context: ToolContext): Returned;
  /** Rereads the world just before the call acts. Anything but `true` stops it; text gives the model the reason. */
  precondition?(input: Input, context: ToolContext): boolean | string | Promise<boolean | string>;
  /** Asks the outside system what became of a call whose outcome is unknown. */
  reconcile?(input: Input, context: ToolContext): Reconciled<NoInfer<Output>> | Promise<Reconciled<NoInfer<Output>>>;
  /** What an operator needs to look up an unknown outcome in the outside system, such as an invoice's number. */
  reference?(input: Input): string;
  readonly apply?: undefined;
  readonly client?: undefined;
  readonly purpose?: undefined;
}

/** The call that `apply` carries out, with the authority that it has. */
export interface AppliedCall extends Authority {
  /** The id of the tool call item. */
  readonly id: string;
  /** The last position that the proposer had seen. Pass it to `step.add`, so that the new item hears later facts. */
  readonly since: number;
  /** The input before the tool's schema parsed it. */
  readonly written: unknown;
}

/** A tool that only changes the session. It runs within the step, so it must be synchronous and pure. */
export interface Inside<Input> {
  apply(input: Input, step: Step<Record<string, unknown>>, call: AppliedCall): NewItem | unknown;
  /**
   * An `ending` ends the run, and is refused in a reply that also makes other calls, whose outcomes the model has not
   * seen. A `record` only keeps the model's own words, so it has no outcome to be seen.
   */
  readonly purpose?: "ending" | "record";
  readonly run?: undefined;
  readonly client?: undefined;
}

/** A tool that the requester's own client carries out. `clientTool` makes one. */
export interface InClient {
  readonly client: { readonly output: z.ZodType | undefined; readonly timeout: Duration };
  readonly run?: undefined;
  readonly apply?: undefined;
  readonly purpose?: undefined;
}

/** `_Data` only carries the types of an agent's events to the calls of `tool` in its config. */
export type Tool<
  Role extends string = string,
  Event extends string = string,
  Input = unknown,
  Output = unknown,
  _Data = AnyEventData,
> = ToolSchema & ToolOptions<Input, Role, Event> & (Outside<Input, Output> | Inside<Input> | InClient);

export type Tools<Role extends string = string, Event extends string = string, Data = AnyEventData> = Readonly<
  Record<string, Tool<Role, Event, unknown, unknown, Data>>
>;

/**
 * Declares something that the model can call. Written in an agent's `tools`, it knows the data of the agent's events.
 *
 * @example
 * const refund = tool({
 *   description: "Refund an order.",
 *   input: z.object({ orderId: z.string() }),
 *   approval: { from: ["manager"] },
 *   run: ({ orderId }, { idempotencyKey }) => shop.refund(orderId, idempotencyKey),
 * });
 */
export function tool<
  const Schema extends InputSchema,
  Returned,
  const Role extends string = never,
  const Event extends string = never,
  Data = AnyEventData,
  const Report extends string = never,
>(
  config: { readonly input: Schema } & ToolOptions<OutputOf<Schema>, Role, Event, Data, Report> &
    (Outside<OutputOf<Schema>, FinalValue<Returned>, Returned> | Inside<OutputOf<Schema>>),
): Tool<NoInfer<Role>, NoInfer<Event | Report>, OutputOf<Schema>, FinalValue<Returned>, Data>;
/**
 * Not for calling. The compiler checks a generic call after the config around it only if some signature returns a
 * function, and only then does it know the types of the agent's events.
 */
export function tool<Never>(config: never, never: never): () => Never;
export function tool(config: LooseToolConfig): unknown {
  return buildTool(config);
}

export type LooseToolConfig = { readonly input: unknown } & ToolOptions<unknown, string, string> &
  (Outside<unknown, unknown> | Inside<unknown> | InClient);

/** `schema` stands in for `config.input`, for a tool whose input another library has described. */
export function buildTool(config: LooseToolConfig, schema?: ToolSchema): Tool {
  const owner = `The tool "${String(config?.description).slice(0, 40)}"`;
  checkToolOptions(owner, config);
  const { input, parameters } = schema ?? toolSchemaOf(`${owner}: \`input\``, config.input);
  if (parameters.type !== "object")
    throw new DefinitionError(`${owner}: its input must be an object, as providers require.`);
  if (!config.run) return { ...config, input, parameters };
  const run = (given: unknown, context: ToolContext): unknown =>
    withProgress(config.run(given, context), context.stream);
  return { ...config, input, parameters, run };
}

/** `parameters` is there when a tool is made from another, by a spread. */
const SHARED = ["description", "input", "parameters", "approval", "topics", "visibleTo", "confirmedBy"];
const OUTSIDE = [
  ...["run", "effect", "timeout", "attempts", "precondition", "reconcile", "dedupes", "reference"],
  ...["queue", "limit", "credentials"],
];

const OPTION_TYPES = {
  precondition: "function",
  reconcile: "function",
  dedupes: "boolean",
  attempts: "number",
  credentials: "object",
};

/** Throws a `DefinitionError` for an option that is unknown, or that this sort of tool would ignore. */
export function checkToolOptions(owner: string, config: LooseToolConfig): void {
  checkOptions(owner, config, [...SHARED, ...OUTSIDE, "apply", "purpose", "client"]);
  if (typeof config.description !== "string") throw new DefinitionError(`${owner} needs a \`description\`.`);
  if (config.apply || config.client) {
    const ignored = OUTSIDE.find((option) => Reflect.get(config, option) !== undefined);
    if (ignored) throw new DefinitionError(`${owner} runs on no worker, so \`${ignored}\` would have no effect.`);
  } else {
    checkEffect(owner, config);
    if (config.limit !== undefined)
      checkOptions(`${owner}: \`limit\``, config.limit, ["name", "concurrency", "perSecond"]);
    const wrong = Object.entries(OPTION_TYPES).find(
      ([option, type]) => ![type, "undefined"].includes(typeof Reflect.get(config, option)),
    );
    if (wrong) throw new DefinitionError(`${owner}: \`${wrong[0]}\` must be of type ${wrong[1]}.`);
  }
  checkSynchronous(`${owner}: \`apply\``, config.apply);
  if (config.run) checkSynchronous(`${owner}: \`reference\``, config.reference);
  checkSynchronous(`${owner}: \`topics\``, config.topics);
  if (config.visibleTo !== undefined && !Array.isArray(config.visibleTo))
    throw new DefinitionError(`${owner}: \`visibleTo\` is a list of roles.`);
  if (config.approval !== undefined) checkApproval(owner, config.approval);
}
