import { monotonicMs } from "../actors/clock.ts";
import type { Grant, Offer, Route, WorkerSignal } from "../actors/commands.ts";
import { DEFAULT_QUEUE } from "../actors/leases.ts";
import type { LocalWorker, NodeContext, RunningAttempt } from "../actors/node.ts";
import type { EffectRef } from "../actors/queue.ts";
import { addressOf } from "../machines/address.ts";
import type { Gateway } from "../machines/gateway.ts";
import type { JournalEntry } from "../machines/records.ts";
import { AbandonedJobs } from "./abandoned-jobs.ts";
import { Intake } from "./intake.ts";
import { type AroundEffect, Job, type JobHost } from "./job.ts";
import { LogCache } from "./log-cache.ts";
import { catchUncaught } from "./uncaught.ts";

/** How long a drain waits for results to reach their owners, once no effect is running. */
const REPORTING_MS = 60_000;
const DRAIN_CHECK_MS = 1_000;

/** Runs effects: those of this node's own sessions directly, and any node's through the queue. */
export class Worker implements LocalWorker, JobHost {
  readonly node: NodeContext;
  readonly route: Route;
  readonly gateway: Gateway;
  readonly around: readonly AroundEffect[];
  readonly logs: LogCache;
  readonly slots: Intake;
  readonly abandonedJobs: AbandonedJobs;
  halted = false;
  /** The effects that it holds, whether they run or wait for a permit. */
  count = 0;
  readonly #offer: Offer;
  readonly #noncePrefix: string;
  /** By session. */
  readonly #jobs = new Map<string, Job[]>();
  #nonces = 0;
  #claims = 0;
  #stops: (() => Promise<void>)[] = [];
  #onIdle: (() => void) | undefined;
  #cancelHeartbeat: (() => void) | undefined;
  #stopCatching: (() => void) | undefined;

