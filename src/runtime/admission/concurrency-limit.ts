import { type EventLoopUtilization, performance } from "node:perf_hooks";

export const SAMPLE_MS = 100;
const INITIAL_LIMIT = 512;
const LEAST_LIMIT = 256;
/** The event loop is busy this part of the time, and one turn of it takes this long. */
const BUSY = 0.9;
const MAX_LAG_MS = 100;
const MAX_MEMORY = 0.85;
/** Work costs most some time after it is admitted, when its model begins to stream, so the limit rises slowly. */
const GROWTH = 1.05;
const SHRINKAGE = 0.9;

export interface Sample {
  /** The parts of the event loop's time, and of the memory that the process may have, that are in use. */
  readonly utilization: number;
  readonly memory: number;
  /** How late a timer rang. */
  readonly lagMs: number;
}

/**
 * How much work a node has under way at most. No fixed number is right: ten thousand calls that wait for a slow model
 * cost nothing, and a thousand that stream cost a processor. So it rises while the node has time to spare, and falls
 * while the event loop lags or memory is short.
 */
export class ConcurrencyLimit {
  value = INITIAL_LIMIT;
  /** The node had no time or memory to spare in the last sample. */
  saturated = false;

  adjust(load: number, { utilization, memory, lagMs }: Sample): void {
    this.saturated = utilization > BUSY || memory > MAX_MEMORY;
    if (memory > MAX_MEMORY || (utilization > BUSY && lagMs > MAX_LAG_MS)) {
      this.value = Math.max(LEAST_LIMIT, Math.floor(Math.min(this.value, load) * SHRINKAGE));
    } else if (!this.saturated && load >= this.value) {
      this.value = Math.ceil(load * GROWTH);
    } else if (load < this.value / 2) {
      // What the node once carried says little about the next burst.
      this.value = Math.max(INITIAL_LIMIT, Math.floor(this.value * SHRINKAGE));
    }
  }

  reset(): void {
    this.value = INITIAL_LIMIT;
    this.saturated = false;
  }
}

/** Calls `take` once, with a sample of the process over the next `SAMPLE_MS`. */
export function sampleProcess(take: (sample: Sample) => void): void {
  const from: EventLoopUtilization = performance.eventLoopUtilization();
  const dueAtMs = performance.now() + SAMPLE_MS;
  setTimeout(() => {
    const { utilization } = performance.eventLoopUtilization(from);
    const memory = process.memoryUsage.rss() / (process.constrainedMemory() || Number.POSITIVE_INFINITY);
    take({ utilization, memory, lagMs: performance.now() - dueAtMs });
  }, SAMPLE_MS).unref();
}
