import type { Clock } from "../../src/actors/clock.ts";
import type { Runtime } from "../../src/runtime/runtime.ts";
import type { Timeline } from "../../src/testing/simulation-timeline.ts";

/** One node's process. All that it does starts from its clock, so it does nothing while it is paused or dead. */
export class Process implements Clock {
  readonly name: string;
  runtime: Runtime | undefined;
  alive = true;
  pausedUntil = 0;
  /** Until then it reaches neither the store nor the lease table. */
  storeCutUntil = 0;
  busCutUntil = 0;
  readonly #timeline: Timeline;
  readonly #skewMs: number;

  constructor(name: string, timeline: Timeline, skewMs: number) {
    this.name = name;
    this.#timeline = timeline;
    this.#skewMs = skewMs;
  }

  now(): number {
    return this.#timeline.now + this.#skewMs;
  }

  after(delayMs: number, task: () => void): () => void {
    const fire = (): void => {
      const pausedMs = this.pausedUntil - this.#timeline.now;
      if (this.alive && pausedMs > 0) cancel = this.#timeline.after(pausedMs, fire);
      else if (this.alive) task();
    };
    // Like setTimeout, it never fires in the instant that set it.
    let cancel = this.#timeline.after(Math.max(delayMs, 1), fire);
    return () => cancel();
  }

  soon(task: () => void): void {
    this.after(0, task);
  }
}
