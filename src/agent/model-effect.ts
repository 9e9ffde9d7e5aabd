/** A model call on its worker: the log becomes provider messages here and nowhere else. */

import { type Caller, clockService, type EffectContext, type EffectDefinition } from "./engine.ts";
import type { Feature, Turn } from "./feature.ts";
import { firstAnswer, withGenerate } from "./models/choice.ts";
import { breakerOf } from "./models/circuit-breaker.ts";
import { effectErrorOf, logFailure } from "./models/failure.ts";
import type { ModelCall } from "./models/model.ts";
import { type Model, ModelError, type ModelMessage, type ModelReply, type ModelTool } from "./models/model.ts";
import { wellFormedRequest } from "./models/well-formed.ts";
import type { Trigger } from "./run.ts";
import { blocksOf } from "./transcript.ts";

export { costOf } from "./models/cost.ts";

const MODEL_TIMEOUT = "15m";
/** These come within seconds. A longer outage is waited out by the session, on a timer. */
const MODEL_ATTEMPTS = 5;
const REASONING = "reasoning";
/** The feature that carries anything under this name does the waiting between tries itself. */
export const OUTAGE_WAITS = "modelWaits";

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
  /** Only when a fallback answered. */
  readonly provider?: string;
  readonly notes?: Readonly<Record<string, unknown>>;
}

export interface ModelSetup {
  readonly model: Model;
  readonly instructions: string;
  readonly tools: readonly ModelTool[];
  readonly features: readonly Feature[];
  readonly chatRoles: readonly string[];
  /** The roles that watch the model think. */
  readonly reasoningRoles?: readonly string[];
  readonly maxOutputTokens: number | undefined;
}

export function modelEffect(setup: ModelSetup): EffectDefinition<TurnOrder, TurnResult> {
  const { model: first, maxOutputTokens, reasoningRoles = [] } = setup;
  const models = first.alternatives ?? [first];
  const call = setup.features.reduceRight<(turn: Turn) => Promise<ModelReply>>(
    (next, feature) => (feature.aroundTurn ? (turn) => feature.aroundTurn?.(turn, next) as Promise<ModelReply> : next),
    (turn) => generate(turn, reasoningRoles.length > 0),
  );
  return {
    effect: "read",
    timeout: MODEL_TIMEOUT,
    attempts: MODEL_ATTEMPTS,
    streamsTo: setup.chatRoles,
    channels: { [REASONING]: reasoningRoles },
    queue: first.queue,
    limit: limitOf(first),
    async run({ as, trigger, instructions = setup.instructions, from, hidden, carried = {} }, context) {
      const tools = hidden ? setup.tools.filter(({ name }) => !hidden.includes(name)) : setup.tools;
      const blocks = blocksOf(await context.log(from));
      let failedBy: Map<unknown, string> | undefined;

      /** Each model passes through every feature, so that each is compacted for, budgeted and priced as itself. */
      const ask = async (model: Model, position: number): Promise<TurnResult> => {
        const limit = position > 0 ? limitOf(model) : undefined;
        const release = limit && (await context.permit(limit));
        const notes = {};
        try {
          const reply = await call({
            model: guarded(model, context),
            instructions,
            ownInstructions: instructions,
            blocks,
            tools,
            maxOutputTokens,
            context,
            as,
            trigger,
            carried,
            notes,
          });
          return resultOf(reply, model, position > 0, notes);
        } catch (error) {
          if (error instanceof ModelError) logFailure(error, model.name, context);
          failedBy = (failedBy ?? new Map()).set(error, model.name);
          throw error;
        } finally {
          release?.();
        }
      };

      try {
        return await firstAnswer(models, context, ask);
      } catch (error) {
        if (!(error instanceof ModelError)) throw error;
        throw effectErrorOf(error, failedBy?.get(error) ?? first.name, OUTAGE_WAITS in carried);
      }
    },
  };
}

function limitOf({ name, limit }: Model): (Model["limit"] & { name: string }) | undefined {
  return limit && { name: `model.${name}`, ...limit };
}

function resultOf(reply: ModelReply, { name, provider }: Model, isFallback: boolean, notes: object): TurnResult {
  const { text, toolCalls, usage, reasoning, opaque, model = name } = reply ?? {};
  if (typeof text !== "string") throw new ModelError("rejected", `The model "${name}" returned no \`text\`.`);
  const kept = Object.keys(notes).length > 0 ? { ...notes } : undefined;
  return { text, toolCalls, usage, reasoning, opaque, model, provider: isFallback ? provider : undefined, notes: kept };
}

/** The model behind its circuit breaker, and given only well-formed text. Calls that features make aside get both too. */
function guarded(model: Model, { runtime, address }: EffectContext): Model {
  const breaker = breakerOf(model, runtime.require(clockService));
  return withGenerate(model, (request, call) =>
    breaker.run(`${address.tenant} ${address.agent} ${address.session}`, (alive) =>
      model.generate(
        wellFormedRequest(request),
        withSignalOf(call, {
          onToken(text) {
            alive();
            call.onToken(text);
          },
          onReasoning(text) {
            alive();
            call.onReasoning?.(text);
          },
        }),
      ),
    ),
  );
}

const SIGNAL_SOURCE = Symbol("signal source");

/** One getter for all calls. A getter in an object literal is made anew each time, and keeps its whole turn from being collected young. */
const SIGNAL_OF_SOURCE = {
  enumerable: true,
  configurable: true,
  get(this: { [SIGNAL_SOURCE]: Pick<ModelCall, "signal"> }) {
    return this[SIGNAL_SOURCE].signal;
  },
};

/** An effect's signal is made when it is first read, which a model that ignores it is spared. */
function withSignalOf(
  source: Pick<ModelCall, "signal">,
  { onToken, onReasoning }: Omit<ModelCall, "signal">,
): ModelCall {
  const call: Omit<ModelCall, "signal"> & { [SIGNAL_SOURCE]: unknown } = {
    onToken,
    onReasoning,
    [SIGNAL_SOURCE]: source,
  };
  return Object.defineProperty(call, "signal", SIGNAL_OF_SOURCE) as typeof call & ModelCall;
}

async function generate(turn: Turn, showsReasoning: boolean): Promise<ModelReply> {
  const { model, instructions, blocks, tools, maxOutputTokens, context } = turn;
  const messages: ModelMessage[] = [];
  for (const block of blocks) for (const message of block.messages) messages.push(message);
  let streamed = false;
  const show = (text: string, channel?: string): void => {
    streamed = true;
    context.stream(text, channel);
  };
  const call = withSignalOf(context, {
    onToken: (text: string) => show(text),
    onReasoning: showsReasoning ? (text: string) => show(text, REASONING) : undefined,
  });
  try {
    return await model.generate({ instructions, messages, tools, maxOutputTokens }, call);
  } catch (error) {
    // Whatever answers next begins anew. Only a cancelled call keeps the words that people have seen.
    if (streamed && !context.signal.aborted) context.restartStream();
    throw error;
  }
}
