/** What each report about an effect means, by its mode. This is where "no blind repeat" is decided. */
import type { EffectFailure } from "./effect.ts";
import type { Delivered, Delivery, EffectRecord } from "./records.ts";
import { ROOT } from "./records.ts";
import type { Workspace } from "./workspace.ts";

export type Outcome =
  | { readonly type: "succeeded"; readonly output?: unknown }
  /** Nothing happened, and trying again will not help. */
  | { readonly type: "failed"; readonly error: EffectFailure }
  /** Worth another try while `attempts` last. Unless `harmless`, it may have happened. */
  | {
      readonly type: "error";
      readonly error: EffectFailure;
      readonly attempts: number;
      readonly harmless?: boolean;
      /** The effect's function has returned or thrown. */
      readonly stopped: boolean;
      readonly retryAfterMs?: number;
    }
  /** Its worker's lease ran out. */
  | { readonly type: "lost"; readonly stopped: boolean }
  /** `reconcile` found nothing, or could not ask. */
  | { readonly type: "checked"; readonly absent: boolean; readonly dedupes?: boolean };

export const MAX_CHECKS = 12;
const MAX_LOSSES = 10;
const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 600_000;

/** Updates the effect's record for a report, and returns what its item must be told. */
export function applyOutcome(work: Workspace, effect: EffectRecord, outcome: Outcome): Delivery[] {
  switch (outcome.type) {
    case "succeeded":
      return settle(work, effect, { output: outcome.output });
    case "failed":
      return settle(work, effect, { error: outcome.error });
    case "checked":
      return checked(work, effect, outcome);
    case "lost": {
      const losses = (effect.losses ?? 0) + 1;
      const error = { code: "lost", message: "Its worker stopped before it reported." };
      return interrupted(work, { ...effect, losses }, error, outcome.stopped, losses < MAX_LOSSES ? 0 : undefined);
    }
    case "error": {
      const failures = (effect.failures ?? 0) + 1;
      const waitMs = failures < outcome.attempts ? (outcome.retryAfterMs ?? backoffMs(failures)) : undefined;
      // A worker that knows nothing happened gives back the start.
      const undone = outcome.harmless && effect.started !== undefined;
      const next = { ...effect, failures, started: undone ? undefined : effect.started };
      const ending = interrupted(work, next, outcome.error, outcome.stopped, waitMs);
      if (!undone || ending.length > 0) return ending;
      return [{ item: effect.item, event: about(work, effect, "effect.unstarted") }];
    }
  }
}

function interrupted(
  work: Workspace,
  effect: EffectRecord,
  error: EffectFailure,
  stopped: boolean,
  waitMs: number | undefined,
): Delivery[] {
  const changed = work.seq;
  const attempt = effect.attempt + 1;
  const mayHaveActed = effect.started !== undefined && effect.mode !== "read";
  if (effect.unknown) {
    if (!mayHaveActed) return settle(work, effect, { error });
    const unknown = { ...effect.unknown, stopped: effect.unknown.stopped || stopped, checks: 0 };
    // A new attempt, so that a check which looked before the worker stopped cannot pass for one that looked after.
    work.effects.set(effect.id, { ...effect, changed, attempt, unknown, notBefore: undefined });
    return [];
  }
  if (waitMs !== undefined && !effect.cancelled && !(mayHaveActed && effect.mode === "once")) {
    work.effects.set(effect.id, {
      ...effect,
      changed,
      attempt,
      notBefore: work.now + Math.min(waitMs, MAX_BACKOFF_MS),
    });
    return [];
  }
  if (!mayHaveActed) return settle(work, effect, { error: effect.cancelled ? { ...error, code: "cancelled" } : error });
  // Earlier attempts of an idempotent effect may still be running, whatever became of the last.
  const unknown = { at: work.now, stopped: stopped && (effect.mode === "once" || effect.attempt === 1), checks: 0 };
  work.effects.set(effect.id, { ...effect, changed, attempt, unknown, notBefore: undefined });
  const event = about(work, effect, "effect.unknown", { reason: error.message });
  return [...new Set([effect.item, ROOT])].map((item) => ({ item, event }));
}

function checked(work: Workspace, effect: EffectRecord, outcome: Outcome & { type: "checked" }): Delivery[] {
  const { unknown } = effect;
  if (!unknown) return [];
  // While its worker may still be running, the action can land after the outside system has looked.
  if (outcome.absent && (unknown.stopped || outcome.dedupes)) {
    return settle(work, effect, { error: { code: "absent", message: "The outside system has no record of it." } });
  }
  const checks = unknown.checks + 1;
  const notBefore = work.now + backoffMs(checks + 1);
  work.effects.set(effect.id, {
    ...effect,
    changed: work.seq,
    attempt: effect.attempt + 1,
    notBefore,
    unknown: { ...unknown, checks },
  });
  return [];
}

function settle(
  work: Workspace,
  effect: EffectRecord,
  result: { output?: unknown; error?: EffectFailure },
): Delivery[] {
  work.effects.set(effect.id, null);
  const { id, name, item, input } = effect;
  const data = { effect: id, name, item, input, output: result.output, error: result.error };
  const event = { type: "effect.settled", data, seq: work.seq, at: work.now };
  return [{ item: effect.item, event, resultOf: effect.id }];
}

export function about(work: Workspace, effect: EffectRecord, type: string, more?: object): Delivered {
  return {
    type,
    data: { effect: effect.id, name: effect.name, item: effect.item, ...more },
    seq: work.seq,
    at: work.now,
  };
}

function backoffMs(failures: number): number {
  return Math.min(FIRST_BACKOFF_MS * 2 ** (failures - 1), MAX_BACKOFF_MS);
}
