import type { SessionWrite, Verdict } from "../store/store.ts";
import type { NodeContext } from "./node.ts";

export interface Committable {
  /** Everything since its last commit; undefined if it has closed meanwhile. */
  prepare(): SessionWrite | undefined;
  decided(verdict: Verdict): void;
}

/** A group this large leaves at once, so that the store works on it while the node prepares the next. */
const FULL_GROUP = 64;

/** Group commit: whatever became ready during one tick, or during the last commit, shares the next one. */
export class Committer {
  readonly #node: NodeContext;
  readonly #ready: Committable[] = [];
  #inFlight = 0;
  #scheduled = false;

  constructor(node: NodeContext) {
    this.#node = node;
  }

  /** Add a session once, and not again until it has had its verdict. */
  add(session: Committable): void {
    if (this.#ready.length >= FULL_GROUP) void this.#commit();
    this.#ready.push(session);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled || this.#inFlight > 0 || this.#ready.length === 0) return;
    this.#scheduled = true;
    this.#node.clock.soon(() => {
      this.#scheduled = false;
      void this.#commit();
    });
  }

  async #commit(): Promise<void> {
    const { store } = this.#node.ports;
    const sessions: Committable[] = [];
    const writes: SessionWrite[] = [];
    for (const session of this.#ready.splice(0)) {
      const write = session.prepare();
      if (!write) continue;
      if (store.takesLong?.(write)) {
        void store.commit([write]).then(([verdict]) => session.decided(verdict as Verdict));
        continue;
      }
      sessions.push(session);
      writes.push(write);
    }
    if (writes.length === 0) return;
    this.#inFlight++;
    const startedAt = performance.now();
    const verdicts = await store.commit(writes);
    this.#inFlight--;
    for (const observer of this.#node.observers)
      observer.commit?.(writes.length, performance.now() - startedAt, verdicts);
    for (const [at, session] of sessions.entries()) session.decided(verdicts[at] as Verdict);
    this.#schedule();
  }
}
