/** Holds model calls to their run's budgets: each reserves its worst case first, and settles for what it used. */

import { EffectError } from "../../agent/engine.ts";
import type { Turn } from "../../agent/feature.ts";
import { withGenerate } from "../../agent/models/choice.ts";
import { costOf } from "../../agent/models/cost.ts";
import { type Model, ModelError, type Usage } from "../../agent/models/model.ts";
import type { RunAllowance } from "./allowances.ts";
import { FRAME_TOKENS, inputBound } from "./input-bound.ts";
import { type Amounts, NOTHING } from "./limits.ts";
import { spendingOf } from "./spending.ts";

const MAX_OUTPUT_TOKENS = 16_384;

/** The turn's model, with every call of it held to the run's budgets. */
export function metered({ model, carried, context }: Pick<Turn, "model" | "carried" | "context">): Model {
  const allowances = carried.budgets as readonly RunAllowance[] | undefined;
  if (!allowances) return model;
  const { name, price } = model;
  if (!price && allowances.some(({ limits }) => limits.money !== undefined))
    throw new EffectError(`A budget limits money, but the model "${name}" has no \`price\`.`, { code: "budget" });
  const spending = spendingOf({ carried, context });
  const amountsOf = (usage: Usage, cost?: number): Amounts => ({
    tokens: usage.inputTokens + usage.outputTokens,
    money: costOf(model, { text: "", usage, cost }),
    turns: 1,
  });
  return withGenerate(model, async (request, call) => {
    const maxOutputTokens = request.maxOutputTokens ?? model.maxOutputTokens ?? outputCap(model, allowances);
    const inputTokens = await inputBound(model, request);
    const cacheWriteTokens = price && (price.cacheWrite ?? 0) > price.input ? inputTokens : 0;
    const worst = amountsOf({ inputTokens, cacheWriteTokens, outputTokens: maxOutputTokens ?? 0 });
    const settle = await spending.reserve(worst);
    // A call that is cut off, or breaks after it began to answer, may be billed in full.
    let used = NOTHING;
    const onToken = (text: string): void => {
      used = worst;
      call.onToken(text);
    };
    const onReasoning = (text: string): void => {
      used = worst;
      call.onReasoning?.(text);
    };
    // The model may ignore its signal and never return, so the reservation cannot wait for it.
    const cutOff = (): void => void settle(worst);
    call.signal.addEventListener("abort", cutOff);
    try {
      call.signal.throwIfAborted();
      const reply = await model.generate(
        { ...request, maxOutputTokens },
        { signal: call.signal, onToken, onReasoning },
      );
      used = reply.usage?.inputTokens ? amountsOf(reply.usage, reply.cost) : worst;
      return reply;
    } catch (error) {
      if (error instanceof ModelError && error.billed) used = worst;
      throw error;
    } finally {
      call.signal.removeEventListener("abort", cutOff);
      await settle(used);
    }
  });
}

/** A reply with no limit of its own may take a quarter of the smallest budget. */
function outputCap({ price }: Model, allowances: readonly RunAllowance[]): number | undefined {
  const perToken = (price?.output ?? 0) / 1e6;
  const sizes = allowances.flatMap(({ limits: { tokens, money } }) =>
    [tokens ?? [], money ? money / perToken : []].flat(),
  );
  if (sizes.length === 0) return undefined;
  return Math.max(FRAME_TOKENS, Math.min(MAX_OUTPUT_TOKENS, Math.floor(Math.min(...sizes) / 4)));
}
