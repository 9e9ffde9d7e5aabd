import { backoffMs } from "../machines/backoff.ts";
import { MAX_CHECKS, type Outcome } from "../machines/effect-rules.ts";
import type { EffectRecord } from "../machines/records.ts";
import type { SessionState } from "../machines/state.ts";
import { Reader } from "../store/reader.ts";
import { slotOf } from "../store/slot.ts";
import { monotonicMs } from "./clock.ts";
import type { Grant, Offer, Report, WorkerSignal } from "./commands.ts";
import type { NodeContext, RunningAttempt } from "./node.ts";
import { mayHaveRun, predatesRestore } from "./restored.ts";

export const DEFAULT_QUEUE = "default";
const MAX_REOFFER_MS = 60_000;
const SIGNAL_TIMEOUT_MS = 5_000;

let loadings = 0;

/** Where one attempt of an effect is. Only the owner's memory holds it; a new owner learns it from heartbeats. */
interface Lease {
  readonly attempt: number;
  /** On the monotonic clock, so that a step of the time of day ends no lease. */
  until: number;
  /** Undefined while it waits in the queue, or for an effect that this owner found already running. */
  worker?: string;
  /** How often it was put in the queue. */
  offers: number;
  aborted?: boolean;
  /** It ran out while this node was stalled, and has had its one extension. */
  extended?: boolean;
}

export interface HandOff extends Offer {
  readonly grants: Grant[];
}

/** Hands a session's committed effects to workers, and notices when a worker goes silent. */
export class Leases {
  readonly #node: NodeContext;
  readonly #session: string;
  /** Effects up to this position may have been handed out by an earlier owner. */
  readonly #inheritedUpTo: number;
  readonly #loading: string | undefined;
  readonly #leases = new Map<string, Lease>();

  constructor(node: NodeContext, session: string, inheritedUpTo: number) {
    this.#node = node;
    this.#session = session;
    this.#inheritedUpTo = inheritedUpTo;
    this.#loading = inheritedUpTo === 0 ? undefined : `${node.ports.node}.${++loadings}`;
  }

