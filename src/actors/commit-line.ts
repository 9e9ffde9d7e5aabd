import { Problem } from "../machines/problem.ts";
import { storeUnavailable } from "../store/reader.ts";
import type { SessionWrite, Slot, Verdict } from "../store/store.ts";
import { Writer, type Writes } from "../store/writer.ts";
import type { Committable, Committer } from "./committer.ts";
import type { NodeContext } from "./node.ts";

export interface Waiter {
  stored(): void;
  failed(problem: Problem): void;
}

export interface LineOwner {
  /** When the session next needs its owner, given what is stored now. */
  wakeAt(stored: number | null | undefined): number | null;
  /** A commit is on disk, and its waiters have been told. */
  stored(): void;
  failed(problem: Problem): void;
}

/** Every session that leaves memory needs one, and a new error's stack would cost more than the rest of leaving. */
const MOVED = new Problem("moved", "The session is moving between nodes. Try again.");

export function moved(): Problem {
  return MOVED;
}

/** One session's writes on their way to disk. Nothing that waits here is released before they are stored. */
export class CommitLine implements Committable {
  readonly writer = new Writer();
  position = 0;
  readonly #node: NodeContext;
  readonly #committer: Committer;
  readonly #slot: Slot;
  readonly #fence: string;
  readonly #owner: LineOwner;
  /** Undefined for the wake-up of a session that was loaded, which is not known. */
  #wakeAt: number | null | undefined;
  #gathering: Waiter[] | undefined;
  #inFlight: Waiter[] | undefined;
  #failure: Problem | undefined;

  constructor(node: NodeContext, committer: Committer, slot: Slot, fence: string, owner: LineOwner) {
    this.#node = node;
    this.#committer = committer;
    this.#slot = slot;
    this.#fence = fence;
    this.#owner = owner;
  }

  get clean(): boolean {
    return !this.#gathering && !this.#inFlight;
  }

  get storedWakeAt(): number | null | undefined {
    return this.#wakeAt;
  }

  /** Says that the writer holds something to commit. */
  touch(): void {
    if (this.#gathering || this.#failure) return;
    this.#gathering = [];
    if (!this.#inFlight) this.#committer.add(this);
  }

  /** Tells the waiter once everything written so far is stored. */
  after(waiter: Waiter): void {
    const waiters = this.#gathering ?? this.#inFlight;
    if (this.#failure) waiter.failed(this.#failure);
    else if (waiters) waiters.push(waiter);
    else waiter.stored();
  }

  flushed(): Promise<void> {
    return new Promise((stored, failed) => this.after({ stored, failed }));
  }

  /** Fails whatever has not gone to the store yet. */
  abandon(problem: Problem): void {
    this.#failure ??= problem;
    const waiters = this.#gathering ?? [];
    this.#gathering = undefined;
    for (const waiter of waiters) waiter.failed(problem);
  }

  prepare(): SessionWrite | undefined {
    if (!this.#gathering) return undefined;
    const writes = this.#takeWrites();
    if (!writes) return undefined;
    this.#inFlight = this.#gathering;
    this.#gathering = undefined;
    const { hot, cold, index, erase } = writes;
    const due = this.#owner.wakeAt(this.#wakeAt);
    const wakeAt = due === this.#wakeAt && !erase ? undefined : due;
    this.#wakeAt = due;
    const { key, shard } = this.#slot;
    return { key, shard, fence: this.#fence, position: this.position, hot, cold, index, wakeAt, erase };
  }

  /** A record that cannot be encoded fails its own session's commit, and no other in the group. */
  #takeWrites(): Writes | undefined {
    try {
      return this.writer.take();
    } catch (err) {
      this.#node.logger.error({ session: this.#slot.key, err }, "A change could not be encoded, and was dropped");
      this.#owner.failed(new Problem("internal", "The change could not be stored. The node's log has the cause."));
      return undefined;
    }
  }

  decided(verdict: Verdict): void {
    const waiters = this.#inFlight ?? [];
    this.#inFlight = undefined;
    if (verdict === "stored") {
      this.position++;
      if (this.#gathering) this.#committer.add(this);
      for (const waiter of waiters) waiter.stored();
      this.#owner.stored();
      return;
    }
    // `moved` tells the router that nothing was written, so that even a request with no key may be sent again.
    const problem = verdict === "fenced" || verdict === "conflict" ? moved() : storeUnavailable();
    this.#failure = problem;
    if (verdict === "fenced" || verdict === "unknown") this.#node.ports.ownership.doubt(this.#slot.shard, this.#fence);
    this.#owner.failed(problem);
    for (const waiter of waiters) waiter.failed(problem);
  }
}
