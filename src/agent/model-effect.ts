/** A model call on its worker: the log becomes provider messages here and nowhere else. */
import { type Caller, type EffectDefinition, EffectError, messageOf } from "../engine.ts";
import type { Feature, Turn } from "./feature.ts";
import { type Model, ModelError, type ModelMessage, type ModelReply, type ModelTool } from "./models/model.ts";
import type { Trigger } from "./run.ts";
import { blocksOf } from "./transcript.ts";

const MODEL_TIMEOUT = "15m";
const MODEL_ATTEMPTS = 5;
/** A provider that asks for a longer wait fails the run, visibly, in place of holding it in silence. */
const MAX_RETRY_AFTER_MS = 120_000;

export interface TurnOrder {
  readonly as: Caller;
  readonly trigger: Trigger;
  /** Left out when they are fixed text. */
  readonly instructions?: string;
  readonly from?: number;
  /** Tools that are not on offer just now. */
  readonly hidden?: readonly string[];
  readonly carried?: Readonly<Record<string, unknown>>;
}

export interface TurnResult extends ModelReply {
  readonly model: string;
  readonly notes?: Readonly<Record<string, unknown>>;
}

export interface ModelSetup {
  readonly model: Model;
  readonly instructions: string;
  readonly tools: readonly ModelTool[];
  readonly features: readonly Feature[];
  readonly chatRoles: readonly string[];
  readonly maxOutputTokens: number | undefined;
}

export function modelEffect(setup: ModelSetup): EffectDefinition<TurnOrder, TurnResult> {
  const { model, maxOutputTokens } = setup;
  const call = setup.features.reduceRight<(turn: Turn) => Promise<ModelReply>>(
    (next, feature) => (feature.aroundTurn ? (turn) => feature.aroundTurn?.(turn, next) as Promise<ModelReply> : next),
    generate,
  );
  return {
    effect: "read",
    timeout: MODEL_TIMEOUT,
    attempts: MODEL_ATTEMPTS,
    streamsTo: setup.chatRoles,
    queue: model.queue,
    limit: model.limit && { name: `model.${model.name}`, ...model.limit },
    async run({ as, trigger, instructions = setup.instructions, from, hidden, carried = {} }, context) {
      const tools = hidden ? setup.tools.filter(({ name }) => !hidden.includes(name)) : setup.tools;
      const blocks = blocksOf(await context.log(from));
      const notes = {};
      try {
        const reply = await call({
          model,
          instructions,
          blocks,
          tools,
          maxOutputTokens,
          context,
          as,
          trigger,
          carried,
          notes,
        });
        const { text, toolCalls, usage, reasoning, opaque } = reply;
        if (typeof text !== "string")
          throw new ModelError("rejected", `The model "${model.name}" returned no \`text\`.`);
        return {
          text,
          toolCalls,
          usage,
          reasoning,
          opaque,
          model: (reply as Partial<TurnResult>).model ?? model.name,
          notes: Object.keys(notes).length > 0 ? notes : undefined,
        };
      } catch (error) {
        throw failureOf(error);
      }
    },
  };
}

function generate({ model, instructions, blocks, tools, maxOutputTokens, context }: Turn): Promise<ModelReply> {
  const messages: ModelMessage[] = [];
  for (const block of blocks) for (const message of block.messages) messages.push(message);
  // The context is this call's own, and handing it on spares the signal from being made for a model that ignores it.
  return model.generate(
    { instructions, messages, tools, maxOutputTokens },
    Object.assign(context, { onToken: context.stream }),
  );
}

function failureOf(error: unknown): unknown {
  if (!(error instanceof ModelError)) return error;
  const afterMs = error.retryAfterMs;
  const retry = error.kind === "transient" && (afterMs ?? 0) <= MAX_RETRY_AFTER_MS ? { afterMs } : undefined;
  return new EffectError(messageOf(error), { code: error.kind, retry, cause: error });
}

/** The money that a reply cost, by the model's `price`. */
export function costOf({ price }: Model, { usage }: ModelReply): number {
  if (!price || !usage) return 0;
  const cached = usage.cachedTokens ?? 0;
  return (
    ((usage.inputTokens - cached) * price.input +
      cached * (price.cached ?? price.input) +
      usage.outputTokens * price.output) /
    1e6
  );
}
