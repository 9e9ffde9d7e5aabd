/** How a failed model call leaves its worker: as the effect's failure, and as a line in the node's log. */
import { type EffectContext, EffectError, type Service } from "../engine.ts";
import { isOutage, ModelDownError } from "./circuit-breaker.ts";
import type { ModelError, ModelErrorReason } from "./model.ts";

/** `troupe dev` provides it. Only then does the log quote providers, whose words may repeat the prompt. */
export const developmentService: Service<boolean> = { name: "development" };

/** A longer wait is not spent in silence inside the call: the session waits, and shows it. */
const MAX_QUICK_RETRY_MS = 5_000;

/** The `detail` of a model effect's failure. */
export interface ModelFailureDetail {
  readonly model: string;
  readonly reason: ModelErrorReason;
  readonly retryAfterMs?: number;
  readonly providerSaid?: string;
}

/** `waited` says that the session is already waiting this outage out, so that one try at a time is enough. */
export function effectErrorOf(error: ModelError, model: string, waited: boolean): EffectError {
  const { kind, message, reason, retryAfterMs, providerSaid } = error;
  const quick = isOutage(error)
    ? !waited && !(error instanceof ModelDownError) && (retryAfterMs ?? 0) <= MAX_QUICK_RETRY_MS
    : kind === "transient";
  const detail: ModelFailureDetail = { model, reason, retryAfterMs, providerSaid };
  return new EffectError(message, {
    code: kind,
    retry: quick ? { afterMs: retryAfterMs } : undefined,
    detail,
    cause: error,
  });
}

export function logFailure(error: ModelError, model: string, { runtime, address }: EffectContext): void {
  if (error instanceof ModelDownError) return;
  const providerSaid = runtime.use(developmentService) ? error.providerSaid : undefined;
  const fields = { ...address, model, reason: error.reason, error: error.message, providerSaid };
  runtime.logger.warn(fields, "A model call failed");
}
