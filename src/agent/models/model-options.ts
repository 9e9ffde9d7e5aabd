/** The options that every model adapter takes. */
import { checkOptions, DefinitionError, type Duration, optionsOf, toMs } from "../engine.ts";
import type { Model, ModelPrice } from "./model.ts";

export interface ModelOptions extends Pick<Model, "contextWindow" | "maxOutputTokens" | "price" | "limit" | "queue"> {
  /** The longest silence, before the reply or within it: milliseconds, or text such as "30s". By default 2 minutes. */
  readonly idleTimeout?: Duration;
}

export const MODEL_OPTIONS = {
  contextWindow: true,
  maxOutputTokens: true,
  price: true,
  limit: true,
  queue: true,
  idleTimeout: true,
} as const;

const PRICES = optionsOf<ModelPrice>({ input: true, output: true, cached: true, cacheWrite: true });
const LIMITS = optionsOf<NonNullable<Model["limit"]>>({ concurrency: true, perSecond: true });
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Checks the options, and splits them into what the `Model` states and the adapter's own timeout. */
export function readOptions(owner: string, options: ModelOptions): { traits: ModelOptions; idleTimeoutMs: number } {
  const { contextWindow, maxOutputTokens, price, limit, queue, idleTimeout = "2m" } = options;
  const idleTimeoutMs = toMs(idleTimeout, "idleTimeout");
  if (!(idleTimeoutMs > 0 && idleTimeoutMs <= MAX_TIMER_MS))
    throw new DefinitionError(`${owner}: idleTimeout must be above zero and at most 24 days, not "${idleTimeout}".`);
  for (const [name, tokens] of Object.entries({ contextWindow, maxOutputTokens })) {
    if (tokens !== undefined && !(Number.isInteger(tokens) && tokens > 0))
      throw new DefinitionError(`${owner}: \`${name}\` is a whole number of tokens above zero.`);
  }
  if (limit) checkOptions(`${owner}: \`limit\``, limit, LIMITS);
  if (price) {
    checkOptions(`${owner}: \`price\``, price, PRICES);
    const amounts = [price.input, price.output, price.cached ?? 0, price.cacheWrite ?? 0];
    if (!amounts.every((amount) => Number.isFinite(amount) && amount >= 0))
      throw new DefinitionError(`${owner}: \`price\` needs \`input\` and \`output\`, as money per million tokens.`);
  }
  return { traits: { contextWindow, maxOutputTokens, price, limit, queue }, idleTimeoutMs };
}
