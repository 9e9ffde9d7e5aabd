import type { Grant, Offer, Route, WorkerSignal } from "../actors/commands.ts";
import { DEFAULT_QUEUE } from "../actors/leases.ts";
import type { LocalWorker, NodeContext } from "../actors/node.ts";
import type { Consumer, EffectRef } from "../actors/queue.ts";
import type { Gateway } from "../machines/gateway.ts";
import type { JournalEntry } from "../machines/records.ts";
import { type AroundEffect, Job, type Workplace } from "./job.ts";
import { LogCache } from "./log-cache.ts";

/** Runs effects: those of this node's own sessions directly, and any node's through the queue. */
export class Worker implements LocalWorker, Workplace, Consumer {
  readonly node: NodeContext;
  readonly route: Route;
  readonly gateway: Gateway;
  readonly around: readonly AroundEffect[];
  readonly logs: LogCache;
  halted = false;
  /** The effects that it holds. */
  count = 0;
  readonly #offer: Offer;
  readonly #noncePrefix: string;
  /** By session. */
  readonly #jobs = new Map<string, Job[]>();
  #nonces = 0;
  /** Jobs and claims that take up room. */
  #load = 0;
  #accepting = false;
  #stops: (() => Promise<void>)[] = [];
  #onRoom: (() => void)[] = [];
  #onIdle: (() => void) | undefined;
  #cancelHeartbeat: (() => void) | undefined;

  constructor(
    node: NodeContext,
    route: Route,
    gateway: Gateway,
    queues: readonly string[],
    around: readonly AroundEffect[],
  ) {
    this.node = node;
    this.logs = new LogCache(node.clock, node.tuning.idleMs);
    this.route = route;
    this.gateway = gateway;
    this.around = around;
    this.#offer = { worker: node.ports.node, queues };
    this.#noncePrefix = node.token().slice(0, 12);
  }

  async start(): Promise<void> {
    this.#accepting = true;
    this.#stops = await Promise.all(this.#offer.queues.map((queue) => this.node.ports.queue.consume(queue, this)));
  }

  tryRun(grant: Grant): boolean {
    if (!this.#hasRoom || !this.#offer.queues.includes(grant.effect.queue ?? DEFAULT_QUEUE)) return false;
    this.run(grant);
    return true;
  }

  room(): Promise<void> {
    return this.#hasRoom || !this.#accepting ? Promise.resolve() : new Promise((resolve) => this.#onRoom.push(resolve));
  }

  accept({ session, effect }: EffectRef): void {
    this.#load++;
    this.route(session, { op: "take", effect, worker: this.#offer.worker })
      .then((grant) => grant && this.run(grant))
      // The owner offers it again.
      .catch(() => {})
      .finally(() => this.waiting(1));
  }

  run(grant: Grant): void {
    const { session, uid, effect } = grant;
    const jobs = this.#jobs.get(session) ?? [];
    const isSame = (job: Job): boolean =>
      job.grant.effect.id === effect.id && job.attempt === effect.attempt && job.grant.uid === uid;
    if (this.halted || jobs.some(isSame)) return;
    const job = new Job(this, grant, `${this.#noncePrefix}${(this.#nonces++).toString(36)}`);
    if (jobs.push(job) === 1) this.#jobs.set(session, jobs);
    this.count++;
    this.#load++;
    this.#cancelHeartbeat ??= this.#scheduleHeartbeat();
    void this.#see(job, jobs);
  }

  running({ session, effect }: EffectRef): readonly Job[] {
    return this.#jobs.get(session)?.filter(({ grant }) => grant.effect.id === effect) ?? [];
  }

  committed(uid: string, entry: JournalEntry, bytes: number): void {
    this.logs.committed(uid, entry, bytes);
  }

  offer(): Offer | undefined {
    return this.#accepting ? this.#offer : undefined;
  }

  waiting(delta: 1 | -1): void {
    this.#load -= delta;
    if (this.#hasRoom) for (const resolve of this.#onRoom.splice(0)) resolve();
    if (this.#load === 0 && this.#jobs.size === 0) this.#onIdle?.();
  }

  signal({ op, attempt, ...ref }: WorkerSignal): void {
    for (const job of this.running(ref)) {
      if (op === "replay") job.replay();
      else if (job.attempt === attempt) job.abort("It was cancelled.");
    }
  }

  /** Takes no more effects. */
  async stopTaking(): Promise<void> {
    this.#accepting = false;
    for (const resolve of this.#onRoom.splice(0)) resolve();
    await Promise.all(this.#stops.splice(0).map((stop) => stop()));
  }

  /** Resolves once the running effects have reported, or after `timeoutMs`. */
  finished(timeoutMs: number): Promise<void> {
    if (this.#load === 0 && this.#jobs.size === 0) return Promise.resolve();
    return new Promise((resolve) => {
      const cancel = this.node.clock.after(timeoutMs, resolve);
      this.#onIdle = () => {
        cancel();
        resolve();
      };
    });
  }

  /** Aborts whatever still runs. Nothing more is reported, so the leases decide what became of it. */
  halt(): void {
    this.halted = true;
    this.#accepting = false;
    this.#cancelHeartbeat?.();
    for (const jobs of this.#jobs.values()) for (const job of jobs) job.abandon();
  }

  get #hasRoom(): boolean {
    return this.#accepting && this.#load < this.node.tuning.capacity;
  }

  async #see(job: Job, siblings: Job[]): Promise<void> {
    // The effect's own code must not run inside the actor's call.
    await undefined;
    await job.run();
    siblings.splice(siblings.indexOf(job), 1);
    if (siblings.length === 0) this.#jobs.delete(job.grant.session);
    this.count--;
    this.waiting(1);
  }

  #scheduleHeartbeat(): () => void {
    const { clock, tuning } = this.node;
    return clock.after(tuning.leaseMs / 8, () => {
      const quietSince = clock.now() - tuning.leaseMs / 6;
      for (const jobs of this.#jobs.values())
        for (const job of jobs) if (job.heardAt <= quietSince) void this.#renew(job);
      this.#cancelHeartbeat = this.#jobs.size > 0 ? this.#scheduleHeartbeat() : undefined;
    });
  }

  async #renew(job: Job): Promise<void> {
    const { session, uid, effect } = job.grant;
    job.heardAt = Number.POSITIVE_INFINITY;
    const renewal = { op: "renew", uid, effect: effect.id, attempt: job.attempt, worker: this.#offer.worker } as const;
    const wanted = await this.route(session, renewal).catch((error: { code?: string }) => error.code !== "not_found");
    if (wanted) job.heardAt = this.node.clock.now();
    else job.abort("It was cancelled, or its lease was lost.");
  }
}
