import type { Model, ModelReply, Usage } from "./model.ts";

/** The money that a reply cost: by the `price` of this model, unless a fallback made the reply and priced it. */
export function costOf({ price }: Pick<Model, "price">, { usage, cost }: ModelReply): number {
  if (cost !== undefined) return cost;
  if (!price || !usage) return 0;
  const { inputTokens, outputTokens, cachedTokens = 0, cacheWriteTokens = 0 } = usage;
  const perMillion =
    Math.max(0, inputTokens - cachedTokens - cacheWriteTokens) * price.input +
    cachedTokens * (price.cached ?? price.input) +
    cacheWriteTokens * (price.cacheWrite ?? price.input) +
    outputTokens * price.output;
  return perMillion / 1e6;
}

/** The usage of several calls together. */
export function totalUsage(usages: readonly (Usage | undefined)[]): Usage {
  const total: Record<string, number> = {};
  for (const [field, count] of usages.flatMap((usage) => Object.entries(usage ?? {})))
    total[field] = (total[field] ?? 0) + (count ?? 0);
  return { inputTokens: 0, outputTokens: 0, ...total };
}