  constructor(
    node: NodeContext,
    route: Route,
    gateway: Gateway,
    queues: readonly string[],
    around: readonly AroundEffect[],
  ) {
    this.node = node;
    this.logs = new LogCache(node.clock, node.tuning.idleMs);
    this.slots = new Intake(node.clock, node.tuning.capacity, (ref) => this.#claim(ref));
    this.abandonedJobs = new AbandonedJobs(node.clock);
    this.route = route;
    this.gateway = gateway;
    this.around = around;
    this.#offer = { worker: node.ports.node, queues };
    this.#noncePrefix = node.token().slice(0, 12);
  }

  async start(): Promise<void> {
    const { queue } = this.node.ports;
    this.slots.accepting = true;
    this.#stopCatching = catchUncaught();
    this.#stops = await Promise.all(this.#offer.queues.map((name) => queue.consume(name, this.slots)));
  }

  tryRun(grant: Grant): boolean {
    if (!this.#offer.queues.includes(grant.effect.queue ?? DEFAULT_QUEUE)) return false;
    if (!this.slots.hasRoomFor(addressOf(grant.session).tenant)) return false;
    this.run(grant);
    return true;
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
    this.slots.take(job.address.tenant);
    this.#cancelHeartbeat ??= this.#scheduleHeartbeat();
    void this.#runJob(job);
  }

  running(ref: EffectRef): readonly RunningAttempt[] {
    return [...this.#jobsOf(ref), ...this.abandonedJobs.of(ref)];
  }

  committed(uid: string, entry: JournalEntry, bytes: number): void {
    this.logs.committed(uid, entry, bytes);
  }

  /** While effects wait for a slot, a session may not pass its slot from one effect to the next. */
  offer(): Offer | undefined {
    return this.slots.accepting && this.slots.waiting === 0 ? this.#offer : undefined;
  }

  abandoned(job: Job): void {
    if (this.#remove(job)) this.abandonedJobs.add(job);
  }

  signal({ op, attempt, ...ref }: WorkerSignal): void {
    for (const job of this.#jobsOf(ref)) {
      if (op === "replay") job.text?.replay();
      else if (job.attempt === attempt) job.abort("It was cancelled.");
    }
  }

  /** Takes no more effects, and gives back those that have not begun. */
  async stopTaking(): Promise<void> {
    this.slots.stop();
    await Promise.all(this.#stops.splice(0).map((stop) => stop()));
    for (const job of this.#allJobs()) job.handBack();
  }

  /** Resolves once the effects have reported. Each has for as long as its own timeout allows, or at most `timeoutMs`. */
  finished(timeoutMs: number | undefined): Promise<void> {
    if (this.count + this.#claims === 0) return Promise.resolve();
    const { clock } = this.node;
    let ranAtMs = monotonicMs(clock);
    const endsAtMs = ranAtMs + (timeoutMs ?? Number.POSITIVE_INFINITY);
    return new Promise((resolve) => {
      const check = (): void => {
        const nowMs = monotonicMs(clock);
        // A job that was granted just as the drain began may have joined a queue since.
        for (const job of this.#allJobs()) job.handBack();
        if (this.#allJobs().some((job) => job.stage === "running")) ranAtMs = nowMs;
        if (nowMs >= endsAtMs || nowMs - ranAtMs >= REPORTING_MS) resolve();
        else cancel = clock.after(Math.min(DRAIN_CHECK_MS, endsAtMs - nowMs), check);
      };
      let cancel = clock.after(Math.min(DRAIN_CHECK_MS, timeoutMs ?? DRAIN_CHECK_MS), check);
      this.#onIdle = () => {
        cancel();
        resolve();
      };
    });
  }

  /** Aborts whatever still runs. Nothing more is reported, so the leases decide what became of it. */
  halt(): void {
    this.halted = true;
    this.slots.stop();
    this.#cancelHeartbeat?.();
    for (const job of this.#allJobs()) job.halt();
    this.#stopCatching?.();
    this.#stopCatching = undefined;
  }

  #allJobs(): Job[] {
    return [...this.#jobs.values()].flat();
  }

  #jobsOf({ session, effect }: EffectRef): readonly Job[] {
    return this.#jobs.get(session)?.filter(({ grant }) => grant.effect.id === effect) ?? [];
  }

  async #claim({ session, effect }: EffectRef): Promise<void> {
    this.#claims++;
    // After a failure the owner offers the effect again.
    const grant = await this.route(session, { op: "take", effect, worker: this.#offer.worker }).catch(() => null);
    if (grant) this.run(grant);
    this.#claims--;
    this.#checkIdle();
  }

  async #runJob(job: Job): Promise<void> {
    // The effect's own code must not run inside the actor's call.
    await undefined;
    await job.run();
    if (!this.#remove(job)) this.abandonedJobs.delete(job);
  }

  /** Frees the job's slot, unless it is free already. */
  #remove(job: Job): boolean {
    const siblings = this.#jobs.get(job.grant.session) ?? [];
    const at = siblings.indexOf(job);
    if (at < 0) return false;
    siblings.splice(at, 1);
    if (siblings.length === 0) this.#jobs.delete(job.grant.session);
    this.count--;
    this.slots.free(job.address.tenant);
    this.#checkIdle();
    return true;
  }

  #checkIdle(): void {
    if (this.count + this.#claims === 0) this.#onIdle?.();
  }

  #scheduleHeartbeat(): () => void {
    const { clock, tuning } = this.node;
    return clock.after(tuning.leaseMs / 8, () => {
      const dueAtMs = monotonicMs(clock) - tuning.leaseMs / 6;
      for (const jobs of this.#jobs.values())
        for (const job of jobs) if (job.renewedAtMs <= dueAtMs) void this.#renew(job);
      this.#cancelHeartbeat = this.#jobs.size > 0 ? this.#scheduleHeartbeat() : undefined;
    });
  }

  async #renew(job: Job): Promise<void> {
    const { session, uid, effect } = job.grant;
    job.renewedAtMs = Number.POSITIVE_INFINITY;
    const renewal = { op: "renew", uid, effect: effect.id, attempt: job.attempt, worker: this.#offer.worker } as const;
    const wanted = await this.route(session, renewal).catch((error: { code?: string }) => error.code !== "not_found");
    if (wanted) job.renewedAtMs = monotonicMs(this.node.clock);
    else job.abort("It was cancelled, or another worker has taken it over.");
  }
}
