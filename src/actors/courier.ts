import { backoffMs } from "../machines/backoff.ts";
import { Problem, type ProblemData } from "../machines/problem.ts";
import type { SendRecord } from "../machines/records.ts";
import type { NodeContext } from "./node.ts";

const RETRY_BACKOFF = { firstMs: 250, maxMs: 10_000 };

interface Lane {
  readonly sends: Set<SendRecord>;
  busy: boolean;
  failures: number;
  notBefore: number;
  /** What the receiver answered to the first send. */
  answer?: unknown;
}

/** Delivers a session's sends: one at a time per receiver, so that they arrive in order. */
export class Courier {
  readonly #node: NodeContext;
  readonly #done: (send: SendRecord, problem?: ProblemData) => void;
  readonly #wake: () => void;
  readonly #lanes = new Map<string, Lane>();
  readonly #sends = new Map<string, SendRecord>();
  #awaited = 0;
  /** Set for a fork, whose sends are all refused. */
  muted = false;

  /** `done` must record the result, call `remove`, and once that is committed, `resume`. */
  constructor(node: NodeContext, done: (send: SendRecord, problem?: ProblemData) => void, wake: () => void) {
    this.#node = node;
    this.#done = done;
    this.#wake = wake;
  }

  get size(): number {
    return this.#sends.size;
  }

  /** Whether a send that the session waits for is still on its way. */
  get awaited(): boolean {
    return this.#awaited > 0;
  }

  answerTo(send: SendRecord): unknown {
    return this.#lanes.get(laneOf(send))?.answer;
  }

  get(id: string): SendRecord | undefined {
    return this.#sends.get(id);
  }

  add(send: SendRecord): void {
    const lane = this.#lanes.get(laneOf(send)) ?? { sends: new Set(), busy: false, failures: 0, notBefore: 0 };
    lane.sends.add(send);
    this.#lanes.set(laneOf(send), lane);
    this.#sends.set(send.id, send);
    if (send.awaited) this.#awaited++;
  }

  remove(send: SendRecord): void {
    if (this.#sends.delete(send.id) && send.awaited) this.#awaited--;
    this.#lanes.get(laneOf(send))?.sends.delete(send);
  }

  resume(send: SendRecord): void {
    const lane = this.#lanes.get(laneOf(send));
    if (lane?.sends.size === 0) this.#lanes.delete(laneOf(send));
    else if (lane) Object.assign(lane, { busy: false, failures: 0 });
  }

  /** Sends the first of each idle lane, and returns when it next has to look. */
  pump(committedSeq: number): number {
    let next = Number.POSITIVE_INFINITY;
    for (const lane of this.#lanes.values()) {
      const [send] = lane.sends;
      if (lane.busy || !send || send.seq > committedSeq) continue;
      if (lane.notBefore > this.#node.clock.now()) next = Math.min(next, lane.notBefore);
      else void this.#deliver(lane, send);
    }
    return next;
  }

  async #deliver(lane: Lane, send: SendRecord): Promise<void> {
    lane.busy = true;
    try {
      if (this.muted) throw new Problem("not_possible", "This session is a fork, so it sends nothing.");
      lane.answer = undefined;
      lane.answer = await this.#node.deliver(send);
      this.#done(send);
    } catch (error) {
      // The receiver stored an event that its handler failed on; its operator takes it from there.
      if (error instanceof Problem && error.code === "handler_failed") return this.#done(send);
      if (error instanceof Problem && error.status < 500 && !error.retryable) return this.#done(send, error.toJSON());
      this.retry(send);
    }
  }

  /** Delivers it again after a pause. */
  retry(send: SendRecord): void {
    const lane = this.#lanes.get(laneOf(send)) as Lane;
    lane.busy = false;
    lane.notBefore = this.#node.clock.now() + backoffMs(++lane.failures, RETRY_BACKOFF, send.key);
    this.#wake();
  }
}

function laneOf({ to, catchUpFrom }: SendRecord): string {
  if (!("topic" in to)) return `${to.agent}/${to.session}`;
  return (catchUpFrom === undefined ? "#" : "?") + to.topic;
}
