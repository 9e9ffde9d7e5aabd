import { type Clock, monotonicMs } from "../actors/clock.ts";
import type { Grant } from "../actors/commands.ts";
import type { RunningAttempt } from "../actors/node.ts";
import type { EffectRef } from "../actors/queue.ts";

/** Longer than all the checks of an unknown outcome take together. */
const REMEMBERED_MS = 6 * 3_600_000;

type Attempt = RunningAttempt & { readonly grant: Grant };

/**
 * Actions whose functions went on after a timeout. They hold no slot. But such a function may yet act, so while one is
 * listed here, `reconcile` finding nothing is not final. Only ids are kept, so a function that never returns can be collected.
 */
export class AbandonedJobs {
  readonly #clock: Clock;
  /** By effect, the least recently changed first. */
  readonly #effects = new Map<string, { readonly atMs: number; readonly attempts: readonly RunningAttempt[] }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of({ session, effect }: EffectRef): readonly RunningAttempt[] {
    return this.#effects.get(`${session}/${effect}`)?.attempts ?? [];
  }

  add({ grant: { session, effect }, attempt, nonce }: Attempt): void {
    if (effect.mode === "read" || effect.unknown) return;
    const atMs = monotonicMs(this.#clock);
    for (const [key, old] of this.#effects) {
      if (atMs - old.atMs < REMEMBERED_MS) break;
      this.#effects.delete(key);
    }
    const ref = { session, effect: effect.id };
    this.#set(ref, [...this.of(ref), { attempt, nonce }]);
  }

  /** The function has returned after all. */
  delete({ grant: { session, effect }, nonce }: Attempt): void {
    const ref = { session, effect: effect.id };
    this.#set(
      ref,
      this.of(ref).filter((other) => other.nonce !== nonce),
    );
  }

  #set({ session, effect }: EffectRef, attempts: readonly RunningAttempt[]): void {
    const key = `${session}/${effect}`;
    this.#effects.delete(key);
    if (attempts.length > 0) this.#effects.set(key, { atMs: monotonicMs(this.#clock), attempts });
  }
}
