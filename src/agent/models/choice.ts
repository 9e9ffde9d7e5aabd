/** What an agent's `model` may be, and how a list of models falls back. */
import { DefinitionError, EffectError } from "../engine.ts";
import { type AiSdkLanguageModel, aiSdkModel, isAiSdkModel } from "./ai-sdk.ts";
import { isOutage } from "./circuit-breaker.ts";
import { costOf } from "./cost.ts";
import { type Model, ModelError, type ModelReply } from "./model.ts";

/** A model, a language model of the AI SDK, or a list of these in the order in which they are tried. */
export type ModelChoice = Model | AiSdkLanguageModel | readonly (Model | AiSdkLanguageModel)[];

/** Agents that share a choice share its `Model`, and with that what is known of its health. */
const converted = new WeakMap<object, Model>();

/** A `Model` is returned as it is. `owner` begins the sentence of an error. */
export function toModel(choice: ModelChoice, owner: string): Model {
  if (isModel(choice)) return choice;
  if (!isAiSdkModel(choice) && !(Array.isArray(choice) && choice.length > 0))
    throw new DefinitionError(
      `${owner} needs a \`model\`: openaiModel("..."), a model of the AI SDK, or a list of models.`,
    );
  const model =
    converted.get(choice) ??
    (isAiSdkModel(choice) ? aiSdkModel(choice) : listOf(choice.map((member) => toModel(member, owner))));
  converted.set(choice, model);
  return model;
}

function isModel(choice: unknown): choice is Model {
  return typeof (choice as Partial<Model> | undefined)?.generate === "function";
}

/** A list states what its first member does. A turn tries the members itself, and other calls go through `generate`. */
function listOf(members: readonly Model[]): Model {
  const alternatives = members.flatMap((member) => member.alternatives ?? member);
  const first = alternatives[0] as Model;
  if (alternatives.length === 1) return first;
  return {
    ...withGenerate(first, (request, call) =>
      firstAnswer(alternatives, call, (model) => model.generate(request, call)),
    ),
    alternatives,
  };
}

/** The same model with another `generate`. It copies by name, since a class may keep its traits in getters. */
export function withGenerate(model: Model, generate: Model["generate"]): Model {
  const { name, provider, contextWindow, maxOutputTokens, price, limit, queue, scripted } = model;
  return { name, provider, contextWindow, maxOutputTokens, price, limit, queue, scripted, generate };
}

/**
 * Asks each model in turn until one answers. A cancel, a pause or an empty budget would stop any
 * model, so these end the turn. If all fail, an error that can be waited out comes before one that cannot.
 */
export async function firstAnswer<Reply extends ModelReply>(
  models: readonly Model[],
  call: { readonly signal: AbortSignal },
  ask: (model: Model, position: number) => Promise<Reply>,
): Promise<Reply> {
  const errors: unknown[] = [];
  for (const [position, model] of models.entries()) {
    try {
      const reply = await ask(model, position);
      return position === 0 ? reply : { ...reply, model: reply.model ?? model.name, cost: costOf(model, reply) };
    } catch (error) {
      if (error instanceof EffectError || call.signal.aborted) throw error;
      errors.push(error);
    }
  }
  const [soonest] = errors.filter(isOutage).sort((a, b) => (a.retryAfterMs ?? 0) - (b.retryAfterMs ?? 0));
  throw soonest ?? errors.find((error) => error instanceof ModelError && error.kind === "transient") ?? errors[0];
}
