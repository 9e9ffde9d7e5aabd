import { type Clock, monotonicMs } from "../actors/clock.ts";
import type { Limit } from "../actors/queue.ts";
import { rateOf } from "./permit-counter.ts";
import { PermitWaiters } from "./permit-waiters.ts";

/** One named limit of a runtime that is alone on its store. */
export class LocalPermits {
  readonly #clock: Clock;
  readonly #waiters = new PermitWaiters();
  /** When each permit of the rate's current window was given. */
  readonly #starts: number[] = [];
  #limit: Limit = {};
  #held = 0;
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  take(limit: Limit, signal: AbortSignal): Promise<() => void> {
    const permit = this.#waiters.wait(limit.tenant ?? "", signal);
    this.#limit = limit;
    this.#grantWhatFits();
    return permit;
  }

  close(): void {
    this.#cancelTimer?.();
  }

  readonly #released = (): void => {
    this.#held--;
    this.#grantWhatFits();
  };

  #grantWhatFits(): void {
    const { concurrency = Number.POSITIVE_INFINITY } = this.#limit;
    const rate = rateOf(this.#limit);
    const nowMs = monotonicMs(this.#clock);
    const starts = this.#starts;
    while (rate && (starts[0] ?? nowMs) <= nowMs - rate.windowMs) starts.shift();
    while (this.#waiters.size > 0 && this.#held < concurrency) {
      if (rate && starts.length >= rate.starts) {
        this.#cancelTimer?.();
        this.#cancelTimer = this.#clock.after((starts[0] ?? nowMs) + rate.windowMs - nowMs, () =>
          this.#grantWhatFits(),
        );
        return;
      }
      if (rate) starts.push(nowMs);
      this.#held++;
      this.#waiters.grant(this.#released);
    }
  }
}
