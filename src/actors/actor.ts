import { notFound } from "../machines/access.ts";
import { addressOf } from "../machines/address.ts";
import type { Receipt, SessionView } from "../machines/gateway.ts";
import { Problem } from "../machines/problem.ts";
import { Reader } from "../store/reader.ts";
import type { Slot } from "../store/store.ts";
import { answerClaim } from "./claims.ts";
import type { Answer, Command, CommandOf, Look, Notice } from "./commands.ts";
import { CommitLine, type LineOwner, moved } from "./commit-line.ts";
import type { Committer } from "./committer.ts";
import { Idleness } from "./idleness.ts";
import type { Inbox } from "./inbox.ts";
import { andThen, type Eventually, LiveSession } from "./live-session.ts";
import { type Backlog, type Letter, Mailbox } from "./mailbox.ts";
import type { NodeContext } from "./node.ts";
import { NEVER, Outbox } from "./outbox.ts";
import { buildView, pageSize, viewerIn } from "./pages.ts";
import { Settlers } from "./settlers.ts";
import { wake } from "./waking.ts";
import { dumpOf, keep, type Parts } from "./whole-session.ts";

const ASIDE_RETRY_MS = 30_000;

/** The one writer of a session. It takes commands in order, and answers each once its changes are stored. */
export class Actor implements LineOwner {
  readonly slot: Slot;
  readonly mailbox: Mailbox;
  usedAt = 0;
  readonly #node: NodeContext;
  readonly #parts: Parts;
  readonly #line: CommitLine;
  readonly #gone: (actor: Actor) => void;
  /** Set once it has woken; the next two only if the session could be loaded, and `broken` otherwise. */
  #inbox: Inbox | undefined;
  #outbox: Outbox | undefined;
  #idleness: Idleness | undefined;
  #broken: Problem | undefined;
  #closed = false;
  #announcedSeq = 0;
  /** A watch begins with a plain view, so the actor that made a session knows when nobody can be watching yet. */
  #mayBeWatched = true;
  /** How many callers want the settled view. */
  #lookers = 0;
  readonly #settlers = new Settlers();

