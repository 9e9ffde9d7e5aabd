import { setTimeout as sleep } from "node:timers/promises";
import { FairQueue } from "../../actors/fair-queue.ts";
import { type Backoff, backoffMs } from "../../machines/backoff.ts";
import { Problem } from "../../machines/problem.ts";

/** Leaves most of a node's backlog to callers who wait for an answer. */
const AT_ONCE = 256;
const BETWEEN_TRIES: Backoff = { firstMs: 25, maxMs: 1_000 };

/** Runs tasks in order within a lane, and lanes side by side. A task that may yet succeed is repeated. */
export class Lanes {
  readonly #signal: AbortSignal;
  readonly #tails = new Map<string, Promise<unknown>>();
  readonly #waiting = new FairQueue<() => void, () => void>();
  #running = 0;

  /** Once `signal` aborts, no task starts or is repeated. */
  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** A session's lane is named by its key. Lanes that wait take turns by tenant, which is the part before the first slash. */
  run<T>(lane: string, task: () => Promise<T>): Promise<T> {
    const result = (this.#tails.get(lane) ?? Promise.resolve()).then(() => this.#repeat(lane, task));
    const leave = (): void => void (this.#tails.get(lane) === tail && this.#tails.delete(lane));
    const tail = result.then(leave, leave);
    this.#tails.set(lane, tail);
    return result;
  }

  /** A lane gives up its place while it pauses, so that those which cannot move hold up no other. */
  async #repeat<T>(lane: string, task: () => Promise<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      if (this.#running < AT_ONCE) this.#running++;
      else await new Promise<void>((resolve) => this.#waiting.add(lane.split("/", 1)[0] ?? "", resolve, resolve));
      try {
        this.#signal.throwIfAborted();
        return await task();
      } catch (error) {
        if (this.#signal.aborted || isRefusal(error)) throw error;
      } finally {
        this.#passOn();
      }
      await sleep(backoffMs(tries, BETWEEN_TRIES, lane), undefined, { ref: false });
    }
  }

  #passOn(): void {
    const next = this.#waiting.shift();
    if (next) next();
    else this.#running--;
  }
}

/** Whether the same request would get the same answer again. */
export function isRefusal(error: unknown): error is Problem {
  return error instanceof Problem && !error.retryable;
}
