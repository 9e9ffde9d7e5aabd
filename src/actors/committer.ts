import type { SessionWrite, Verdict } from "../store/store.ts";
import type { NodeContext } from "./node.ts";

export interface Committable {
  /** Everything since its last commit; undefined if it has closed meanwhile. */
  prepare(): SessionWrite | undefined;
  decided(verdict: Verdict): void;
}

const SESSIONS_PER_COMMIT = 1_024;

/** Group commit: whatever became ready during one tick, or during the last commit, shares the next one. */
export class Committer {
  readonly #node: NodeContext;
  readonly #ready = new Set<Committable>();
  #busy = false;

  constructor(node: NodeContext) {
    this.#node = node;
  }

  add(session: Committable): void {
    this.#ready.add(session);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#busy || this.#ready.size === 0) return;
    this.#busy = true;
    this.#node.clock.soon(() => void this.#commit());
  }

  async #commit(): Promise<void> {
    const sessions: Committable[] = [];
    const writes: SessionWrite[] = [];
    for (const session of this.#ready) {
      this.#ready.delete(session);
      const write = session.prepare();
      if (!write) continue;
      sessions.push(session);
      if (writes.push(write) === SESSIONS_PER_COMMIT) break;
    }
    const startedAt = performance.now();
    const verdicts = writes.length > 0 ? await this.#node.ports.store.commit(writes) : [];
    for (const observer of this.#node.observers) observer.commit?.(writes.length, performance.now() - startedAt);
    for (const [at, session] of sessions.entries()) session.decided(verdicts[at] as Verdict);
    this.#busy = false;
    this.#schedule();
  }
}
