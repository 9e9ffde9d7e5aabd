/**
 * Keeps a node's runs from all calling a model that is down.
 *
 * 1. While the model answers, the breaker is closed and every call goes through.
 * 2. It opens when calls from several sessions have failed with no success between them. One session alone cannot
 *    open it, since that session's own content may be the cause.
 * 3. While it is open, one call at a time goes through as the probe, with growing gaps. The others fail at once, or
 *    share the probe's verdict if that is only moments away.
 * 4. Any sign of life closes it: a first token, a reply, or even a refusal.
 */
import type { Clock } from "../engine.ts";
import { ModelError } from "./model.ts";

const SESSIONS_TO_OPEN = 3;
const FIRST_GAP_MS = 1_000;
const MAX_GAP_MS = 10_000;
/** A provider's `Retry-After` delays the next probe, but one odd answer must not shut every run out for long. */
const MAX_ASKED_GAP_MS = 60_000;
const PROBE_WAIT_MS = 5_000;

/** A call that was not made, because the model is known to be failing. It repeats the failure of the last probe. */
export class ModelDownError extends ModelError {}

export function isOutage(error: unknown): error is ModelError {
  return error instanceof ModelError && error.kind === "transient" && error.reason !== "bad_reply";
}

export class CircuitBreaker {
  readonly #clock: Clock;
  readonly #failedSessions = new Set<string>();
  #open: { error: ModelError; gapMs: number; probeAt: number } | undefined;
  /** The calls that wait for the probe in flight. Undefined when there is no probe. */
  #waiting: Set<() => void> | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Makes the call unless the breaker is open. `call` reports a first token through its argument. */
  async run<T>(session: string, call: (alive: () => void) => Promise<T>): Promise<T> {
    if (this.#open && this.#waiting) await this.#verdict(this.#waiting);
    const open = this.#open;
    if (open && (this.#waiting || this.#now() < open.probeAt)) {
      const { message, reason, cause } = open.error;
      throw new ModelDownError("transient", message, { reason, cause, retryAfterMs: open.probeAt - this.#now() });
    }
    const probe = open && new Set<() => void>();
    if (probe) this.#waiting = probe;
    try {
      const reply = await call(this.#close);
      this.#close();
      return reply;
    } catch (error) {
      if (isOutage(error)) this.#failed(session, error, probe !== undefined);
      else if (error instanceof ModelError) this.#close();
      throw error;
    } finally {
      if (probe && probe === this.#waiting) this.#endProbe();
    }
  }

  readonly #close = (): void => {
    if (this.#failedSessions.size === 0) return;
    this.#failedSessions.clear();
    this.#open = undefined;
    this.#endProbe();
  };

  #failed(session: string, error: ModelError, wasProbe: boolean): void {
    // Calls that were already in flight when it opened say nothing new.
    if (this.#open ? !wasProbe : this.#failedSessions.add(session).size < SESSIONS_TO_OPEN) return;
    const gapMs = this.#open ? Math.min(this.#open.gapMs * 2, MAX_GAP_MS) : FIRST_GAP_MS;
    const askedMs = Math.min(error.retryAfterMs ?? 0, MAX_ASKED_GAP_MS);
    this.#open = { error, gapMs, probeAt: this.#now() + Math.max(gapMs, askedMs) };
  }

  #verdict(waiting: Set<() => void>): Promise<void> {
    return new Promise((resolve) => {
      const goOn = (): void => {
        cancel();
        waiting.delete(goOn);
        resolve();
      };
      const cancel = this.#clock.after(PROBE_WAIT_MS, goOn);
      waiting.add(goOn);
    });
  }

  #endProbe(): void {
    const waiting = this.#waiting;
    this.#waiting = undefined;
    for (const goOn of waiting ?? []) goOn();
  }

  #now(): number {
    return this.#clock.monotonic?.() ?? this.#clock.now();
  }
}

const breakers = new WeakMap<Clock, WeakMap<object, CircuitBreaker>>();

/** One for each model in a process. It is kept by clock too, so that tests with clocks of their own do not meet. */
export function breakerOf(model: object, clock: Clock): CircuitBreaker {
  const byModel = breakers.get(clock) ?? new WeakMap<object, CircuitBreaker>();
  let breaker = byModel.get(model);
  if (!breaker) {
    breaker = new CircuitBreaker(clock);
    breakers.set(clock, byModel.set(model, breaker));
  }
  return breaker;
}