  constructor(
    node: NodeContext,
    committer: Committer,
    backlog: Backlog,
    slot: Slot,
    fence: string,
    gone: (actor: Actor) => void,
  ) {
    this.slot = slot;
    this.#node = node;
    this.#gone = gone;
    this.#line = new CommitLine(node, committer, slot, fence, this);
    const reader = new Reader(node.ports.store, slot, node.ports.ownership.shards);
    this.#parts = { node, address: addressOf(slot.key), reader, line: this.#line };
    this.mailbox = new Mailbox(this.#line, backlog, {
      open: (letters) => this.#open(letters),
      handle: (command) => this.#handle(command),
      failed: (problem) => this.failed(problem),
      report: (err) => node.logger.error({ session: slot.key, err }, "A request failed"),
      emptied: () => this.#retireIfAsked(),
    });
  }

  /** Whether it could leave memory now with nothing lost or delayed. */
  get idle(): boolean {
    return this.mailbox.empty && this.#line.clean && this.#lookers === 0 && !this.#outbox?.busy;
  }

  get bytes(): number {
    return this.#outbox?.session.recent.bytes ?? 0;
  }

  get effectCount(): number {
    return this.#outbox?.session.state?.effects.size ?? 0;
  }

  /** An event and the view that it leads to, in one request. */
  async ask(command: CommandOf<"event">, { page, settleMs }: Look): Promise<Answer<CommandOf<"event">>> {
    const receipt = (await this.mailbox.submit(command)) as Receipt;
    try {
      const view = await this.settledView({ op: "view", caller: command.caller, page, settleMs });
      if (this.#lookers === 0) this.#outbox?.session.recent.answered();
      return { seq: receipt.seq, view };
    } catch {
      // The event is stored, so no failure of the view may pass for a refusal that has it sent again.
      return receipt;
    }
  }

  async settledView({ op, caller, page, as, settleMs }: CommandOf<"view">): Promise<SessionView> {
    this.#lookers++;
    try {
      if (!this.#outbox) await this.mailbox.submit({ op, caller, page: { limit: 0 }, settleMs });
      const settled =
        this.#closed || this.#outbox?.settled || (await this.#settlers.wait(this.#node.clock, settleMs as number));
      const view = (await this.mailbox.submit({ op, caller, page, as, settleMs })) as SessionView;
      return settled ? view : { ...view, settled };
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
    if (this.#broken) return this.#node.clock.now() + ASIDE_RETRY_MS;
    // Just imported, or back from the archive: its timers are not known until it has been loaded.
    if (!this.#outbox || this.#isOver) return this.#node.clock.now();
    const at = Math.min(
      this.#outbox.wakeAt(stored),
      this.#outbox.session.state ? (this.#idleness as Idleness).wakeAt : NEVER,
    );
    return at === NEVER ? null : Math.ceil(at);
  }

  stored(): void {
    const seq = this.#outbox?.session.committedSeq ?? 0;
    if (seq > this.#announcedSeq && this.#mayBeWatched) this.#announce({ seq });
    this.#announcedSeq = seq;
    this.#outbox?.pump();
    this.#retireIfAsked();
  }

  failed(problem: Problem): void {
    this.#line.abandon(problem);
    this.#stop(problem);
  }

  #open(letters: readonly Letter[]): Eventually<void> {
    const session = this.#outbox?.session;
    if (!this.#inbox) return this.#load().then(() => this.#recall(letters));
    if (!session || this.#node.isFixed(session.definition)) return this.#recall(letters);
    return this.#followDefinition(session).then(() => this.#recall(letters));
  }

  #recall(letters: readonly Letter[]): Eventually<void> {
    const keys: string[] = [];
    for (const { command } of letters) if ("key" in command && command.key) keys.push(command.key);
    this.#outbox?.session.forgetKeys();
    return keys.length > 0 ? this.#outbox?.session.recall(keys) : undefined;
  }

  async #load(): Promise<void> {
    const woken = await wake(this.#parts);
    this.#inbox = woken.inbox;
    if ("broken" in woken) {
      this.#broken = woken.broken;
      return;
    }
    const session = new LiveSession(this.#parts, woken.definition, woken.state, ({ sends, entry }) => {
      outbox.add(sends);
      // The watchers of its children follow its members.
      if (entry.origin && entry.seq > 1) this.#mayBeWatched = true;
      if (this.#settlers.any && outbox.settled) this.#settlers.release();
    });
    const outbox: Outbox = new Outbox(
      this.#parts,
      session,
      woken.inbox,
      (command) => void this.mailbox.submit(command).catch(() => command.op === "sent" && outbox.resend(command.send)),
    );
    outbox.add(woken.sends);
    if (this.#closed) outbox.stop();
    this.#outbox = outbox;
    this.#idleness = new Idleness(this.#parts, woken.returnedAt);
    if (woken.definition.eraseWhenDone) this.#idleness.end();
    this.#announcedSeq = session.committedSeq;
    this.#mayBeWatched = woken.state !== undefined;
    if (this.#line.position === 0) return;
    await session.woke();
    await outbox.fireDue();
  }

  /** An agent that is defined at run time may get a new version, which a new actor then loads. */
  async #followDefinition(session: LiveSession): Promise<void> {
    if ((await this.#node.definition(this.#parts.address)) === session.definition) return;
    await this.#line.flushed();
    throw moved();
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
        this.#inbox?.add(command.message);
        return andThen(this.#outbox?.drainInbox(), () => null);
      case "tick":
        return this.#tick();
    }
    const outbox = this.#outbox;
    if (command.op === "event" && command.topic !== undefined && (!outbox || outbox.isBehind))
      return this.#defer(command);
    if (!outbox) throw this.#broken;
    const { session } = outbox;
    // A deadline that has passed counts, even if its alarm has not rung yet.
    const overdue = session.state && session.state.nextTimerAt <= this.#node.clock.now();
    if (!overdue && !this.#node.tuning.reloadAlways) return this.#apply(outbox, command);
    return this.#fireOverdue(outbox).then(() => this.#apply(outbox, command));
  }

  /** Keeps a topic's event in the inbox, so that a subscriber that cannot take it now holds up no other. */
  #defer({ caller, event, key, topic, trace }: CommandOf<"event">): Receipt {
    if (!event || key === undefined) throw new Problem("invalid_event", "A topic's event needs a key.");
    this.#inbox?.add({ caller, event, key, scoped: true, topic, trace });
    return { seq: this.#outbox?.session.committedSeq ?? 0 };
  }

  async #fireOverdue(outbox: Outbox): Promise<void> {
    if (this.#node.tuning.reloadAlways) await outbox.session.reload();
    await outbox.fireDue();
  }

  #apply(outbox: Outbox, command: Command): Eventually<unknown> {
    const { session } = outbox;
    switch (command.op) {
      case "event":
        if (command.look) session.recent.expect(pageSize(command.look.page.limit));
        return session.receive(command);
      case "take":
      case "start":
      case "renew":
      case "finish":
        return answerClaim(outbox, command);
      case "sent":
        return this.#sent(outbox, command);
    }
    const { state, definition } = session;
    if (!state) throw notFound();
    if (command.op === "note") return andThen(session.step({ kind: "note", event: command.event }), () => null);
    if (command.op !== "view") {
      outbox.leases.replay(state);
      return null;
    }
    this.#mayBeWatched ||= command.settleMs === undefined;
    return andThen(session.originFor(state, command.caller), (origin) => {
      const viewer = viewerIn(definition, origin, command.caller, command.as);
      return buildView(definition, state, viewer, command.page, session.closedItems);
    });
  }

  async #tick(): Promise<null> {
    await this.#outbox?.fireDue();
    if (this.#isOver) return this.#eraseItself();
    await this.#idleness?.check(this.#outbox?.session.committedSeq ?? 0, this.effectCount > 0);
    const stored = this.#line.storedWakeAt;
    if (this.#line.position > 0 && this.wakeAt(stored) !== stored) this.#line.touch();
    return null;
  }

  /** Whether it is a session that is erased when done, and is done. */
  get #isOver(): boolean {
    const { definition, state } = this.#outbox?.session ?? {};
    if (!definition?.eraseWhenDone || !state || state.head.root.open || this.#closed) return false;
    return state.effects.size + state.faults.size === 0 && !this.#outbox?.hasMail;
  }

  async #eraseItself(): Promise<null> {
    await this.#keep({ op: "erase" });
    return null;
  }

  async #sent(outbox: Outbox, { send, problem }: CommandOf<"sent">): Promise<null> {
    await outbox.sent(send, problem);
    if (this.#settlers.any && outbox.settled) this.#settlers.release();
    // A dead letter was all that there was at this address.
    if (!outbox.session.state && !outbox.hasMail) {
      this.#line.writer.erase();
      await this.#leaveAfterCommit();
    }
    return null;
  }

  async #keep(command: Parameters<typeof keep>[1]): Promise<boolean> {
    if ((this.#broken && command.op === "archive") || !(await keep(this.#parts, command))) return false;
    this.#idleness?.end();
    this.#outbox?.stop();
    // An archived session keeps its wake-up. An imported one is woken at once, to find its timers and effects.
    if (command.op !== "archive") this.#outbox = undefined;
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

  #announce(notice: Notice): void {
    this.#node.ports.bus.publish(this.slot.key, notice);
  }

  /** Sessions that do not exist are not worth keeping in memory either. */
  #retireIfAsked(): void {
    if ((this.#node.tuning.reloadAlways || !this.#outbox?.session.state) && !this.#closed && this.idle)
      this.#stop(moved());
  }

  #stop(problem: Problem): void {
    this.#closed = true;
    this.#outbox?.stop();
    this.mailbox.close(problem);
    this.#settlers.release();
    this.#gone(this);
  }
}
