import type { ProblemData } from "../machines/problem.ts";
import type { InboxRecord, SendRecord } from "../machines/records.ts";
import type { ClaimHost } from "./claims.ts";
import type { Command, Grant, Offer } from "./commands.ts";
import { Courier } from "./courier.ts";
import type { Inbox } from "./inbox.ts";
import { Leases, needsWorker } from "./leases.ts";
import type { LiveSession } from "./live-session.ts";
import type { Parts } from "./whole-session.ts";

/** Deadlines further off than this are left to the store's wake-ups, so a waiting session holds no timer. */
const ALARM_HORIZON_MS = 10_000;
export const NEVER = Number.POSITIVE_INFINITY;

/** What a topic answers to a new subscription. */
export interface MissedEvents {
  readonly messages: readonly InboxRecord[];
  /** False if the topic does not remember all of the time that was asked for. */
  readonly complete: boolean;
}

/** All that a loaded session has to do of its own accord: its effects, sends, timers and unapplied messages. */
export class Outbox implements ClaimHost {
  readonly session: LiveSession;
  readonly leases: Leases;
  readonly #parts: Parts;
  readonly #inbox: Inbox;
  readonly #courier: Courier;
  readonly #post: (command: Command) => void;
  #alarm: { readonly at: number; readonly cancel: () => void } | undefined;
  #stopped = false;

