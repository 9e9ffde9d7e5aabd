import { FairQueue } from "./fair-queue.ts";

/** Enough to fill a group commit several times over, and few enough that a caller's own event never waits long. */
const AT_ONCE = 256;

/** Runs work that comes in floods, such as timers and a topic's deliveries, a part at a time. Tenants take turns. */
export class Pacer {
  readonly #waiting = new FairQueue<() => void, () => void>();
  #running = 0;

  get waiting(): number {
    return this.#waiting.size;
  }

  /** One tenant's tasks begin in the order in which they were given. `task` must not throw, but may reject. */
  run<T>(tenant: string, task: () => Promise<T>): Promise<T> {
    if (this.#running < AT_ONCE) return this.#begin(task);
    return new Promise((resolve) => {
      const begin = (): void => resolve(this.#begin(task));
      this.#waiting.add(tenant, begin, begin);
    });
  }

  #begin<T>(task: () => Promise<T>): Promise<T> {
    this.#running++;
    const result = task();
    result.then(this.#ended, this.#ended);
    return result;
  }

  readonly #ended = (): void => {
    this.#running--;
    if (this.#waiting.size > 0) this.#waiting.shift()?.();
  };
}
