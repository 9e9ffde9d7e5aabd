import { z } from "zod";
import {
  type Caller,
  checkEffect,
  DefinitionError,
  type Duration,
  type EffectContext,
  EffectError,
  type EffectOptions,
  type NewItem,
  type Reconciled,
  type Step,
  toMs,
} from "../engine.ts";
import type { Authority } from "./run.ts";

/** Thrown by a tool that knows that nothing happened. It is an ordinary failure, and the model is told its message. */
export class ToolError extends EffectError {
  override readonly name: string = "ToolError";
}

export interface ToolContext extends EffectContext {
  /** The person or identity that the run acts for. */
  readonly caller: Caller;
}

/** The data of each event by its name, for a tool that is written apart from any agent. */
export type AnyEventData = Readonly<Record<string, Readonly<Record<string, unknown>>>>;

/** An event that invalidates an approval: always, or when its data and the call's input say so. */
export type Invalidation<Input = never, Event extends string = string, Data = AnyEventData> =
  | Event
  | (Event extends keyof Data ? { readonly event: Event; when(data: Data[Event], input: Input): boolean } : never);

export interface ApprovalRule<
  Input = never,
  Role extends string = string,
  Event extends string = string,
  Data = AnyEventData,
> {
  /** The roles that see the approval and may decide it. */
  readonly from: readonly Role[];
  /** How many different people must approve. The default is 1; one rejection is enough. */
  readonly quorum?: number;
  readonly expiresAfter?: Duration;
  readonly invalidatedBy?: readonly Invalidation<Input, Event, Data>[];
  /** Bars whoever asked for the call, or edited it, from voting. */
  readonly notRequester?: boolean;
  /** Asks for approval only of some inputs. */
  when?(input: Input): boolean;
}

/** What every tool declares. Features add their own options to it. */
export interface ToolOptions<
  Input,
  Role extends string,
  Event extends string,
  Data = AnyEventData,
  // biome-ignore lint/correctness/noUnusedVariables: `confirmedBy`, which a feature adds, names these events.
  Report extends string = Event,
> {
  readonly description: string;
  readonly approval?: ApprovalRule<Input, Role, Event, Data>;
  /** Business keys that the session subscribes to before the call runs, so that no later fact about them is missed. */
  topics?(input: Input): readonly string[];
  /** Roles that see the call's input and result. Others who chat see only the tool's name and the call's state. */
  readonly visibleTo?: readonly Role[];
}

/** A tool that does outside work. It may return text, data, or an item made by `create`. */
export interface Outside<Input, Output> extends Omit<EffectOptions, "gated" | "background" | "streamsTo"> {
  run(input: Input, context: ToolContext): Output | Promise<Output>;
  /** Rereads the world just before the call acts. Anything but `true` stops it; text gives the model the reason. */
  precondition?(input: Input, context: ToolContext): boolean | string | Promise<boolean | string>;
  /** Asks the outside system what became of a call whose outcome is unknown. */
  reconcile?(input: Input, context: ToolContext): Reconciled<NoInfer<Output>> | Promise<Reconciled<NoInfer<Output>>>;
  readonly apply?: undefined;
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
  readonly run?: undefined;
}

/** `_Data` only carries the types of an agent's events to the calls of `tool` in its config. */
export type Tool<
  Role extends string = string,
  Event extends string = string,
  Input = unknown,
  Output = unknown,
  _Data = AnyEventData,
> = {
  readonly input: z.ZodType;
  /** The JSON Schema that the model is given. */
  readonly parameters: Readonly<Record<string, unknown>>;
} & ToolOptions<Input, Role, Event> &
  (Outside<Input, Output> | Inside<Input>);

export type Tools<Role extends string = string, Event extends string = string, Data = AnyEventData> = Readonly<
  Record<string, Tool<Role, Event, unknown, unknown, Data>>
>;

/** Declares something that the model can call. Written in an agent's `tools`, it knows the data of the agent's events. */
export function tool<
  Schema extends z.ZodType,
  Output,
  const Role extends string = never,
  const Event extends string = never,
  Data = AnyEventData,
  const Report extends string = never,
>(
  config: { readonly input: Schema } & ToolOptions<z.output<Schema>, Role, Event, Data, Report> &
    (Outside<z.output<Schema>, Output> | Inside<z.output<Schema>>),
): Tool<NoInfer<Role>, NoInfer<Event | Report>, z.output<Schema>, Output, Data>;
/**
 * Not for calling. The compiler checks a generic call after the config around it only if some signature returns a
 * function, and only then does it know the types of the agent's events.
 */
export function tool<Never>(config: never, never: never): () => Never;
export function tool(config: Omit<Tool, "parameters"> & (Outside<unknown, unknown> | Inside<unknown>)): unknown {
  const owner = `The tool "${String(config.description).slice(0, 40)}"`;
  if (!(config.input instanceof z.ZodType)) throw new DefinitionError(`${owner} needs \`input\`, a zod object.`);
  if (!config.apply) checkEffect(owner, config);
  if (config.approval) checkApproval(owner, config.approval);
  const { $schema, ...parameters } = z.toJSONSchema(config.input, { io: "input", unrepresentable: "any" });
  if (parameters.type !== "object")
    throw new DefinitionError(`${owner}: its input must be an object, as providers require.`);
  return { ...config, parameters };
}

export function checkApproval(owner: string, { from, quorum = 1, expiresAfter }: ApprovalRule): void {
  if (!Array.isArray(from) || from.length === 0)
    throw new DefinitionError(`${owner}: an approval needs \`from\`, a list of roles.`);
  if (!Number.isInteger(quorum) || quorum < 1)
    throw new DefinitionError(`${owner}: a quorum is a whole number from 1.`);
  if (expiresAfter !== undefined) toMs(expiresAfter, `${owner}: \`expiresAfter\``);
}

export function eventName(invalidation: Invalidation): string {
  return typeof invalidation === "string" ? invalidation : invalidation.event;
}
