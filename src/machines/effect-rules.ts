/** What each report about an effect means, by its mode. This is where "no blind repeat" is decided. */
import { type Backoff, backoffMs } from "./backoff.ts";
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
  /** Its worker's lease ran out. With `restored`, what is lost is the history since a backup, in which it may have run. */
  | { readonly type: "lost"; readonly stopped: boolean; readonly restored?: true }
  /** A worker that is stopping, or whose code is too old, gives back an effect that it has not begun. */
  | { readonly type: "returned"; readonly retryAfterMs?: number }
  /** `reconcile` found nothing, or could not ask. */
  | { readonly type: "checked"; readonly absent: boolean; readonly dedupes?: boolean };

export const MAX_CHECKS = 12;
const RETRY: Backoff = { firstMs: 250, maxMs: 600_000 };
/** An effect is set aside once this many workers have stopped while they ran it, since it may be what stops them. */
const MAX_LOSSES = 3;
/** For a model call and for an effect that had not started, which are far more often bystanders than the cause. */
const MAX_BYSTANDER_LOSSES = 10;
const RESTORED = {
  code: "lost",
  message: "The store was restored from a backup, and it may have run since that was taken.",
};
const AFTER_LOSS: Backoff = { firstMs: 4_000, maxMs: 30_000, jitter: 1 };

/** Updates the effect's record for a report, and returns what its item must be told. */
export function applyOutcome(work: Workspace, effect: EffectRecord, outcome: Outcome): Delivery[] {
  switch (outcome.type) {
    case "succeeded":
      return settle(work, effect, { output: outcome.output });
    case "failed":
      return settle(work, effect, { error: outcome.error });
    case "checked":
      return checked(work, effect, outcome);
    case "lost":
      return outcome.restored
        ? interrupted(work, effect, RESTORED, true, undefined)
        : lost(work, effect, outcome.stopped);
    case "returned":
      return interrupted(
        work,
        effect,
        { code: "lost", message: "Its worker stopped before it began." },
        false,
        outcome.retryAfterMs ?? 0,
      );
    case "error": {
      const failures = (effect.failures ?? 0) + 1;
      const waitMs =
        failures < outcome.attempts ? (outcome.retryAfterMs ?? retryMs(work, effect, failures)) : undefined;
      // A worker that knows nothing happened gives back the start.
      const undone = outcome.harmless && effect.started !== undefined;
      const next = { ...effect, failures, started: undone ? undefined : effect.started };
      const ending = interrupted(work, next, outcome.error, outcome.stopped, waitMs);
      if (!undone || ending.length > 0) return ending;
      return [{ item: effect.item, event: about(work, effect, "effect.unstarted") }];
    }
  }
}

/**
 * Every effect on a node is lost together with the one that killed it. The first retry is immediate. Later ones are
 * spread out, so that the bystanders finish apart from the cause.
 */
function lost(work: Workspace, effect: EffectRecord, stopped: boolean): Delivery[] {
  const losses = (effect.losses ?? 0) + 1;
  const bystander = effect.streams || (effect.gated && effect.started === undefined);
  if (losses >= (bystander ? MAX_BYSTANDER_LOSSES : MAX_LOSSES)) {
    const message = `Its worker stopped ${losses} times while running it, so it is not tried again.`;
    return interrupted(work, { ...effect, losses }, { code: "lost", message }, stopped, undefined);
  }
  const error = { code: "lost", message: "Its worker stopped before it reported." };
  const waitMs = losses === 1 ? 0 : backoffMs(losses - 1, AFTER_LOSS, seedOf(work, effect));
  return interrupted(work, { ...effect, losses }, error, stopped, waitMs);
}

/** An attempt ended with no result. The effect is tried again after `waitMs`, if there is one and that is safe. */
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
      notBefore: work.now + Math.min(waitMs, RETRY.maxMs),
    });
    return [];
  }
  if (!mayHaveActed) return settle(work, effect, { error: effect.cancelled ? { ...error, code: "cancelled" } : error });
  // Earlier attempts of an idempotent effect may still be running, whatever became of the last.
  const unknown = {
    at: work.now,
    stopped: stopped && (effect.mode === "once" || effect.attempt === 1),
    checks: 0,
    failure: error.code,
  };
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
  const notBefore = work.now + retryMs(work, effect, checks + 1);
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

function retryMs(work: Workspace, effect: EffectRecord, failures: number): number {
  return backoffMs(failures, RETRY, seedOf(work, effect));
}

function seedOf({ origin }: Workspace, { id }: EffectRecord): string {
  return `${origin.uid}.${id}`;
}
