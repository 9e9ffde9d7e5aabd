/** What the chat protocols share: one caller follows one session, sends to it, and waits until the agent rests. */

import {
  addressFor,
  type Caller,
  type EventInput,
  type Frame,
  itemNumber,
  LIMITS,
  Problem,
  ROOT,
  type Runtime,
  type SessionRef,
  type SessionView,
  type Watcher,
} from "../../agent/engine.ts";
import { applyFrame, merge, NOTHING_YET } from "../../client/live-state.ts";
import { uploadArtifact } from "../../features/artifacts/transfer.ts";
import { type Prompt, type Standing, standingOf } from "./prompts.ts";
import type { UserMessage } from "./user-message.ts";

/** The longest that one request follows its session. The session's work goes on. */
const FOLLOW_MS = 15 * 60_000;

export interface Participant {
  readonly runtime: Runtime;
  readonly caller: Caller;
  readonly session: SessionRef;
  /** The W3C trace context to record with what is sent. */
  readonly trace?: string;
}

export class Conversation implements Watcher {
  readonly participant: Participant;
  /** Is called after each frame has been applied to `view` and `draft`. It must not throw. */
  onFrame: (frame: Frame) => void = () => {};
  #live = NOTHING_YET;
  #storedSeq = 0;
  #lost: Problem | undefined;
  #unwatch = (): void => {};
  #wake = (): void => {};

  constructor(participant: Participant) {
    this.participant = participant;
  }

  /** Begins to follow. With `start`, a session that does not exist is started. Call `close` afterwards. */
  async open(start?: { readonly input?: unknown }): Promise<void> {
    const { runtime, caller, session } = this.participant;
    this.#unwatch = await runtime.watch(caller, session, this).catch(async (error: unknown) => {
      if (!start || !isMissing(error)) throw error;
      await runtime.start(caller, session, start.input);
      return runtime.watch(caller, session, this);
    });
  }

  close(): void {
    this.#unwatch();
    this.end(new Problem("unavailable", "The caller has left."));
  }

  /** Passes on the outcome of the work that begins a request, and stops following if it fails. */
  closeOnError<T>(beginning: Promise<T>): Promise<T> {
    return beginning.catch((error: unknown) => {
      this.close();
      throw error;
    });
  }

  get view(): SessionView {
    if (this.#live.session) return this.#live.session;
    throw new Error("The conversation is not open.");
  }

  /** What the model is writing now. It is not stored yet, and may be taken back. */
  get draft(): string {
    return this.#live.texts.findLast(({ item, channel }) => item === ROOT && channel === undefined)?.text ?? "";
  }

  /** What the model is thinking now, if the caller may see that. */
  get reasoning(): string {
    return this.#live.texts.findLast(({ channel }) => channel === "reasoning")?.text ?? "";
  }

  frame(frame: Frame): void {
    this.#live = applyFrame(this.#live, frame);
    this.onFrame(frame);
    if ("seq" in frame) this.#wake();
  }

  end(problem: Problem): void {
    this.#lost ??= problem;
    this.#wake();
  }

  /** Widens the view from its newest page to the largest page there is, unless it already reaches back to `item`. */
  async loadBackTo(item: string | undefined): Promise<void> {
    const { runtime, caller, session } = this.participant;
    const { next } = this.view;
    if (next === undefined || (item !== undefined && itemNumber(next) <= itemNumber(item))) return;
    const older = await runtime.view(caller, session, { before: next, limit: LIMITS.pageMax });
    const items = merge(older.items, this.view.items);
    this.#live = { ...this.#live, session: { ...this.view, items, next: older.next } };
  }

  /** Stores a message with its files. Resolves with its position and its item, which a repeat gets again. */
  async say({ key, text, files }: UserMessage): Promise<{ seq: number; item: string | undefined }> {
    const { runtime, caller, session } = this.participant;
    const ids: string[] = [];
    for (const file of files)
      ids.push("id" in file ? file.id : (await uploadArtifact(runtime, caller, session, file.bytes, file)).id);
    const seq = await this.send({ type: "message", data: ids.length > 0 ? { text, files: ids } : { text } }, key);
    // A receipt names no item. Only an id is taken from the journal, and content still comes through the caller's view.
    const [entry] = await runtime.admin.reader(addressFor(caller, session)).range(seq - 1, seq, "items");
    const made = entry?.items?.filter((item) => item.kind === "message" && item.seq === seq);
    return { seq, item: made?.at(-1)?.id };
  }

  /** Resolves with the event's position. */
  async send(event: EventInput, key?: string): Promise<number> {
    const { runtime, caller, session, trace } = this.participant;
    const { seq } = await runtime.send(caller, session, event, { key, trace });
    this.#storedSeq = Math.max(this.#storedSeq, seq);
    return seq;
  }

  /** Resolves with the reason if the answer came too late. A client cannot go on unless its answers are taken. */
  async answer(to: Pick<Prompt, "session" | "item">, event: EventInput, key?: string): Promise<string | undefined> {
    const { runtime, caller, session, trace } = this.participant;
    const addressed = { ...event, item: to.item };
    try {
      if (to.session === session) await this.send(addressed, key);
      else await runtime.send(caller, to.session, addressed, { key, trace });
      return undefined;
    } catch (error) {
      if (error instanceof Problem && error.code === "not_possible") return error.message;
      throw error;
    }
  }

  standing(): Promise<Standing> {
    const { runtime, caller, session } = this.participant;
    return standingOf(runtime, caller, session, this.view);
  }

  /** Resolves once `view` holds all that was sent. */
  async caughtUp(): Promise<void> {
    while (this.view.seq < this.#storedSeq) await this.#nextCommit();
  }

  /** Resolves when the agent rests or needs somebody, or after 15 minutes. Rejects if the watch is lost first. */
  async rest(): Promise<Standing> {
    let late = false;
    const cancel = this.participant.runtime.clock.after(FOLLOW_MS, () => {
      late = true;
      this.#wake();
    });
    try {
      await this.caughtUp();
      for (;;) {
        const { seq } = this.view;
        const standing = await this.standing();
        if (seq !== this.view.seq) continue;
        if (!standing.working || late) return standing;
        await this.#nextCommit();
      }
    } finally {
      cancel();
    }
  }

  async #nextCommit(): Promise<void> {
    if (this.#lost) throw this.#lost;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
    });
  }
}

export function isMissing(error: unknown): boolean {
  return error instanceof Problem && error.code === "not_found";
}

/** What a caller may be told of an error that came after their answer had begun. */
export function problemFor({ runtime, session }: Participant, error: unknown): Problem {
  if (error instanceof Problem) return error;
  runtime.logger.error({ ...session, err: error }, "A conversation could not be followed");
  return new Problem("internal", "The run could not be followed. The node's log has the cause.");
}
