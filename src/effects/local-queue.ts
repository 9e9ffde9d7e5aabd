import { type Clock, systemClock } from "../actors/clock.ts";
import type { Consumer, EffectQueue, EffectRef, Limit } from "../actors/queue.ts";

interface Line {
  /** Keyed by session and effect, so that an effect offered again does not wait twice. */
  readonly waiting: Map<string, EffectRef>;
  consumer?: Consumer;
  feeding?: boolean;
}

interface Gate {
  running: number;
  /** When each permit of the last second was given. */
  readonly starts: number[];
  readonly waiting: Set<() => void>;
  cancelTimer?: () => void;
}

/** The queue of one process. It holds only what the worker had no room for. */
export class LocalQueue implements EffectQueue {
  readonly inProcess: boolean = true;
  readonly #lines = new Map<string, Line>();
  readonly #gates = new Map<string, Gate>();
  readonly #clock: Clock;

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  push(queue: string, ref: EffectRef): void {
    const line = this.#line(queue);
    line.waiting.set(`${ref.session}/${ref.effect}`, ref);
    void this.#feed(line);
  }

  async consume(queue: string, consumer: Consumer): Promise<() => Promise<void>> {
    const line = this.#line(queue);
    line.consumer = consumer;
    void this.#feed(line);
    return async () => {
      line.consumer = undefined;
    };
  }

  permit(name: string, limit: Limit, signal: AbortSignal): Promise<() => void> {
    const gate = this.#gates.get(name) ?? { running: 0, starts: [], waiting: new Set() };
    this.#gates.set(name, gate);
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const abort = (): void => {
        gate.waiting.delete(grant);
        reject(signal.reason);
      };
      const grant = (): void => {
        signal.removeEventListener("abort", abort);
        let held = true;
        resolve(() => {
          if (held) gate.running--;
          held = false;
          this.#admit(gate, limit);
        });
      };
      signal.addEventListener("abort", abort, { once: true });
      gate.waiting.add(grant);
      this.#admit(gate, limit);
    });
  }

  async close(): Promise<void> {
    for (const gate of this.#gates.values()) gate.cancelTimer?.();
    for (const line of this.#lines.values()) line.consumer = undefined;
  }

  #line(queue: string): Line {
    const line = this.#lines.get(queue) ?? { waiting: new Map() };
    this.#lines.set(queue, line);
    return line;
  }

  async #feed(line: Line): Promise<void> {
    if (line.feeding) return;
    line.feeding = true;
    for (const [key, ref] of line.waiting) {
      await line.consumer?.room();
      if (!line.consumer) break;
      line.waiting.delete(key);
      line.consumer.accept(ref);
    }
    line.feeding = false;
  }

  #admit(gate: Gate, limit: Limit): void {
    const { concurrency = Number.POSITIVE_INFINITY, perSecond } = limit;
    const now = this.#clock.now();
    const windowMs = 1_000 / Math.min(1, perSecond ?? 1);
    while (gate.starts.length > 0 && (gate.starts[0] as number) <= now - windowMs) gate.starts.shift();
    for (const grant of gate.waiting) {
      if (gate.running >= concurrency) return;
      if (perSecond !== undefined && gate.starts.length >= Math.max(1, Math.floor(perSecond))) {
        gate.cancelTimer?.();
        gate.cancelTimer = this.#clock.after((gate.starts[0] as number) + windowMs - now, () =>
          this.#admit(gate, limit),
        );
        return;
      }
      gate.waiting.delete(grant);
      gate.running++;
      if (perSecond !== undefined) gate.starts.push(now);
      grant();
    }
  }
}
