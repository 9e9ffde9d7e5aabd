import { notFound } from "../machines/access.ts";
import { addressOf } from "../machines/address.ts";
import type { SessionView } from "../machines/gateway.ts";
import { messageOf, Problem, type ProblemData } from "../machines/problem.ts";
import type { SendRecord } from "../machines/records.ts";
import type { SessionState } from "../machines/state.ts";
import { Reader } from "../store/reader.ts";
import type { Slot } from "../store/store.ts";
import type { Command, CommandOf, Grant, Notice } from "./commands.ts";
import { CommitLine, type LineOwner, moved } from "./commit-line.ts";
import type { Committer } from "./committer.ts";
import { Courier } from "./courier.ts";
import { Inbox } from "./inbox.ts";
import { ASIDE, asideRows, dumpOf, keep, type Parts, unarchive } from "./keeping.ts";
import { Leases, needsWorker } from "./leases.ts";
import { type Eventually, LiveSession } from "./live-session.ts";
import { inboxOf, restoreState, sendsOf } from "./loading.ts";
import { type Letter, Mailbox } from "./mailbox.ts";
import type { NodeContext } from "./node.ts";
import { buildView, viewerIn } from "./pages.ts";
import { ARCHIVED, RETURNED } from "./transfer.ts";

/** Deadlines further off than this are left to the store's wake-ups, so a waiting session holds no timer. */
const TIMER_HORIZON_MS = 10_000;
const ASIDE_RETRY_MS = 30_000;
const ARCHIVE_RETRY_MS = 600_000;
const NEVER = Number.POSITIVE_INFINITY;

/** The one writer of a session. It takes commands in order, and answers each once its changes are stored. */
export class Actor implements LineOwner {
  readonly slot: Slot;
  readonly mailbox: Mailbox;
  usedAt = 0;
  readonly #node: NodeContext;
  readonly #parts: Parts;
  readonly #line: CommitLine;
  readonly #gone: (actor: Actor) => void;
  readonly #courier: Courier;
  #session: LiveSession | undefined;
  #leases: Leases | undefined;
  #inbox: Inbox | undefined;
  /** Why the stored session cannot be carried on by this node. */
  #broken: Problem | undefined;
  #closed = false;
  #announcedSeq = 0;
  #returnedAt = 0;
  /** When to see whether it has been idle long enough for the archive. */
  #restAt: number | undefined;
  /** Callers who wait for the session to settle. */
  #lookers = 0;
  #alarm: { readonly at: number; readonly cancel: () => void } | undefined;
  #settlers: Set<() => void> | undefined;

