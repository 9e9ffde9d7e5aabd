import type { Notice } from "../actors/commands.ts";
import { moved } from "../actors/commit-line.ts";
import { holdsAny, notFound, rolesIn } from "../machines/access.ts";
import type { SessionView } from "../machines/gateway.ts";
import type { Problem } from "../machines/problem.ts";
import type { Caller, ItemRecord, Origin, Sender } from "../machines/records.ts";
import { some } from "../machines/seal.ts";
import type { SessionDefinition } from "../machines/session.ts";
import type { SessionState } from "../machines/state.ts";
import { content, viewItem, viewRoot } from "../machines/view.ts";
import type { Frame } from "./frames.ts";

export interface Watcher {
  /** Must not throw or wait: a watcher that cannot keep up should stop watching, and resume later. */
  frame(frame: Frame): void;
  /** The watch has ended. If the problem is `retryable`, resume from the last `seq`. */
  end(problem: Problem): void;
}

type Tokens = Extract<Notice, { text: string }>;
type ChangeFrame = Extract<Frame, { type: "change" }>;

/** One watcher of a session: it turns what happened into the frames that this caller may see. */
export class Watch {
  readonly watcher: Watcher;
  readonly #definition: SessionDefinition;
  readonly #caller: Caller;
  readonly #viewer: Sender;
  /** How much of each provisional text it has been sent. */
  readonly #streams = new Map<string, { effect: string; attempt: number; restarts: number; length: number }>();

  constructor(definition: SessionDefinition, caller: Caller, { roles }: SessionView, watcher: Watcher) {
    this.watcher = watcher;
    this.#definition = definition;
    this.#caller = caller;
    this.#viewer = { sub: caller.sub, roles };
  }

  /** Why it cannot go on, if the caller's roles in the session are no longer those that it began with. */
  outdated(origin: Origin): Problem | undefined {
    const { length } = rolesIn(this.#definition, origin, this.#caller);
    if (length === 0) return notFound();
    return length === this.#viewer.roles.length ? undefined : moved();
  }

  /** `changed` are the items that changed after the view was taken. */
  snapshot(state: SessionState, view: SessionView, changed: readonly ItemRecord[]): void {
    this.watcher.frame({ type: "snapshot", ...view });
    if (state.head.seq <= view.seq) return;
    const hidden = this.#hidden(changed);
    const removed = view.items.map(({ id }) => id).filter((id) => hidden.has(id));
    this.watcher.frame({ ...this.#frameOf(state, changed), removed: some(removed) });
  }

  /** `changed` are the items that changed after the position that the watcher already has. */
  resume(state: SessionState, view: SessionView, changed: readonly ItemRecord[]): void {
    const hidden = this.#hidden(changed);
    const keep = view.items.map(({ id }) => id).filter((id) => !hidden.has(id));
    this.watcher.frame({ ...this.#frameOf(state, changed), keep, next: view.next });
  }

  /** `before` are the earlier versions of `changed`, and `ended` the effects whose provisional text is over. */
  change(
    state: SessionState,
    changed: readonly ItemRecord[],
    before: readonly ItemRecord[],
    ended: readonly string[],
  ): void {
    const frame = this.#frameOf(state, changed);
    const shown = new Set(frame.items.map(({ id }) => id));
    const removed = before.filter((item) => !shown.has(item.id) && this.#sees(item)).map(({ id }) => id);
    const over = ended.length === 0 ? [] : this.#streamsOf(ended);
    for (const stream of over) this.#streams.delete(stream);
    this.watcher.frame({ ...frame, removed: some(removed), ended: some(over) });
  }

  tokens({ effect, channel, item, attempt, restarts = 0, offset, text, to }: Tokens): void {
    if (!holdsAny(this.#viewer, to)) return;
    const stream = channel === undefined ? effect : `${effect}.${channel}`;
    let sent = this.#streams.get(stream);
    const age = sent ? sent.attempt - attempt || sent.restarts - restarts : -1;
    if (age > 0) return;
    if (age < 0) {
      // A new attempt or a restart withdraws the effect's text on every channel.
      for (const [other, old] of this.#streams) {
        if (old.effect !== effect || (old.attempt === attempt && old.restarts === restarts)) continue;
        if (old.length > 0) this.watcher.frame({ type: "reset", stream: other });
        this.#streams.set(other, { effect, attempt, restarts, length: 0 });
      }
    }
    if (!sent || age < 0) {
      sent = { effect, attempt, restarts, length: 0 };
      this.#streams.set(stream, sent);
    }
    // After a gap nothing is shown until a replay fills it, or the committed item arrives.
    if (offset > sent.length || offset + text.length <= sent.length) return;
    this.watcher.frame({
      type: "token",
      stream,
      channel,
      item,
      text: text.slice(sent.length - offset),
      provisional: true,
    });
    sent.length = offset + text.length;
  }

  #streamsOf(effects: readonly string[]): string[] {
    return [...this.#streams].filter(([, { effect }]) => effects.includes(effect)).map(([stream]) => stream);
  }

  #frameOf(state: SessionState, changed: readonly ItemRecord[]): ChangeFrame {
    const items = changed.flatMap((item) => viewItem(this.#definition, item, this.#viewer, state) ?? []);
    const root = viewRoot(this.#definition, state.head.root, this.#viewer, state);
    return { type: "change", seq: state.head.seq, ...root, items };
  }

  #hidden(items: readonly ItemRecord[]): Set<string> {
    return new Set(items.filter((item) => !this.#sees(item)).map(({ id }) => id));
  }

  #sees(item: ItemRecord): boolean {
    return content(this.#definition.kinds.get(item.kind), item, this.#viewer) !== undefined;
  }
}
