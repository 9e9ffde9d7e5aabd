import { type Backoff, backoffMs, type Clock, monotonicMs, Problem } from "../../agent/engine.ts";
import type { Draw, Drawn } from "./draws.ts";
import { type Amounts, combine, fits, type Limits, NOTHING, sum } from "./limits.ts";

/** How often a node that has a spare allotment reports what its calls have used. */
const REPORT_MS = 2_000;
/** After this long with no call, a node gives its spare allotment back. */
const IDLE_MS = 10_000;
const WHILE_WAITING: Backoff = { firstMs: 20, maxMs: 1_000 };

export type Report = Pick<Draw, "had" | "used" | "keep" | "next" | "need" | "spare">;

export interface AccountOwner {
  readonly clock: Clock;
  /** Differs between accounts, to spread their retries. */
  readonly holder: string;
  /** The node is stopping, so it must hold nothing spare and leave nothing unreported. */
  closing(): boolean;
  /** Sends a report to the budget. A repeat of a `serial` gets the first answer. */
  send(report: Report, serial: number): Promise<Drawn>;
  /** The account holds nothing and has had no call for a while. */
  unused(): void;
}

/** The budget has too little left for a call, whatever other calls give back. */
export interface Refusal {
  readonly left: Limits;
  readonly round: number;
}

interface Waiter {
  readonly amount: Amounts;
  resolve(refusal: Refusal | undefined): void;
  reject(reason: unknown): void;
}

/** One node's allotment of one budget. Its model calls reserve from that in memory, and share the requests for more. */
export class Account {
  readonly #owner: AccountOwner;
  readonly #waiters = new Set<Waiter>();
  /** The allotment is divided into what calls under way have reserved, what ended calls have used, and the rest. */
  #held = NOTHING;
  #reserved = NOTHING;
  #used = NOTHING;
  #hasSpare = false;
  #lastCall = NOTHING;
  #lastCallAtMs = Number.NEGATIVE_INFINITY;
  #busyUntilMs = Number.NEGATIVE_INFINITY;
  #reportedAtMs = 0;
  #serial = 0;
  /** A report that has had no answer. The budget may have lowered the allotment, so no call is served meanwhile. */
  #unanswered: Report | undefined;
  #queued: Promise<void> | undefined;
  #last = Promise.resolve();
  #tries = 0;
  #stopped = false;
  #cancelRetry: (() => void) | undefined;
  #cancelTick: () => void;

  constructor(owner: AccountOwner) {
    this.#owner = owner;
    this.#cancelTick = owner.clock.after(REPORT_MS, () => this.#tick());
  }

