import type { Bus } from "./bus.ts";

/** The bus of one process. */
export class LocalBus implements Bus {
  readonly #handlers = new Map<string, (message: unknown) => Promise<unknown>>();
  readonly #listeners = new Map<string, Set<(message: unknown) => void>>();

  request(node: string, message: unknown, signal: AbortSignal): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const handler = this.#handlers.get(node);
      if (!handler) throw new Error(`No node "${node}" is serving.`);
      signal.throwIfAborted();
      const abort = (): void => reject(signal.reason);
      signal.addEventListener("abort", abort);
      handler(message)
        .then(resolve, reject)
        .finally(() => signal.removeEventListener("abort", abort));
    });
  }

  async serve(node: string, handler: (message: unknown) => Promise<unknown>): Promise<void> {
    this.#handlers.set(node, handler);
  }

  publish(channel: string, message: unknown): void {
    const listeners = this.#listeners.get(channel);
    if (listeners) for (const listener of listeners) listener(message);
  }

  async subscribe(channel: string, listener: (message: unknown) => void): Promise<() => void> {
    const listeners = this.#listeners.get(channel) ?? new Set();
    this.#listeners.set(channel, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(channel);
    };
  }

  async close(): Promise<void> {
    this.#handlers.clear();
    this.#listeners.clear();
  }
}
