/** Time as the runtime sees it. Tests and the simulation supply their own. */
export interface Clock {
  /** The time of day, for what is stored or shown. A time service may step it either way. */
  now(): number;
  /** Milliseconds since some fixed moment, for measuring durations. A clock whose `now` never steps may leave it out. */
  monotonic?(): number;
  /** Calls `task` after `delayMs`, and returns the function that cancels it. */
  after(delayMs: number, task: () => void): () => void;
  /** Calls `task` once the work that is ready now has run. Batches form on this, never on a timer. */
  soon(task: () => void): void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, task) {
    const timer = setTimeout(task, Math.max(0, delayMs));
    return () => clearTimeout(timer);
  },
  soon: (task) => void setImmediate(task),
};

/** A reading to subtract from a later one of the same process. Never store it, and never compare it with `now`. */
export function monotonicMs(clock: Clock): number {
  return clock.monotonic ? clock.monotonic() : clock.now();
}

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}