  /** Waits while other calls hold what is left. Unless it is refused, `settle` must follow. */
  reserve(amount: Amounts, signal: AbortSignal): Promise<Refusal | undefined> | undefined {
    signal.throwIfAborted();
    const nowMs = monotonicMs(this.#owner.clock);
    if (nowMs - this.#lastCallAtMs < IDLE_MS) this.#busyUntilMs = nowMs + IDLE_MS;
    this.#lastCallAtMs = nowMs;
    this.#lastCall = amount;
    if (this.#waiters.size === 0 && this.#take(amount)) return undefined;
    return new Promise((resolve, reject) => {
      const abort = (): void => waiter.reject(signal.reason);
      const leaving =
        <T>(then: (value: T) => void) =>
        (value: T): void => {
          this.#waiters.delete(waiter);
          signal.removeEventListener("abort", abort);
          then(value);
        };
      const waiter: Waiter = { amount, resolve: leaving(resolve), reject: leaving(reject) };
      signal.addEventListener("abort", abort);
      this.#waiters.add(waiter);
      void this.report();
    });
  }

  /** Replaces a reservation by what its call used. Near the limit that is reported at once, and otherwise soon. */
  settle(reserved: Amounts, used: Amounts): Promise<void> | undefined {
    const rest = combine(this.#reserved, reserved, (all, part) => all - part);
    // Each call reserves one turn. Starting from nothing again keeps rounding errors from adding up.
    this.#reserved = rest.turns === 0 ? NOTHING : rest;
    this.#used = sum(this.#used, used);
    this.#serve();
    return this.#hasSpare && !this.#owner.closing() ? undefined : this.report();
  }

  /** Resolves after one try to tell the budget how things stand now. It never rejects. */
  report(): Promise<void> {
    this.#queued ??= this.#last.then(() => {
      this.#queued = undefined;
      return this.#exchange();
    });
    this.#last = this.#queued;
    return this.#queued;
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelTick();
    this.#cancelRetry?.();
  }

  #take(amount: Amounts): boolean {
    if (this.#unanswered || !fits(sum(this.#reserved, this.#used, amount), this.#held)) return false;
    this.#reserved = sum(this.#reserved, amount);
    return true;
  }

  #serve(): void {
    for (const waiter of this.#waiters) {
      if (!this.#take(waiter.amount)) return;
      waiter.resolve(undefined);
    }
  }

  async #exchange(): Promise<void> {
    if (this.#stopped) return;
    this.#cancelRetry?.();
    const isRepeat = this.#unanswered !== undefined;
    this.#unanswered ??= this.#nextReport();
    try {
      const { held = NOTHING, spare = false, left, round } = await this.#owner.send(this.#unanswered, this.#serial);
      this.#answered(held, spare);
      for (const waiter of this.#waiters) if (!fits(waiter.amount, left)) waiter.resolve({ left, round });
      this.#serve();
      if (isRepeat) void this.report();
    } catch (error) {
      if (!(error instanceof Problem && error.retryable)) this.#failed(error);
    }
    if (this.#stopped || (this.#waiters.size === 0 && !this.#unanswered)) {
      this.#tries = 0;
      return;
    }
    const waitMs = backoffMs(++this.#tries, WHILE_WAITING, this.#owner.holder);
    this.#cancelRetry = this.#owner.clock.after(waitMs, () => void this.report());
  }

  #nextReport(): Report {
    const [first] = this.#waiters;
    const used = this.#used;
    const last = this.#lastCall;
    const busy = monotonicMs(this.#owner.clock) < this.#busyUntilMs && !this.#owner.closing();
    const need = [...this.#waiters].reduce((all, { amount }) => sum(all, amount), NOTHING);
    // Room for twice the calls now under way and twice the recent use, so that a growing load needs few requests.
    const spare = busy ? sum(this.#reserved, need, used, used, last, last, last, last) : undefined;
    this.#used = NOTHING;
    this.#serial++;
    const next = first?.amount ?? (busy ? last : undefined);
    return { had: some(this.#held), used: some(used), keep: some(this.#reserved), next, need: some(need), spare };
  }

  #answered(held: Amounts, hasSpare: boolean): void {
    this.#unanswered = undefined;
    this.#held = held;
    this.#hasSpare = hasSpare;
    this.#reportedAtMs = monotonicMs(this.#owner.clock);
  }

  /** The budget is broken. Whether it counted the use is unknown, so the next report counts it again. */
  #failed(error: unknown): void {
    this.#used = sum(this.#used, this.#unanswered?.used ?? NOTHING);
    this.#answered(NOTHING, false);
    for (const waiter of this.#waiters) waiter.reject(error);
  }

  #tick(): void {
    const nowMs = monotonicMs(this.#owner.clock);
    const holds = some(this.#held) ?? some(this.#reserved);
    if (some(this.#used) || (holds && nowMs - this.#reportedAtMs >= IDLE_MS)) {
      void this.report();
    } else if (!holds && !this.#unanswered && this.#waiters.size === 0 && nowMs - this.#lastCallAtMs >= IDLE_MS) {
      this.#owner.unused();
      return;
    }
    this.#cancelTick = this.#owner.clock.after(REPORT_MS, () => this.#tick());
  }
}

function some(amount: Amounts): Amounts | undefined {
  return fits(amount, NOTHING) ? undefined : amount;
}
