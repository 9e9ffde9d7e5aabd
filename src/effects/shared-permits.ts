import type { Limit } from "../actors/queue.ts";
import { type PermitCounter, rateOf } from "./permit-counter.ts";
import { PermitWaiters } from "./permit-waiters.ts";

const RENEW_MS = 1_000;
const POLL_MS = 20;
/** Where permits are held for longer than this, a node asks for at most this part of them in one turn. */
const LONG_HOLD_MS = 200;
const PART_PER_TURN = 1 / 4;

/** This node's part in one named limit of a cluster. All of its waiters share one call to the counter at a time. */
export class SharedPermits {
  readonly #counter: PermitCounter;
  readonly #name: string;
  readonly #waiters = new PermitWaiters();
  #limit: Limit = {};
  #held = 0;
  #lastHoldMs = Number.POSITIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;
  #state: "idle" | "asking" | "closed" = "idle";
  /** What this node holds or wants has changed since the counter was last told. */
  #changed = false;

  constructor(counter: PermitCounter, name: string) {
    this.#counter = counter;
    this.#name = name;
  }

  take(limit: Limit, signal: AbortSignal): Promise<() => void> {
    const permit = this.#waiters.wait(limit.tenant ?? "", signal);
    this.#limit = limit;
    this.#sync();
    return permit;
  }

  close(): void {
    this.#state = "closed";
    clearTimeout(this.#timer);
    this.#waiters.refuseAll(new Error("The queue is closed."));
  }

  #grant(): void {
    const grantedAtMs = performance.now();
    this.#held++;
    this.#waiters.grant(() => {
      this.#held--;
      this.#lastHoldMs = performance.now() - grantedAtMs;
      if (this.#limit.concurrency !== undefined) this.#sync();
    });
  }

  /** A node that took every free permit in its turn would make the next node's tenants wait for a whole call. */
  #wanted(): number {
    const { concurrency = Number.POSITIVE_INFINITY, perSecond = Number.POSITIVE_INFINITY } = this.#limit;
    const whole = Math.min(this.#lastHoldMs > LONG_HOLD_MS ? concurrency : Number.POSITIVE_INFINITY, perSecond);
    return Math.min(this.#waiters.size, Math.ceil(whole * PART_PER_TURN));
  }

  #sync(): void {
    this.#changed = true;
    if (this.#state !== "idle") return;
    this.#state = "asking";
    clearTimeout(this.#timer);
    setImmediate(() => void this.#ask());
  }

  async #ask(): Promise<void> {
    this.#changed = false;
    const request = {
      name: this.#name,
      held: this.#held,
      wanted: this.#wanted(),
      concurrency: this.#limit.concurrency,
      rate: rateOf(this.#limit),
    };
    // The store reports its own absence, and the waiters go on waiting.
    let granted = await this.#counter.take(request).catch(() => 0);
    const hadAll = granted > 0 && granted === request.wanted;
    for (; granted > 0 && this.#waiters.size > 0; granted--) this.#grant();
    if (this.#state === "closed") return;
    this.#state = "idle";
    if (this.#changed || granted > 0 || (hadAll && this.#waiters.size > 0)) this.#sync();
    else if (this.#waiters.size + this.#held > 0) {
      this.#timer = setTimeout(() => this.#sync(), this.#waiters.size > 0 ? POLL_MS : RENEW_MS);
    }
  }
}
