import { type EventLoopUtilization, performance } from "node:perf_hooks";

/** About two frames of a screen, which nobody sees in text that is being typed out. */
export const HOLD_MS = 40;
const SAMPLE_MS = 200;
const BUSY = 0.85;

/**
 * A socket write costs more than all else that a token needs. On a node with time to spare each token is written at
 * once. On one that has none, tokens would queue anyway, so each stream's are held for a moment and written together.
 */
export class WriteBatching {
  #isBusy = false;
  #sampledAtMs = 0;
  #before: EventLoopUtilization = performance.eventLoopUtilization();
  #due: { flush(): void }[] = [];

  /** Whether a write may wait. It is measured only while tokens flow. */
  get isBusy(): boolean {
    const now = performance.now();
    if (now - this.#sampledAtMs >= SAMPLE_MS) {
      const current = performance.eventLoopUtilization();
      this.#isBusy = performance.eventLoopUtilization(current, this.#before).utilization >= BUSY;
      this.#before = current;
      this.#sampledAtMs = now;
    }
    return this.#isBusy;
  }

  /** Flushes the stream within `HOLD_MS`. All streams share one timer. */
  flushLater(stream: { flush(): void }): void {
    if (this.#due.push(stream) > 1) return;
    setTimeout(() => {
      const due = this.#due;
      this.#due = [];
      for (const one of due) one.flush();
    }, HOLD_MS);
  }
}
