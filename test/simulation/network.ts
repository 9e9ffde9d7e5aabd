import { setMaxListeners } from "node:events";
import type { Consumer, EffectQueue, EffectRef } from "../../src/actors/queue.ts";
import type { Bus } from "../../src/bus/bus.ts";
import { LocalQueue } from "../../src/effects/local-queue.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

/** How long the bus takes to find that a request or its answer is lost. */
const NOTICED_MS = 750;

interface Attached<T> {
  readonly process: Process;
  readonly party: T;
}

/** The bus and the queue. They lose, delay and double what they carry, and carry only JSON. */
export class Network {
  readonly #world: World;
  readonly #servers = new Map<string, Attached<(message: unknown) => Promise<unknown>>>();
  readonly #listeners = new Set<Attached<(message: unknown) => void> & { readonly channel: string }>();
  readonly #consumers = new Set<Attached<Consumer> & { readonly queue: string }>();

  constructor(world: World) {
    this.#world = world;
  }

  busFor(process: Process): Bus {
    return {
      request: (node, message, signal) => this.#request(process, node, message, signal),
      serve: async (node, party) => void this.#servers.set(node, { process, party }),
      publish: (channel, message) => {
        for (const listener of this.#listeners) {
          if (listener.channel !== channel) continue;
          this.#carry(
            process,
            listener.process,
            message,
            (copy) => this.#listeners.has(listener) && listener.party(copy),
          );
        }
      },
      subscribe: async (channel, party) => {
        const listener = { process, channel, party };
        this.#listeners.add(listener);
        return () => void this.#listeners.delete(listener);
      },
      async close() {},
    };
  }

  queueFor(process: Process): EffectQueue {
    const permits = new LocalQueue(process);
    return {
      inProcess: false,
      push: (queue, ref) => {
        for (const delayMs of this.#fate("job")) this.#world.timeline.after(delayMs, () => this.#hand(queue, ref));
      },
      consume: async (queue, party) => {
        const consumer = { process, queue, party };
        this.#consumers.add(consumer);
        return async () => void this.#consumers.delete(consumer);
      },
      permit: (name, limit, signal) => permits.permit(name, limit, signal),
      close: () => permits.close(),
    };
  }

  #hand(queue: string, ref: EffectRef): void {
    const able = [...this.#consumers].filter((consumer) => consumer.queue === queue && consumer.process.alive);
    const consumer = this.#world.random.pick(able);
    consumer?.process.soon(() => this.#consumers.has(consumer) && consumer.party.accept(ref));
  }

  #request(from: Process, node: string, message: unknown, signal: AbortSignal): Promise<unknown> {
    const server = this.#servers.get(node);
    const { timeline } = this.#world;
    let abort: () => void;
    let cancelProbe = (): void => {};
    return new Promise((resolve, reject) => {
      abort = () => reject(signal.reason);
      signal.throwIfAborted();
      // Every request to one node shares its signal.
      setMaxListeners(0, signal);
      signal.addEventListener("abort", abort);
      const fail = (): void => reject(new Error("The request was lost."));
      if (!server?.process.alive) return void from.after(2, fail);
      let lost = !this.#carry(from, server.process, message, async (copy) => {
        lost ||= !this.#carry(server.process, from, await server.party(copy), resolve);
      });
      const probe = (): void => {
        if (lost || !server.process.alive || server.process.pausedUntil > timeline.now) fail();
        else cancelProbe = from.after(NOTICED_MS, probe);
      };
      cancelProbe = from.after(NOTICED_MS, probe);
    }).finally(() => {
      cancelProbe();
      signal.removeEventListener("abort", abort);
    });
  }

  /** False if the sender should give up on it. It may still arrive. */
  #carry(from: Process, to: Process, message: unknown, arrive: (copy: unknown) => unknown): boolean {
    if (Math.max(from.busCutUntil, to.busCutUntil) > this.#world.timeline.now) return false;
    const text = JSON.stringify(message);
    const delays = this.#fate("message");
    for (const delayMs of delays) to.after(delayMs, () => arrive(JSON.parse(text)));
    return delays[0] < NOTICED_MS;
  }

  /** The delay of each copy that arrives. */
  #fate(what: "job" | "message"): number[] {
    const world = this.#world;
    const late = (): number => world.random.between(20, 5_000);
    if (world.strikes(`lost ${what}`)) return [];
    const first = world.strikes(`late ${what}`) ? late() : world.random.between(1, 3);
    return world.strikes(`doubled ${what}`) ? [first, world.random.pick([first, late()])] : [first];
  }
}
