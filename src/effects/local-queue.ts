import { type Clock, systemClock } from "../actors/clock.ts";
import type { Consumer, EffectQueue, EffectRef, Limit } from "../actors/queue.ts";
import { LocalPermits } from "./local-permits.ts";

interface NamedQueue {
  /** Keyed by session and effect, so that an effect offered again does not wait twice. */
  readonly waiting: Map<string, EffectRef>;
  consumer?: Consumer;
  feeding?: boolean;
}

/** The queue of one process. It holds only what the worker had no room for. */
export class LocalQueue implements EffectQueue {
  readonly inProcess: boolean = true;
  readonly #queues = new Map<string, NamedQueue>();
  readonly #permits = new Map<string, LocalPermits>();
  readonly #clock: Clock;

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  push(queue: string, ref: EffectRef): void {
    const named = this.#named(queue);
    named.waiting.set(`${ref.session}/${ref.effect}`, ref);
    void this.#feed(named);
  }

  async consume(queue: string, consumer: Consumer): Promise<() => Promise<void>> {
    const named = this.#named(queue);
    named.consumer = consumer;
    void this.#feed(named);
    return async () => {
      named.consumer = undefined;
    };
  }

  permit(name: string, limit: Limit, signal: AbortSignal): Promise<() => void> {
    const permits = this.#permits.get(name) ?? new LocalPermits(this.#clock);
    this.#permits.set(name, permits);
    return permits.take(limit, signal);
  }

  async close(): Promise<void> {
    for (const permits of this.#permits.values()) permits.close();
    for (const named of this.#queues.values()) named.consumer = undefined;
  }

  #named(queue: string): NamedQueue {
    const named = this.#queues.get(queue) ?? { waiting: new Map() };
    this.#queues.set(queue, named);
    return named;
  }

  async #feed(named: NamedQueue): Promise<void> {
    if (named.feeding) return;
    named.feeding = true;
    for (const [key, ref] of named.waiting) {
      await named.consumer?.room();
      if (!named.consumer) break;
      named.waiting.delete(key);
      named.consumer.accept(ref);
    }
    named.feeding = false;
  }
}
