import { setImmediate as nextTurn } from "node:timers/promises";
import { pino } from "pino";
import type { Clock } from "../actors/clock.ts";
import type { Forwarded } from "../actors/router.ts";
import { SoleOwnership } from "../actors/sole-ownership.ts";
import type { Bus } from "../bus/bus.ts";
import { LocalBus } from "../bus/local.ts";
import type { AroundEffect } from "../effects/job.ts";
import { LocalQueue } from "../effects/local-queue.ts";
import { type App, Runtime } from "../engine.ts";
import { type Address, addressOf } from "../machines/address.ts";
import type { SessionWrite, Verdict } from "../store/store.ts";
import { type MemoryStore, storeWith } from "./simulation-store.ts";
import type { Timeline } from "./simulation-timeline.ts";

export const FENCE = "race";
/** No lease runs out and no poll comes round by itself. */
const NEVER_MS = 1e13;
/** Waits this short are the runtime's own, and no part of a story. */
const MOMENT_MS = 50;
const PATIENCE_MS = 20_000;
const logger = pino({ level: process.env.TROUPE_LOG_LEVEL ?? "silent" });

/** A point in an effect's life at which it waits to be let on. */
export interface Gate {
  readonly address: Address;
  readonly effect: string;
  readonly stage: "precondition" | "start" | "run" | "reconcile" | "finish";
  open(): void;
}

export type CommitFate = "stored" | "crash before" | "crash after";

export interface Ground {
  readonly app: App;
  readonly disk: MemoryStore;
  readonly timeline: Timeline;
  fate(writes: readonly SessionWrite[]): CommitFate;
  token(): string;
}

/** An owner and a worker, from their start to their crash. Nothing happens between them unless a gate is opened. */
export class Nodes {
  readonly gates: Gate[] = [];
  crashed = false;
  owner!: Runtime;
  #worker!: Runtime;
  readonly #ground: Ground;
  /** Calls of the app's effects that have not returned. */
  #working = 0;
  #started = false;

  static async start(ground: Ground): Promise<Nodes> {
    const nodes = new Nodes(ground);
    await nodes.#seeThrough(nodes.#start());
    nodes.#started = true;
    return nodes;
  }

  private constructor(ground: Ground) {
    this.#ground = ground;
  }

  /** Resolves once nothing more can happen by itself. */
  async quiet(): Promise<void> {
    const { timeline } = this.#ground;
    const until = timeline.now + MOMENT_MS;
    const deadline = Date.now() + PATIENCE_MS;
    do {
      await nextTurn();
      if (Date.now() > deadline) throw new Error(`An effect did not return within ${PATIENCE_MS} ms.`);
    } while (
      timeline.step(this.#working > 0 ? timeline.now + MOMENT_MS : until) ||
      (this.#working > 0 && !this.crashed)
    );
  }

  async halt(): Promise<void> {
    await this.#seeThrough(this.#stop());
  }

  #stop(): Promise<unknown> {
    this.crashed = true;
    this.gates.length = 0;
    return Promise.all([this.#worker.halt(), this.owner.halt()]);
  }

  /** Lets time pass for an extension that uses sessions as it starts or stops. */
  async #seeThrough(work: Promise<unknown>): Promise<void> {
    let ended = false;
    void Promise.allSettled([work]).then(() => {
      ended = true;
    });
    for (const deadline = Date.now() + PATIENCE_MS; !ended; await this.quiet())
      if (Date.now() > deadline) throw new Error(`An extension did not start or stop within ${PATIENCE_MS} ms.`);
    await work;
  }

  async #start(): Promise<void> {
    const { app, disk, timeline, token } = this.#ground;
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
      { ...app, extensions: [{ name: "race-gates", aroundEffect: this.#aroundEffect }, ...app.extensions] },
      { ...ports, node: "worker", ownership: ownership(), bus: this.#gated(bus) },
      { ...options, roles: ["workers"] },
    );
  }

  async #commit(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    const fate = this.crashed ? "crash before" : this.#started ? this.#ground.fate(writes) : "stored";
    const verdicts = fate === "crash before" ? [] : writes.map((write) => this.#ground.disk.write(write));
    if (fate === "stored") return verdicts;
    void this.#stop();
    return writes.map(() => "unknown");
  }

  readonly #aroundEffect: AroundEffect = async ({ phase, effect, context }, next) => {
    // What a model is shown was fixed by the step that called it, so only the time of its answer matters.
    if (effect.name !== "model") await this.#wait(context.address, effect.id, phase);
    this.#working++;
    return next().finally(() => this.#working--);
  };

  #gated(bus: Bus): Bus {
    return {
      request: async (node, message, signal) => {
        const { session, command } = message as Partial<Forwarded>;
        if (session && command?.op === "start") await this.#wait(addressOf(session), command.effect, "start");
        if (session && command?.op === "finish") await this.#wait(addressOf(session), command.report.effect, "finish");
        return bus.request(node, message, signal);
      },
      serve: (node, handler) => bus.serve(node, handler),
      publish: (channel, message) => bus.publish(channel, message),
      subscribe: (channel, listener) => bus.subscribe(channel, listener),
      close: () => bus.close(),
    };
  }

  #wait(address: Address, effect: string, stage: Gate["stage"]): Promise<void> {
    return new Promise((open) => this.crashed || this.gates.push({ address, effect, stage, open }));
  }
}