  /** `post` puts a command in the session's own mailbox. */
  constructor(parts: Parts, session: LiveSession, inbox: Inbox, post: (command: Command) => void) {
    this.session = session;
    this.leases = new Leases(parts.node, parts.reader.slot.key, session.committedSeq);
    this.#parts = parts;
    this.#inbox = inbox;
    this.#post = post;
    this.#courier = new Courier(
      parts.node,
      (send, problem) => post({ op: "sent", send: send.id, problem }),
      () => this.pump(),
    );
    this.#courier.muted = session.state?.origin.fork !== undefined;
  }

  /** An event that is stored, here or by a topic, but not yet applied may be the fact that invalidates an approval. */
  get blocked(): boolean {
    const { state } = this.session;
    return Boolean(state?.faults.size || state?.catchUps || this.#inbox.size);
  }

  /** Whether a topic's event must wait in the inbox, so that it does not overtake earlier ones. */
  get isBehind(): boolean {
    return Boolean(this.session.state?.catchUps || this.#inbox.size);
  }

  /** No effect and no awaited send is in flight. */
  get settled(): boolean {
    return this.session.settled && (!this.#courier.awaited || this.session.held);
  }

  get hasMail(): boolean {
    return this.#courier.size > 0 || this.#inbox.size > 0;
  }

  /** Whether something is under way, or so close that the session should stay awake for it. */
  get busy(): boolean {
    const horizon = this.#parts.node.clock.now() + ALARM_HORIZON_MS;
    return !this.session.state?.origin.held && (this.#courier.size > 0 || this.#firstEffectAt(0) <= horizon);
  }

  /** When the session next needs an owner. While work is in flight, this is what brings a new owner to it. */
  wakeAt(stored: number | null | undefined): number {
    const { clock, tuning } = this.#parts.node;
    const now = clock.now();
    // An earlier wake-up that is already stored serves as well, and saves a write.
    const soon = stored != null && stored > now && stored <= now + tuning.leaseMs ? stored : now + tuning.leaseMs;
    const { state } = this.session;
    if (state?.origin.held) return Math.min(state.nextTimerAt, this.#inbox.size > 0 ? soon : NEVER);
    return Math.min(state?.nextTimerAt ?? NEVER, this.hasMail ? soon : NEVER, this.#firstEffectAt(soon));
  }

  add(sends: readonly SendRecord[]): void {
    for (const send of sends) if (!this.#courier.get(send.id)) this.#courier.add(send);
  }

  /** Applies the inbox, and fires the timers and lease expiries that are due. */
  async fireDue(): Promise<void> {
    const { session } = this;
    await this.drainInbox();
    const { state } = session;
    if (state) {
      for (const { item, timer, at } of state.dueTimers(this.#parts.node.clock.now())) {
        const current = item === state.head.root.id ? state.head.root : state.open.get(item);
        if (current?.timers?.[timer]?.at === at) await session.step({ kind: "timer", item, timer });
      }
      for (const [effect, outcome] of this.leases.expired(state)) {
        if (state.effects.has(effect)) await session.step({ kind: "outcome", effect, outcome });
      }
    }
    this.pump();
  }

  async drainInbox(): Promise<void> {
    if (this.#inbox.size > 0) await this.#inbox.drain(this.session);
    this.add(this.#inbox.takeBuried());
  }

  /** Records that a send was delivered or refused, and lets the next one to that receiver go once that is stored. */
  async sent(id: string, problem: ProblemData | undefined): Promise<void> {
    const { line } = this.#parts;
    const send = this.#courier.get(id) as SendRecord;
    if (send.catchUpFrom !== undefined) await this.#catchUp(send);
    else if (problem && this.session.state && send.serial > 0)
      await this.session.step({ kind: "refused", send, problem });
    this.#courier.remove(send);
    line.writer.set(id, null);
    line.touch();
    line.after({ stored: () => this.#courier.resume(send), failed: () => {} });
    if (send.catchUpFrom !== undefined) await this.drainInbox();
  }

  async #catchUp(send: SendRecord): Promise<void> {
    const { messages = [], complete = false } = (this.#courier.answerTo(send) ?? {}) as Partial<MissedEvents>;
    const { topic } = send.to as { topic: string };
    await this.#inbox.applyAhead(this.session, messages);
    await this.session.step({ kind: "caughtUp", send: send.id, topic, complete });
  }

  /** The end of a send could not be recorded, so it goes again. Otherwise its lane would wait for ever. */
  resend(id: string): void {
    const send = this.#courier.get(id);
    if (send && !this.#stopped) this.#courier.retry(send);
  }

  handOff(offer: Offer, grants: Grant[]): void {
    const stored = (): void => {
      const { state, committedSeq, held } = this.session;
      if (state && !held && !this.#stopped)
        this.leases.pump(state, committedSeq, this.blocked, { worker: offer.worker, queues: offer.queues, grants });
    };
    this.#parts.line.after({ stored, failed: () => {} });
  }

  /** Sends out whatever is committed and ready, and sets the alarm for what is near. */
  pump(): void {
    if (this.#stopped) return;
    const { clock } = this.#parts.node;
    const { state, committedSeq, held } = this.session;
    let at = state?.nextTimerAt ?? NEVER;
    if (!held) {
      at = Math.min(at, this.#courier.pump(committedSeq));
      if (state) at = Math.min(at, this.leases.pump(state, committedSeq, this.blocked));
    }
    if (at >= (this.#alarm?.at ?? NEVER)) return;
    const delayMs = at - clock.now();
    if (delayMs > ALARM_HORIZON_MS) return;
    this.#alarm?.cancel();
    const ring = (): void => {
      this.#alarm = undefined;
      this.#post({ op: "tick" });
    };
    this.#alarm = { at, cancel: clock.after(Math.max(0, delayMs), ring) };
  }

  stop(): void {
    this.#stopped = true;
    this.#alarm?.cancel();
  }

  /** The earliest time at which an effect needs a worker, counting those that need one now as `current`. */
  #firstEffectAt(current: number): number {
    const effects = this.session.state?.effects;
    if (!effects?.size) return NEVER;
    const now = this.#parts.node.clock.now();
    let at = NEVER;
    for (const effect of effects.values()) {
      if (needsWorker(effect, this.blocked))
        at = Math.min(at, (effect.notBefore ?? 0) > now ? (effect.notBefore as number) : current);
    }
    return at;
  }
}
