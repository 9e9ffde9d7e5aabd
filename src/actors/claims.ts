/** What workers ask of a session's owner: an effect, leave to start it, more time, and to take its result. */
import { notFound } from "../machines/access.ts";
import type { SessionState } from "../machines/state.ts";
import type { CommandOf, Grant } from "./commands.ts";
import { type Leases, needsWorker } from "./leases.ts";
import { andThen, type Eventually, type LiveSession } from "./live-session.ts";

export type Claim = CommandOf<"take"> | CommandOf<"start"> | CommandOf<"renew"> | CommandOf<"finish">;

/** The parts of a loaded session that answering a claim needs. */
export interface ClaimHost {
  readonly session: LiveSession;
  readonly leases: Leases;
  /** The session holds an event that is stored but not applied. */
  readonly blocked: boolean;
  /** Once the result is stored, fills `grants` with the effect that it led to, if this worker can take it. */
  handOff(offer: NonNullable<CommandOf<"finish">["offer"]>, grants: Grant[]): void;
}

export function answerClaim(host: ClaimHost, claim: Claim): Eventually<unknown> {
  const { state } = host.session;
  if (!state) throw notFound();
  if (claim.op === "take") return host.leases.take(state, claim.effect, claim.worker, host.blocked);
  if ((claim.op === "finish" ? claim.report.uid : claim.uid) !== state.origin.uid) throw notFound();
  if (claim.op === "renew") return host.leases.renew(state, claim.effect, claim.attempt, claim.worker);
  return claim.op === "start" ? start(host, state, claim) : finish(host, state, claim);
}

/** The gate. Whatever was stored before this step has had its chance to stop the effect. */
function start(
  { session, leases, blocked }: ClaimHost,
  state: SessionState,
  { effect: id, attempt, nonce }: CommandOf<"start">,
): Eventually<boolean> {
  const effect = state.effects.get(id);
  if (effect?.attempt !== attempt || effect.unknown || session.held) return false;
  if (effect.started !== undefined) return effect.started === nonce;
  if (effect.cancelled) return false;
  if (!needsWorker(effect, blocked)) {
    leases.release(id, attempt);
    return false;
  }
  const commitStart = (): Eventually<boolean> =>
    andThen(session.step({ kind: "started", effect: id, nonce }), ({ error }) => {
      if (error !== undefined) leases.release(id, attempt);
      return error === undefined;
    });
  const doubt = leases.mayBeRepeat(state, effect, session.committedSeq);
  if (!doubt) return commitStart();
  return doubt.then(async (mayBeRepeat) => {
    const started = await commitStart();
    if (!started || !mayBeRepeat) return started;
    // The start and its loss share a commit, and the worker is refused: the outcome is unknown, and nothing ran.
    leases.release(id, attempt);
    await session.step({ kind: "outcome", effect: id, outcome: { type: "lost", stopped: true, restored: true } });
    return false;
  });
}

function finish(
  host: ClaimHost,
  state: SessionState,
  { report, key, offer }: CommandOf<"finish">,
): Eventually<readonly Grant[]> {
  const { session, leases } = host;
  const grants: Grant[] = [];
  const effect = state.effects.get(report.effect);
  // A late result of something that acted goes on record even when nothing waits for it any more.
  const late = key === undefined ? undefined : report.outcome;
  const outcome = effect ? leases.judge(effect, report) : late;
  if (!outcome || session.knows(key)) return grants;
  leases.release(report.effect, report.attempt);
  return andThen(session.step({ kind: "outcome", effect: report.effect, outcome, key }), () => {
    if (offer) host.handOff(offer, grants);
    return grants;
  });
}