  constructor(node: NodeContext, committer: Committer, slot: Slot, fence: string, gone: (actor: Actor) => void) {
    this.slot = slot;
    this.#node = node;
    this.#gone = gone;
    this.#line = new CommitLine(node, committer, slot, fence, this);
    this.#parts = { node, address: addressOf(slot.key), reader: new Reader(node.ports.store, slot), line: this.#line };
    this.#courier = new Courier(node, this.#delivered, () => this.#pump());
    this.mailbox = new Mailbox(this.#line, {
      open: (letters) => this.#open(letters),
      handle: (command) => this.#handle(command),
      failed: (problem) => this.failed(problem),
      emptied: () => this.#retireIfAsked(),
    });
  }

  /** Whether it could leave memory now with nothing lost or delayed. */
  get idle(): boolean {
    return this.mailbox.empty && this.#line.clean && this.#lookers === 0 && !this.#hasWorkInFlight();
  }

  get bytes(): number {
    return this.#session?.bytes ?? 0;
  }

  get effectCount(): number {
    return this.#session?.state?.effects.size ?? 0;
  }

  async settledView(command: CommandOf<"view">): Promise<SessionView> {
    const view = { ...command, settleMs: undefined };
    this.#lookers++;
    try {
      if (!this.#session) await this.mailbox.submit({ ...view, page: { limit: 0 } });
      const busy = !this.#closed && this.#session?.state?.settled === false;
      const settled = !busy || (await this.#untilSettled(command.settleMs as number));
      const answer = (await this.mailbox.submit(view)) as SessionView;
      return settled ? answer : { ...answer, settled };
    } finally {
      this.#lookers--;
      this.#retireIfAsked();
    }
  }

  /** Stops taking commands, and resolves once what was applied is stored or has failed. */
  async close(): Promise<void> {
    this.#stop(moved());
    await this.#line.flushed().catch(() => {});
    this.#line.abandon(moved());
  }

  wakeAt(stored: number | null | undefined): number | null {
    const now = this.#node.clock.now();
    if (this.#broken) return now + ASIDE_RETRY_MS;
    const state = this.#session?.state;
    let at = state?.nextTimerAt ?? NEVER;
    const { leaseMs } = this.#node.tuning;
    // While work is in flight, the wake-up is what brings a new owner to it. An earlier one serves as well.
    const soon = stored != null && stored > now && stored <= now + leaseMs ? stored : now + leaseMs;
    if (this.#courier.size > 0 || this.#inbox?.size) at = Math.min(at, soon);
    for (const effect of state?.effects.values() ?? []) {
      if (needsWorker(effect, this.#blocked))
        at = Math.min(at, (effect.notBefore ?? 0) > now ? (effect.notBefore as number) : soon);
    }
    // Just imported, or back from the archive: its timers are not known until it has been loaded.
    if (!this.#session) return now;
    const idle = state && this.#node.archive()?.idle;
    if (idle) this.#restAt ??= now + idle.afterMs;
    at = Math.min(at, this.#restAt ?? NEVER);
    return at === NEVER ? null : Math.ceil(at);
  }

  stored(): void {
    const seq = this.#session?.committedSeq ?? 0;
    if (seq > this.#announcedSeq) this.#announce({ seq });
    this.#announcedSeq = seq;
    this.#pump();
    this.#retireIfAsked();
  }

  failed(problem: Problem): void {
    this.#line.abandon(problem);
    this.#stop(problem);
  }

  /** A stored event that is not yet applied may be the very fact that invalidates an approval. */
  get #blocked(): boolean {
    return Boolean(this.#session?.state?.faults.size || this.#inbox?.size);
  }

  async #open(letters: readonly Letter[]): Promise<void> {
    if (!this.#inbox) await this.#load();
    else if (this.#session && !this.#node.isFixed(this.#session.definition))
      await this.#followDefinition(this.#session);
    const keys = letters.flatMap(({ command }) => ("key" in command && command.key) || []);
    this.#session?.forgetKeys();
    if (keys.length > 0) await this.#session?.recall(keys);
  }

  async #load(): Promise<void> {
    const { node, address, reader, line } = this.#parts;
    const found = node.definition(address);
    const definition = found instanceof Promise ? await found : found;
    let hot = await reader.hot();
    line.position = hot.position;
    if (hot.records.has(ARCHIVED)) {
      await unarchive(this.#parts);
      hot = await reader.hot();
    }
    const mail = await reader.parse(new Map([...hot.records].filter(([name]) => /^[qd]/.test(name))));
    this.#inbox = new Inbox(address, line, inboxOf(mail));
    try {
      if (!definition) throw hot.position > 0 ? new Error("Its agent is no longer defined.") : notFound("agent");
      const records = await reader.parse(hot.records);
      const state = restoreState(definition, address, records);
      this.#returnedAt = (records.get(RETURNED) as { at: number } | undefined)?.at ?? 0;
      this.#courier.muted = state?.origin.fork !== undefined;
      for (const send of sendsOf(records)) this.#courier.add(send);
      this.#leases = new Leases(node, this.slot.key, state?.head.seq ?? 0);
      this.#announcedSeq = state?.head.seq ?? 0;
      this.#session = new LiveSession(this.#parts, definition, state, ({ sends }) => {
        for (const send of sends) this.#courier.add(send);
        if (this.#settlers?.size && this.#session?.state?.settled) for (const settle of this.#settlers) settle();
      });
      if (hot.records.has(ASIDE)) this.#markAside(undefined);
    } catch (error) {
      if (error instanceof Problem && error.code !== "newer_version") throw error;
      this.#broken =
        error instanceof Problem
          ? error
          : new Problem("set_aside", "This session cannot be loaded. It is intact, and set aside for an operator.");
      if (error instanceof Problem || hot.records.has(ASIDE)) return;
      node.logger.error({ ...address, err: error }, "A session was set aside");
      this.#markAside(messageOf(error));
      return;
    }
    if (hot.position > 0) await this.#fireDue();
  }

  async #followDefinition(session: LiveSession): Promise<void> {
    if ((await this.#node.definition(this.#parts.address)) !== session.definition) {
      await this.#line.flushed();
      throw moved();
    }
  }

  #markAside(reason: string | undefined): void {
    const { writer } = this.#line;
    writer.set(ASIDE, reason === undefined ? null : { reason });
    for (const [key, value] of Object.entries(asideRows(this.#parts.address)))
      writer.index(key, reason === undefined ? null : value);
    this.#line.touch();
  }

  #handle(command: Command): Eventually<unknown> {
    switch (command.op) {
      case "dump":
        return dumpOf(this.#parts);
      case "restore":
      case "erase":
      case "archive":
        return this.#keep(command);
      case "enqueue":
        (this.#inbox as Inbox).add(command.message, this.#bury);
        return this.#drainInbox();
      case "tick":
        return this.#tick();
      case "sent":
        return this.#sent(command.send, command.problem);
    }
    const session = this.#session;
    if (!session) throw this.#broken;
    // A deadline that has passed counts, even if its alarm has not rung yet.
    if (session.state && session.state.nextTimerAt <= this.#node.clock.now()) {
      return this.#fireDue().then(() => this.#apply(session, command));
    }
    return this.#apply(session, command);
  }

  #apply(session: LiveSession, command: Command): Eventually<unknown> {
    if (command.op === "event") return session.receive(command);
    const { state, definition } = session;
    const leases = this.#leases as Leases;
    const uid = command.op === "finish" ? command.report.uid : "uid" in command ? command.uid : state?.origin.uid;
    if (!state || uid !== state.origin.uid) throw notFound();
    switch (command.op) {
      case "view":
        return buildView(
          definition,
          state,
          viewerIn(definition, state.origin, command.caller, command.as),
          command.page,
          session.closedItems,
        );
      case "note":
        return andThen(session.step({ kind: "note", event: command.event }), () => null);
      case "take":
        return leases.take(state, command.effect, command.worker, this.#blocked);
      case "start":
        return this.#start(session, state, command);
      case "renew":
        return leases.renew(state, command.effect, command.attempt, command.worker);
      case "finish":
        return this.#finish(session, state, command);
      default:
        leases.replay(state);
        return null;
    }
  }

  /** The gate. Whatever was stored before this step has had its chance to stop the effect. */
  #start(
    session: LiveSession,
    state: SessionState,
    { effect: id, attempt, nonce }: CommandOf<"start">,
  ): Eventually<boolean> {
    const effect = state.effects.get(id);
    if (effect?.attempt !== attempt || effect.unknown) return false;
    if (effect.started !== undefined) return effect.started === nonce;
    if (effect.cancelled || !needsWorker(effect, this.#blocked)) {
      if (!effect.cancelled) this.#leases?.release(id, attempt);
      return false;
    }
    return andThen(session.step({ kind: "started", effect: id, nonce }), ({ error }) => {
      if (error !== undefined) this.#leases?.release(id, attempt);
      return error === undefined;
    });
  }

  #finish(
    session: LiveSession,
    state: SessionState,
    { report, key, offer }: CommandOf<"finish">,
  ): Eventually<readonly Grant[]> {
    const leases = this.#leases as Leases;
    const grants: Grant[] = [];
    const effect = state.effects.get(report.effect);
    const outcome = effect && leases.judge(effect, report);
    // A late result of something that acted goes on record even when nothing waits for it any more.
    const late = !effect && key !== undefined ? report.outcome : undefined;
    if (session.knows(key) || !(outcome ?? late)) return grants;
    leases.release(report.effect, report.attempt);
    return andThen(
      session.step({ kind: "outcome", effect: report.effect, outcome: outcome ?? report.outcome, key }),
      () => {
        if (!offer) return grants;
        const stored = (): void =>
          void (this.#closed || leases.pump(state, session.committedSeq, this.#blocked, { ...offer, grants }));
        this.#line.after({ stored, failed: () => {} });
        return grants;
      },
    );
  }

  async #tick(): Promise<null> {
    if (this.#session) await this.#fireDue();
    await this.#offerIfIdle();
    const stored = this.#line.storedWakeAt;
    if (this.#line.position > 0 && this.wakeAt(stored) !== stored) this.#line.touch();
    return null;
  }

  /** The wake-up that every session has anyway finds the idle ones, so nothing is scanned. */
  async #offerIfIdle(): Promise<void> {
    const idle = this.#node.archive()?.idle;
    const seq = this.#session?.committedSeq;
    const now = this.#node.clock.now();
    if (!idle || !seq || (this.#restAt ?? now) > now) return;
    const [last] = await this.#parts.reader.entries([seq], "at");
    this.#restAt = Math.max(last?.at ?? now, this.#returnedAt) + idle.afterMs;
    if (this.#restAt > now) return;
    this.#restAt = now + (this.effectCount > 0 ? idle.afterMs : Math.min(idle.afterMs, ARCHIVE_RETRY_MS));
    idle.offer(this.#parts.address, seq);
  }

  async #fireDue(): Promise<void> {
    const session = this.#session as LiveSession;
    await this.#drainInbox();
    const { state } = session;
    if (state) {
      for (const { item, timer, at } of state.dueTimers(this.#node.clock.now())) {
        const current = item === state.head.root.id ? state.head.root : state.open.get(item);
        if (current?.timers?.[timer]?.at === at) await session.step({ kind: "timer", item, timer });
      }
      for (const [effect, outcome] of (this.#leases as Leases).expired(state)) {
        if (state.effects.has(effect)) await session.step({ kind: "outcome", effect, outcome });
      }
    }
    this.#pump();
  }

  async #drainInbox(): Promise<null> {
    if (this.#session && this.#inbox?.size) await this.#inbox.drain(this.#session, this.#bury);
    return null;
  }

  readonly #bury = (send: SendRecord): void => {
    if (this.#courier.get(send.id)) return;
    this.#line.writer.set(send.id, send);
    this.#line.touch();
    this.#courier.add(send);
  };

  readonly #delivered = (send: SendRecord, problem?: ProblemData): void => {
    this.mailbox.submit({ op: "sent", send: send.id, problem }).catch(() => {});
  };

  async #sent(id: string, problem: ProblemData | undefined): Promise<null> {
    const send = this.#courier.get(id) as SendRecord;
    const session = this.#session;
    if (problem && session?.state && send.serial > 0) await session.step({ kind: "refused", send, problem });
    this.#courier.remove(send);
    this.#line.writer.set(id, null);
    this.#line.touch();
    this.#line.after({ stored: () => this.#courier.resume(send), failed: () => {} });
    // A dead letter was all that there was at this address.
    if (session && !session.state && this.#courier.size === 0 && !this.#inbox?.size) {
      this.#line.writer.erase();
      await this.#leaveAfterCommit();
    }
    return null;
  }

  async #keep(command: Parameters<typeof keep>[1]): Promise<boolean> {
    if ((this.#broken && command.op === "archive") || !(await keep(this.#parts, command))) return false;
    this.#restAt = NEVER;
    // An archived session keeps its wake-up. An imported one is woken at once, to find its timers and effects.
    if (command.op !== "archive") this.#session = undefined;
    await this.#leaveAfterCommit();
    if (command.op === "erase") this.#announce({ erased: true });
    return true;
  }

  /** What is in memory no longer matches what will be stored, so whoever comes next gets a new actor. */
  async #leaveAfterCommit(): Promise<void> {
    this.#closed = true;
    this.#line.touch();
    await this.#line.flushed();
    this.#stop(moved());
  }

  #pump(): void {
    const session = this.#session;
    if (this.#closed || !session) return;
    const { state, committedSeq } = session;
    let at = this.#courier.pump(committedSeq);
    if (state) at = Math.min(at, state.nextTimerAt, (this.#leases as Leases).pump(state, committedSeq, this.#blocked));
    const delayMs = at - this.#node.clock.now();
    if (delayMs > TIMER_HORIZON_MS || at >= (this.#alarm?.at ?? NEVER)) return;
    this.#alarm?.cancel();
    const ring = (): void => {
      this.#alarm = undefined;
      this.mailbox.submit({ op: "tick" }).catch(() => {});
    };
    this.#alarm = { at, cancel: this.#node.clock.after(Math.max(0, delayMs), ring) };
  }

  #hasWorkInFlight(): boolean {
    if (this.#courier.size > 0) return true;
    const now = this.#node.clock.now();
    for (const effect of this.#session?.state?.effects.values() ?? []) {
      if (needsWorker(effect, this.#blocked) && (effect.notBefore ?? 0) <= now + TIMER_HORIZON_MS) return true;
    }
    return false;
  }

  #untilSettled(timeoutMs: number): Promise<boolean> {
    this.#settlers ??= new Set();
    const settlers = this.#settlers;
    return new Promise((resolve) => {
      const end = (settled = true): void => {
        cancel();
        settlers.delete(end);
        resolve(settled);
      };
      const cancel = this.#node.clock.after(timeoutMs, () => end(false));
      settlers.add(end);
    });
  }

  #announce(notice: Notice): void {
    this.#node.ports.bus.publish(this.slot.key, notice);
  }

  /** Sessions that do not exist are not worth keeping in memory either. */
  #retireIfAsked(): void {
    if ((this.#node.tuning.reloadAlways || !this.#session?.state) && !this.#closed && this.idle) this.#stop(moved());
  }

  #stop(problem: Problem): void {
    this.#closed = true;
    this.#alarm?.cancel();
    this.mailbox.close(problem);
    for (const settle of this.#settlers ?? []) settle();
    this.#gone(this);
  }
}

function andThen<A, B>(value: Eventually<A>, next: (value: A) => B): Eventually<B> {
  return value instanceof Promise ? value.then(next) : next(value);
}
