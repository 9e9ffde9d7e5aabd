import { setMaxListeners } from "node:events";
import { FairQueue } from "../actors/fair-queue.ts";

type Release = () => void;

interface Waiter {
  grant(release: Release): void;
  refuse(reason: unknown): void;
}

/** The effects on one node that wait for a permit under one limit. Their tenants take turns. */
export class PermitWaiters {
  readonly #queue = new FairQueue<Waiter, Waiter>();

  get size(): number {
    return this.#queue.size;
  }

  /** Resolves with the release of the permit, or rejects once `signal` aborts. */
  wait(tenant: string, signal: AbortSignal): Promise<Release> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const abort = (): void => {
        this.#queue.delete(tenant, waiter);
        reject(signal.reason);
      };
      const waiter: Waiter = {
        grant(release) {
          signal.removeEventListener("abort", abort);
          resolve(release);
        },
        refuse(reason) {
          signal.removeEventListener("abort", abort);
          reject(reason);
        },
      };
      setMaxListeners(0, signal);
      signal.addEventListener("abort", abort, { once: true });
      this.#queue.add(tenant, waiter, waiter);
    });
  }

  /** Gives a permit to the next waiter. `released` is called once, however often the waiter releases it. */
  grant(released: () => void): void {
    let held = true;
    this.#queue.shift()?.grant(() => {
      if (!held) return;
      held = false;
      released();
    });
  }

  refuseAll(reason: unknown): void {
    while (this.#queue.size > 0) this.#queue.shift()?.refuse(reason);
  }
}
