import { MAX_CHECKS, type Outcome } from "../machines/effect-rules.ts";
import type { EffectRecord } from "../machines/records.ts";
import type { SessionState } from "../machines/state.ts";
import type { Grant, Offer, Report, WorkerSignal } from "./commands.ts";
import type { NodeContext } from "./node.ts";

export const DEFAULT_QUEUE = "default";
const MAX_REOFFER_MS = 60_000;
const SIGNAL_TIMEOUT_MS = 5_000;

/** Where one attempt of an effect is. Only the owner's memory holds it; a new owner learns it from heartbeats. */
interface Lease {
  readonly attempt: number;
  until: number;
  /** Undefined while it waits in the queue, or for an effect that this owner found already running. */
  worker?: string;
  /** How often it was put in the queue. */
  offers: number;
  aborted?: boolean;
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
  readonly #leases = new Map<string, Lease>();

  constructor(node: NodeContext, session: string, inheritedUpTo: number) {
    this.#node = node;
    this.#session = session;
    this.#inheritedUpTo = inheritedUpTo;
  }

  /** Dispatches what is ready, and returns when it next has to look. */
  pump(state: SessionState, committedSeq: number, blocked: boolean, handOff?: HandOff): number {
    const now = this.#node.clock.now();
    let next = Number.POSITIVE_INFINITY;
    for (const [id, lease] of this.#leases) {
      const effect = state.effects.get(id);
      if (effect?.attempt === lease.attempt || (effect?.changed ?? state.head.seq) > committedSeq) continue;
      this.#abort(id, lease);
      this.#leases.delete(id);
    }
    for (const effect of state.effects.values()) {
      if (effect.changed > committedSeq || !needsWorker(effect, blocked)) continue;
      let lease = this.#leases.get(effect.id);
      if (!lease && (effect.notBefore ?? 0) > now && (!effect.cancelled || effect.unknown)) {
        next = Math.min(next, effect.notBefore as number);
        continue;
      }
      lease ??= this.#begin(state, effect, now, handOff);
      if (effect.cancelled && !effect.unknown) {
        this.#abort(effect.id, lease);
        if (lease.offers > 0 && !lease.worker) lease.until = now;
      } else if (lease.until <= now && lease.offers > 0 && !lease.worker) {
        this.#offer(effect, lease, now);
      }
      next = Math.min(next, lease.until);
    }
    return next;
  }

  /** The effects whose workers have gone silent, each with what that means. */
  expired(state: SessionState): [effect: string, outcome: Outcome][] {
    const { clock, tuning, ports } = this.#node;
    const now = clock.now();
    const lost: [string, Outcome][] = [];
    for (const [id, lease] of this.#leases) {
      const effect = state.effects.get(id);
      if (effect?.attempt !== lease.attempt || lease.until > now) continue;
      if (this.#runsHere(effect)) lease.until = now + tuning.leaseMs;
      else if (lease.offers > 0 && !lease.worker && !effect.cancelled) continue;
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
    lease.until = this.#node.clock.now() + this.#node.tuning.leaseMs;
    return this.#grant(state, effect);
  }

  /** False tells the worker to abort. */
  renew(state: SessionState, id: string, attempt: number, worker: string): boolean {
    const effect = state.effects.get(id);
    if (effect?.attempt !== attempt) return false;
    const until = this.#node.clock.now() + this.#node.tuning.leaseMs;
    const lease = this.#leases.get(id);
    if (lease?.attempt === attempt) Object.assign(lease, { worker, until });
    else this.#leases.set(id, { attempt, worker, until, offers: 0 });
    return !effect.cancelled || effect.unknown !== undefined;
  }

  /** The worker has nothing more to do with the effect, so it needs no abort and its lease cannot run out. */
  release(id: string, attempt: number): void {
    if (this.#leases.get(id)?.attempt === attempt) this.#leases.delete(id);
  }

  /** The outcome to apply for a report; undefined for one that a later attempt or another worker has overtaken. */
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

  replay(state: SessionState): void {
    for (const [id, { worker }] of this.#leases)
      if (worker && state.effects.get(id)?.streams) this.#signal(worker, "replay", id);
  }

  #begin(state: SessionState, effect: EffectRecord, now: number, handOff: HandOff | undefined): Lease {
    const { tuning, ports, worker } = this.#node;
    const lease: Lease = { attempt: effect.attempt, until: now + tuning.leaseMs, offers: 0 };
    this.#leases.set(effect.id, lease);
    const inherited = effect.changed <= this.#inheritedUpTo;
    if (inherited && this.#runsHere(effect)) {
      lease.worker = ports.node;
    } else if (
      !effect.unknown &&
      (effect.cancelled || hasHadItsRun(effect) || (inherited && mayBeRunning(effect, now)))
    ) {
      // It must not be handed out again. If its worker lives, a heartbeat will come within the lease.
      const waitsForRetry = effect.cancelled && (effect.notBefore ?? 0) > now;
      if (ports.queue.inProcess || waitsForRetry) lease.until = now;
      // Running a read twice does no harm, so it is not given the benefit of a whole lease.
      else if (effect.mode === "read") lease.until = now + tuning.leaseMs / 2;
    } else if (handOff?.queues.includes(effect.queue ?? DEFAULT_QUEUE) && handOff.grants.length === 0) {
      lease.worker = handOff.worker;
      handOff.grants.push(this.#grant(state, effect));
    } else if (worker?.tryRun(this.#grant(state, effect))) {
      lease.worker = ports.node;
    } else {
      this.#offer(effect, lease, now);
    }
    return lease;
  }

  /** The queue may lose a job, so an effect that nobody has taken is offered again, ever more rarely. */
  #offer(effect: EffectRecord, lease: Lease, now: number): void {
    lease.until = now + Math.min(this.#node.tuning.leaseMs * 2 ** lease.offers++, MAX_REOFFER_MS);
    this.#node.ports.queue.push(effect.queue ?? DEFAULT_QUEUE, { session: this.#session, effect: effect.id });
  }

  #grant(state: SessionState, effect: EffectRecord): Grant {
    const { uid, fork } = state.origin;
    return { session: this.#session, uid, effect, fork: fork && true, run: state.head.run, trace: state.head.trace };
  }

  #jobs(effect: EffectRecord): readonly { readonly attempt: number; readonly nonce: string }[] {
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
  if (effect.unknown) return effect.reconciles === true && effect.unknown.checks < MAX_CHECKS;
  return !(blocked && effect.gated && !effect.background && effect.started === undefined);
}

function hasHadItsRun(effect: EffectRecord): boolean {
  return effect.mode === "once" && effect.started !== undefined;
}

/** One that still needs its start is safe to hand out twice, and so is a retry that has only just come due. */
function mayBeRunning(effect: EffectRecord, now: number): boolean {
  if (effect.gated && effect.started === undefined) return false;
  return effect.notBefore === undefined || now - effect.notBefore > 1_000;
}
