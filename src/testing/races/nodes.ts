import { setImmediate as nextTurn } from "node:timers/promises";
import { pino } from "pino";
import type { Clock } from "../../actors/clock.ts";
import type { Forwarded } from "../../actors/router.ts";
import { SoleOwnership } from "../../actors/sole-ownership.ts";
import { type App, Runtime } from "../../agent/engine.ts";
import type { Bus } from "../../bus/bus.ts";
import { LocalBus } from "../../bus/local.ts";
import type { AroundEffect } from "../../effects/job.ts";
import { LocalQueue } from "../../effects/local-queue.ts";
import { type Address, addressOf } from "../../machines/address.ts";
import type { SessionWrite, Verdict } from "../../store/store.ts";
import type { Witness } from "../promises/witness.ts";
import { type MemoryStore, storeWith } from "../simulation-store.ts";
import type { Timeline } from "../simulation-timeline.ts";

export const FENCE = "race";
/** No lease runs out and no poll comes round by itself. */
const NEVER_MS = 1e13;
/** Waits this short are the runtime's own, and no part of a story. */
const MOMENT_MS = 50;
const TIMEOUT_MS = 20_000;
const logger = pino({ level: process.env.TROUPE_LOG_LEVEL ?? "silent" });

/** An effect that is held at a point in its life, until the story releases it. */
export interface HeldEffect {
  readonly address: Address;
  readonly effect: string;
  readonly stage: "precondition" | "start" | "run" | "reconcile" | "finish";
  release(): void;
}

export type CommitFate = "stored" | "crash before" | "crash after";

/** What outlives a crash. */
export interface NodeSetup {
  readonly app: App;
  readonly witness: Witness | undefined;
  readonly disk: MemoryStore;
  readonly timeline: Timeline;
  fate(writes: readonly SessionWrite[]): CommitFate;
  /** Whether the store turns a write away just now, as one shard of a cluster may. */
  isUnavailable(write: SessionWrite): boolean;
  token(): string;
}

/** An owner and a worker, from their start to their crash. Nothing happens between them unless an effect is released. */
export class Nodes {
  readonly held: HeldEffect[] = [];
  crashed = false;
  owner!: Runtime;
  #worker!: Runtime;
  readonly #setup: NodeSetup;
  /** Calls of the app's effects that have not returned. */
  #working = 0;
  #started = false;

  static async start(setup: NodeSetup): Promise<Nodes> {
    const nodes = new Nodes(setup);
    await nodes.#runToEnd(nodes.#start());
    nodes.#started = true;
    return nodes;
  }

  private constructor(setup: NodeSetup) {
    this.#setup = setup;
  }

  /** Resolves once nothing more can happen by itself. */
  async quiet(): Promise<void> {
    const { timeline } = this.#setup;
    const until = timeline.now + MOMENT_MS;
    const deadline = Date.now() + TIMEOUT_MS;
    do {
      await nextTurn();
      if (Date.now() > deadline) throw new Error(`An effect did not return within ${TIMEOUT_MS} ms.`);
    } while (
      timeline.step(this.#working > 0 ? timeline.now + MOMENT_MS : until) ||
      (this.#working > 0 && !this.crashed)
    );
  }

  async halt(): Promise<void> {
    await this.#runToEnd(this.#stop());
  }

  #stop(): Promise<unknown> {
    this.crashed = true;
    this.held.length = 0;
    return Promise.all([this.#worker.halt(), this.owner.halt()]);
  }

  /** Lets time pass for an extension that uses sessions as it starts or stops. */
  async #runToEnd(work: Promise<unknown>): Promise<void> {
    let ended = false;
    void Promise.allSettled([work]).then(() => {
      ended = true;
    });
    for (const deadline = Date.now() + TIMEOUT_MS; !ended; await this.quiet())
      if (Date.now() > deadline) throw new Error(`An extension did not start or stop within ${TIMEOUT_MS} ms.`);
    await work;
  }

  async #start(): Promise<void> {
    const { app, disk, timeline, token, witness } = this.#setup;
    const clock: Clock = {
      now: () => timeline.now,
      after: (ms, task) => timeline.after(ms, task),
      soon: (task) => void timeline.after(0, task),
    };
    const bus = new LocalBus();
    const ports = {
      bus,
      queue: new LocalQueue(clock),
      store: storeWith(disk, { commit: (writes) => this.#commit(writes) }),
    };
    const options = { clock, logger, token, tuning: { leaseMs: NEVER_MS, pollMs: NEVER_MS, idleMs: NEVER_MS } };
    const ownership = (): SoleOwnership => new SoleOwnership("owner", FENCE);
    this.owner = await Runtime.start(
      app,
      { ...ports, node: "owner", ownership: ownership() },
      { ...options, roles: ["api", "actors"] },
    );
    this.#worker = await Runtime.start(
      { ...app, extensions: [{ name: "race-holds", aroundEffect: this.#aroundEffect }, ...app.extensions] },
      { ...ports, node: "worker", ownership: ownership(), bus: this.#holding(bus) },
      { ...options, roles: ["workers"], extensions: witness && [witness.extension] },
    );
  }

  async #commit(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    const fate = this.crashed ? "crash before" : this.#started ? this.#setup.fate(writes) : "stored";
    const { witness, disk } = this.#setup;
    const store = (write: SessionWrite): Verdict =>
      this.#setup.isUnavailable(write) ? "unavailable" : disk.write(write);
    const verdicts = fate === "crash before" ? [] : writes.map(store);
    if (fate !== "stored") void this.#stop();
    if (witness && fate !== "crash before") for (const { key } of writes) await witness.stored(disk, key);
    return fate === "stored" ? verdicts : writes.map(() => "unknown");
  }

  readonly #aroundEffect: AroundEffect = async ({ phase, effect, context }, next) => {
    // What a model is shown was fixed by the step that called it, so only the time of its answer matters.
    if (effect.name !== "model") await this.#hold(context.address, effect.id, phase);
    this.#working++;
    return next().finally(() => this.#working--);
  };

  #holding(bus: Bus): Bus {
    return {
      request: async (node, message, signal) => {
        const { session, command } = message as Partial<Forwarded>;
        if (session && command?.op === "start") await this.#hold(addressOf(session), command.effect, "start");
        if (session && command?.op === "finish") await this.#hold(addressOf(session), command.report.effect, "finish");
        return bus.request(node, message, signal);
      },
      serve: (node, handler) => bus.serve(node, handler),
      publish: (channel, message) => bus.publish(channel, message),
      subscribe: (channel, listener) => bus.subscribe(channel, listener),
      close: () => bus.close(),
    };
  }

  #hold(address: Address, effect: string, stage: HeldEffect["stage"]): Promise<void> {
    return new Promise((release) => this.crashed || this.held.push({ address, effect, stage, release }));
  }
}