  /** Dispatches what is ready, and returns the time of day at which it next has to look. */
  pump(state: SessionState, committedSeq: number, blocked: boolean, handOff?: HandOff): number {
    if (this.#leases.size === 0 && state.effects.size === 0) return Number.POSITIVE_INFINITY;
    const now = this.#node.clock.now();
    const nowMs = monotonicMs(this.#node.clock);
    let next = Number.POSITIVE_INFINITY;
    for (const [id, lease] of this.#leases) {
      const effect = state.effects.get(id);
      if (effect?.attempt === lease.attempt || (effect?.changed ?? state.head.seq) > committedSeq) continue;
      if (!effect || !outlivesLease(effect)) this.#abort(id, lease);
      this.#leases.delete(id);
    }
    for (const effect of state.effects.values()) {
      if (effect.changed > committedSeq || !needsWorker(effect, blocked)) continue;
      let lease = this.#leases.get(effect.id);
      if (!lease && (effect.notBefore ?? 0) > now && (!effect.cancelled || effect.unknown)) {
        next = Math.min(next, effect.notBefore as number);
        continue;
      }
      lease ??= this.#begin(state, effect, nowMs, handOff);
      if (effect.cancelled && !effect.unknown) {
        this.#abort(effect.id, lease);
        if (lease.offers > 0 && !lease.worker) lease.until = nowMs;
      } else if (lease.until <= nowMs && lease.offers > 0 && !lease.worker) {
        this.#offer(effect, lease, nowMs);
      }
      next = Math.min(next, now + Math.ceil(lease.until - nowMs));
    }
    return next;
  }

  /** The effects whose workers have gone silent, each with what that means. */
  expired(state: SessionState): [effect: string, outcome: Outcome][] {
    const { clock, tuning, ports } = this.#node;
    const nowMs = monotonicMs(clock);
    const lost: [string, Outcome][] = [];
    for (const [id, lease] of this.#leases) {
      const effect = state.effects.get(id);
      if (effect?.attempt !== lease.attempt || lease.until > nowMs) continue;
      if (this.#runsHere(effect)) lease.until = nowMs + tuning.leaseMs;
      else if (lease.offers > 0 && !lease.worker && !effect.cancelled) continue;
      else if (this.#extendAfterStall(lease, nowMs)) continue;
      else if (effect.unknown) lost.push([id, { type: "checked", absent: false }]);
      else lost.push([id, { type: "lost", stopped: ports.queue.inProcess }]);
    }
    return lost;
  }

  take(state: SessionState, id: string, worker: string, blocked: boolean): Grant | null {
    const effect = state.effects.get(id);
    const lease = this.#leases.get(id);
    if (!effect || lease?.attempt !== effect.attempt || lease.offers === 0 || !needsWorker(effect, blocked))
      return null;
    if ((lease.worker ?? worker) !== worker || (!effect.unknown && (effect.cancelled || hasHadItsRun(effect))))
      return null;
    lease.worker = worker;
    lease.until = monotonicMs(this.#node.clock) + this.#node.tuning.leaseMs;
    return this.#grant(state, effect);
  }

  /** False tells the worker to abort. */
  renew(state: SessionState, id: string, attempt: number, worker: string): boolean {
    const effect = state.effects.get(id);
    if (effect?.attempt !== attempt) return effect !== undefined && outlivesLease(effect);
    const until = monotonicMs(this.#node.clock) + this.#node.tuning.leaseMs;
    const lease = this.#leases.get(id);
    if (lease?.attempt === attempt) Object.assign(lease, { worker, until, extended: false });
    else this.#leases.set(id, { attempt, worker, until, offers: 0 });
    return !effect.cancelled || effect.unknown !== undefined;
  }

  /** The worker has nothing more to do with the effect, so it needs no abort and its lease cannot run out. */
  release(id: string, attempt: number): void {
    if (this.#leases.get(id)?.attempt === attempt) this.#leases.delete(id);
  }

  /**
   * The outcome to apply for a report; undefined for one that a later attempt or another worker has overtaken.
   *
   * 1. A check counts only while the outcome is unknown. What it found counts from any attempt. That it found nothing
   *    counts only from the current attempt, because an earlier one may have looked before the action landed. In one
   *    process it is also final, if no other job of this effect is left that could still act.
   * 2. A worker that never began knows nothing of a start by another, so its report counts only while there is none.
   * 3. A `once` effect has one start. The worker that holds that start's nonce is believed however late it reports.
   * 4. Any other effect may run several times. A success from any run ends it, and a failure only from the current one.
   */
  judge(effect: EffectRecord, { attempt, nonce, started, check, outcome }: Report): Outcome | undefined {
    const current = attempt === effect.attempt;
    if (check) {
      if (!effect.unknown) return undefined;
      if (outcome.type !== "checked") return outcome;
      const stopped = this.#node.ports.queue.inProcess && this.#jobs(effect).every((job) => job.nonce === nonce);
      return current ? { ...outcome, dedupes: outcome.dedupes || stopped } : undefined;
    }
    if (!started) return current && effect.started === undefined ? outcome : undefined;
    if (effect.mode === "once") return nonce === effect.started ? outcome : undefined;
    return current || outcome.type === "succeeded" ? outcome : undefined;
  }

  /** Whether an action that is about to start may have run in the history that a restore from a backup has lost. */
  mayBeRepeat(state: SessionState, effect: EffectRecord, committedSeq: number): false | Promise<boolean> {
    const { restoredAt, ports } = this.#node;
    if (restoredAt === undefined || !predatesRestore(state, effect, restoredAt)) return false;
    const reader = new Reader(ports.store, slotOf(this.#session, ports.ownership.shards));
    return mayHaveRun(reader, committedSeq, effect, state.open.get(effect.item)?.seq ?? effect.seq, restoredAt);
  }

  replay(state: SessionState): void {
    for (const [id, { worker }] of this.#leases)
      if (worker && state.effects.get(id)?.streams) this.#signal(worker, "replay", id);
  }

  #begin(state: SessionState, effect: EffectRecord, nowMs: number, handOff: HandOff | undefined): Lease {
    const { tuning, ports, worker, clock } = this.#node;
    const lease: Lease = { attempt: effect.attempt, until: nowMs + tuning.leaseMs, offers: 0 };
    this.#leases.set(effect.id, lease);
    const inherited = effect.changed <= this.#inheritedUpTo;
    if (inherited && this.#runsHere(effect)) {
      lease.worker = ports.node;
    } else if (
      !effect.unknown &&
      (effect.cancelled || hasHadItsRun(effect) || (inherited && mayBeRunning(effect, clock.now())))
    ) {
      // It must not be handed out again. If its worker lives, a heartbeat will come within the lease.
      const waitsForRetry = effect.cancelled && (effect.notBefore ?? 0) > clock.now();
      if (ports.queue.inProcess || waitsForRetry) lease.until = nowMs;
      // Running a read twice does no harm, so it is not given the benefit of a whole lease.
      else if (effect.mode === "read") lease.until = nowMs + tuning.leaseMs / 2;
    } else if (handOff?.queues.includes(effect.queue ?? DEFAULT_QUEUE) && handOff.grants.length === 0) {
      lease.worker = handOff.worker;
      handOff.grants.push(this.#grant(state, effect));
    } else if (worker?.tryRun(this.#grant(state, effect))) {
      lease.worker = ports.node;
    } else {
      this.#offer(effect, lease, nowMs);
    }
    return lease;
  }

  /** An alarm that rings this late means that this node stalled, so the worker's heartbeats may be waiting unread. */
  #extendAfterStall(lease: Lease, nowMs: number): boolean {
    const { tuning, ports } = this.#node;
    if (ports.queue.inProcess || lease.extended || nowMs - lease.until < tuning.leaseMs / 6) return false;
    lease.extended = true;
    lease.until = nowMs + tuning.leaseMs / 2;
    return true;
  }

  /** The queue may lose a job, so an effect that nobody has taken is offered again, ever more rarely. */
  #offer(effect: EffectRecord, lease: Lease, nowMs: number): void {
    const backoff = { firstMs: this.#node.tuning.leaseMs, maxMs: MAX_REOFFER_MS, jitter: 0.25 };
    lease.until = nowMs + backoffMs(++lease.offers, backoff, this.#session);
    this.#node.ports.queue.push(effect.queue ?? DEFAULT_QUEUE, { session: this.#session, effect: effect.id });
  }

  #grant(state: SessionState, effect: EffectRecord): Grant {
    const { uid, fork } = state.origin;
    const { run, trace } = state.head;
    return { session: this.#session, uid, effect, fork: fork && true, loading: this.#loading, run, trace };
  }

  #jobs(effect: EffectRecord): readonly RunningAttempt[] {
    return this.#node.worker?.running({ session: this.#session, effect: effect.id }) ?? [];
  }

  #runsHere(effect: EffectRecord): boolean {
    return this.#jobs(effect).some((job) => job.attempt === effect.attempt);
  }

  #abort(id: string, lease: Lease): void {
    if (lease.aborted || !lease.worker) return;
    lease.aborted = true;
    this.#signal(lease.worker, "abort", id, lease.attempt);
  }

  /** A lost abort is made good by the answer to the next heartbeat. */
  #signal(worker: string, op: WorkerSignal["op"], effect: string, attempt?: number): void {
    const signal: WorkerSignal = { op, session: this.#session, effect, attempt };
    this.#node.ports.bus.request(worker, { signal }, AbortSignal.timeout(SIGNAL_TIMEOUT_MS)).catch(() => {});
  }
}

/** False for what only an operator or a late result can move. `blocked`: the session holds an unapplied event. */
export function needsWorker(effect: EffectRecord, blocked: boolean): boolean {
  if (effect.held) return false;
  if (effect.unknown) return effect.reconciles === true && effect.unknown.checks < MAX_CHECKS;
  return !(blocked && effect.gated && !effect.background && effect.started === undefined);
}

/** Aborting an action that has started would leave it half done. Left alone, its result ends the doubt. */
function outlivesLease(effect: EffectRecord): boolean {
  return effect.started !== undefined && effect.mode !== "read" && !effect.cancelled;
}

function hasHadItsRun(effect: EffectRecord): boolean {
  return effect.mode === "once" && effect.started !== undefined;
}

/** One that still needs its start is safe to hand out twice, and so is a retry that has only just come due. */
function mayBeRunning(effect: EffectRecord, now: number): boolean {
  if (effect.gated && effect.started === undefined) return false;
  return effect.notBefore === undefined || now - effect.notBefore > 1_000;
}
