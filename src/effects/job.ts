import { monotonicMs } from "../actors/clock.ts";
import { type Grant, type Offer, type Route, runtimeKey } from "../actors/commands.ts";
import type { NodeContext } from "../actors/node.ts";
import { type Address, addressOf } from "../machines/address.ts";
import { toMs } from "../machines/duration.ts";
import {
  type EffectContext,
  type EffectDefinition,
  EffectError,
  type EffectFailure,
  type EffectLimit,
  pickEffect,
  type Reconciled,
} from "../machines/effect.ts";
import type { Outcome } from "../machines/effect-rules.ts";
import { messageOf } from "../machines/problem.ts";
import type { EffectRecord } from "../machines/records.ts";
import { writtenByNewer } from "../machines/upgrade.ts";
import { contextOf, type WorkerServices } from "./context.ts";
import { deliver } from "./delivery.ts";
import { ProvisionalText } from "./provisional-text.ts";
import { isGenerator, outcomeOf, runToEnd } from "./results.ts";
import { Stopper } from "./stopper.ts";
import { type Culprit, onBehalfOf } from "./uncaught.ts";

const DEFAULT_TIMEOUT_MS = 300_000;
const DEFAULT_ATTEMPTS = 4;
const NEWER_CODE_WAIT_MS = 1_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const MESSAGE_LENGTH = 4_000;

export interface EffectCall {
  readonly phase: "precondition" | "run" | "reconcile";
  readonly effect: EffectRecord;
  readonly context: EffectContext;
  /** The W3C trace context of the request that led to it. */
  readonly trace: string | undefined;
  readonly grant: Grant;
}

/** Wraps every call of an effect's functions. What it returns or throws stands for theirs. */
export type AroundEffect = (call: EffectCall, next: () => Promise<unknown>) => Promise<unknown>;

/** A worker, as its jobs see it. */
export interface JobHost extends WorkerServices {
  readonly route: Route;
  readonly around: readonly AroundEffect[];
  readonly halted: boolean;
  /** A job that waits for its permit gives its slot to others meanwhile. */
  readonly slots: { take(tenant: string): void; free(tenant: string): void };
  offer(): Offer | undefined;
  run(grant: Grant): void;
  /** The job has reported a timeout or an uncaught exception, and its function has not returned. */
  abandoned(job: Job): void;
}

/** One attempt at an effect: permit, precondition, committed start, the call itself, and its report. */
export class Job implements Culprit {
  readonly grant: Grant;
  readonly nonce: string;
  readonly attempt: number;
  readonly address: Address;
  /** When the owner last confirmed the lease, on the monotonic clock. */
  renewedAtMs: number;
  /** `queued`: it waits for its permit. `running`: its timeout counts. */
  stage: "new" | "queued" | "running" | "reporting" = "new";
  text: ProvisionalText | undefined;
  readonly #host: JobHost;
  readonly #stopper = new Stopper();
  #definition: EffectDefinition | undefined;
  readonly #createdAtMs: number;
  #started = false;
  #handedBack = false;
  #reports = 0;
  #beganAtMs: number | undefined;
  #permits: (() => void)[] | undefined;
  #cancelTimeout: (() => void) | undefined;
  /** The report of a timeout or an uncaught exception, which the function's own late result has to follow. */
  #interruption: Promise<void> | undefined;

  constructor(host: JobHost, grant: Grant, nonce: string) {
    this.#host = host;
    this.grant = grant;
    this.nonce = nonce;
    this.address = addressOf(grant.session);
    this.attempt = grant.effect.attempt;
    this.#createdAtMs = monotonicMs(host.node.clock);
    this.renewedAtMs = this.#createdAtMs;
  }

  abort(reason: string): void {
    this.#stopper.stop(new DOMException(reason, "AbortError"));
  }

  /** Leaves an effect that still waits for its permit to another worker. */
  handBack(): void {
    if (this.stage !== "queued" || this.#stopper.stopped) return;
    this.#handedBack = true;
    this.abort("The node is stopping.");
  }

  halt(): void {
    this.#cancelTimeout?.();
    this.abort("The node is stopping.");
  }

  threw(error: unknown, rejection: boolean): void {
    const { session, effect } = this.grant;
    const { logger, observers } = this.#host.node;
    logger.error({ session, effect: effect.id, name: effect.name, err: error }, "An effect threw outside its promise");
    for (const observer of observers) observer.uncaught?.();
    // A promise that the effect does not wait for is no part of its work.
    if (!rejection) this.#interrupt("error", messageOf(error).slice(0, MESSAGE_LENGTH), "AbortError");
  }

  /** Never rejects. It stays pending for as long as the effect's function does. */
  async run(): Promise<void> {
    let outcome: Outcome | undefined;
    try {
      const found = this.#find();
      const definition = found instanceof Promise ? await found : found;
      if (!definition) return await this.#leaveToNewerCode();
      this.#definition = definition;
      if (definition.limit) await this.#queueForPermit(definition.limit);
      const timeoutMs = Math.min(toMs(definition.timeout ?? DEFAULT_TIMEOUT_MS, "The timeout"), MAX_TIMER_MS);
      this.stage = "running";
      this.#beganAtMs = definition.limit ? monotonicMs(this.#host.node.clock) : this.#createdAtMs;
      this.#cancelTimeout = this.#host.node.clock.after(timeoutMs, () =>
        this.#interrupt("timeout", `It timed out after ${timeoutMs} ms.`, "TimeoutError"),
      );
      outcome = await (this.grant.effect.unknown ? this.#reconcile(definition) : this.#perform(definition));
    } catch (error) {
      outcome = this.#thrown(error);
    }
    this.#endRunning();
    if (this.#interruption) await this.#interruption;
    if (outcome) await this.#report(outcome);
  }

  /** Giving an effect back does not count against it, as a lost lease would. A check has no such count, and no delay. */
  async #leaveToNewerCode(): Promise<void> {
    if (!this.grant.effect.unknown) await this.#report({ type: "returned", retryAfterMs: NEWER_CODE_WAIT_MS });
  }

  /** Reports now, without waiting for a function that may never return. */
  #interrupt(code: string, message: string, name: "TimeoutError" | "AbortError"): void {
    if (this.stage !== "running") return;
    this.#stopper.stop(new DOMException(message, name));
    this.#endRunning();
    this.#interruption = this.#report(this.#retryable({ code, message }, false)).then(() => this.#host.abandoned(this));
  }

  #endRunning(): void {
    this.stage = "reporting";
    this.#cancelTimeout?.();
    this.#cancelTimeout = undefined;
    for (const release of this.#permits?.splice(0) ?? []) release();
  }

  #find(): EffectDefinition | undefined | Promise<EffectDefinition | undefined> {
    const { effect } = this.grant;
    const pick = (definition: Awaited<ReturnType<NodeContext["definition"]>>): EffectDefinition | undefined => {
      if (!definition || writtenByNewer(definition, effect)) return undefined;
      const found = definition.kinds.get(effect.kind)?.effects[effect.name];
      if (!found) throw new EffectError(`The effect "${effect.name}" is no longer defined.`);
      return pickEffect(found, effect.input);
    };
    const found = this.#host.node.definition(this.address);
    return found instanceof Promise ? found.then(pick) : pick(found);
  }

  async #queueForPermit(limit: EffectLimit): Promise<void> {
    const { tenant } = this.address;
    this.stage = "queued";
    this.#host.slots.free(tenant);
    try {
      await this.#permit(limit);
    } finally {
      this.#host.slots.take(tenant);
    }
  }

  async #permit(limit: EffectLimit): Promise<() => void> {
    const { agent, tenant } = this.address;
    const name = limit.name ?? `${agent}.${this.grant.effect.kind}.${this.grant.effect.name}`;
    const release = await this.#host.node.ports.queue.permit(name, { ...limit, tenant }, this.#stopper.signal);
    if (this.stage === "reporting") release();
    else this.#permits = [...(this.#permits ?? []), release];
    return release;
  }

  async #perform(definition: EffectDefinition): Promise<Outcome | undefined> {
    const { effect, session, uid, fork } = this.grant;
    if (fork && effect.mode !== "read") {
      const message = "It was not done: this session is a fork, and a fork never acts.";
      return { type: "failed", error: { code: "fork", message } };
    }
    const context = this.#context(definition);
    if (effect.started === undefined) {
      if (definition.precondition) {
        const check = (): unknown => definition.precondition?.(effect.input, context);
        const verdict = await this.#call("precondition", context, check);
        const message = typeof verdict === "string" && verdict ? verdict : "Its precondition no longer holds.";
        if (verdict !== true) return { type: "failed", error: { code: "precondition", message } };
      }
      if (this.#stopper.stopped) this.#stopper.signal.throwIfAborted();
      const start = { op: "start", uid, effect: effect.id, attempt: this.attempt, nonce: this.nonce } as const;
      if (effect.gated && !(await deliver(this.#host, this.grant, () => this.#host.route(session, start))))
        return undefined;
    }
    this.#started = true;
    if (this.#stopper.stopped && (effect.mode === "once" || effect.started === undefined)) {
      return { type: "failed", error: { code: "cancelled", message: "It was stopped just before it began." } };
    }
    const result = await this.#call("run", context, () => {
      const returned = definition.run(effect.input, context);
      return isGenerator(returned) ? runToEnd(returned, this.#stopper) : returned;
    });
    // An async function can return a generator too.
    return outcomeOf(isGenerator(result) ? await runToEnd(result, this.#stopper) : result, effect.mode);
  }

  async #reconcile(definition: EffectDefinition): Promise<Outcome> {
    const { input, mode } = this.grant.effect;
    const context = this.#context(definition);
    const call = (): unknown => definition.reconcile?.(input, context);
    const found = (await this.#call("reconcile", context, call)) as Reconciled<unknown> | undefined;
    if (found?.outcome === "succeeded") return outcomeOf(found.output, mode);
    if (found?.outcome === "failed") return { type: "failed", error: { code: "failed", message: found.reason } };
    return { type: "checked", absent: found?.outcome === "absent", dedupes: definition.dedupes };
  }

  #call(phase: EffectCall["phase"], context: EffectContext, call: () => unknown): unknown {
    const { around } = this.#host;
    if (around.length === 0) return onBehalfOf(this, call);
    const about = { phase, effect: this.grant.effect, context, trace: this.grant.trace, grant: this.grant };
    const wrapped = around.reduceRight<() => Promise<unknown>>(
      (next, wrap) => () => wrap(about, next),
      async () => call(),
    );
    return onBehalfOf(this, wrapped);
  }

  #thrown(error: unknown): Outcome {
    const { effect, session } = this.grant;
    if (this.#handedBack && !effect.unknown) return { type: "returned" };
    const message = messageOf(error).slice(0, MESSAGE_LENGTH);
    // Only the effect's own function can know that nothing happened, and not about an earlier attempt that it never ran.
    if (!(error instanceof EffectError) || effect.unknown || (effect.started !== undefined && !this.#started)) {
      if (!this.#stopper.stopped)
        this.#host.node.logger.warn({ session, effect: effect.id, name: effect.name, err: error }, "An effect threw");
      return this.#retryable({ code: "error", message }, true);
    }
    const failure = { code: error.code, message, detail: error.detail };
    // A start that was already there is that of an earlier attempt, which left doubt. This error speaks only for this
    // attempt, so the action keeps its key and ends as a success or as unknown, never as a failure that may be made anew.
    const harmless = effect.started === undefined;
    if (!error.retry && (harmless || effect.mode === "read"))
      return { type: "failed", error: { ...failure, streamed: this.#partialText() } };
    return this.#retryable(failure, true, { harmless, retryAfterMs: error.retry?.afterMs });
  }

  #retryable(failure: EffectFailure, stopped: boolean, more?: { harmless: boolean; retryAfterMs?: number }): Outcome {
    if (this.grant.effect.unknown) return { type: "checked", absent: false };
    const attempts = this.#definition?.attempts ?? DEFAULT_ATTEMPTS;
    return { type: "error", error: { ...failure, streamed: this.#partialText() }, attempts, stopped, ...more };
  }

  #partialText(): string | undefined {
    return (this.#stopper.stopped && this.text?.main) || undefined;
  }

  async #report(outcome: Outcome): Promise<void> {
    const { effect, session, uid } = this.grant;
    const { attempt, nonce } = this;
    const { clock, observers } = this.#host.node;
    if (this.#beganAtMs !== undefined)
      for (const observer of observers) observer.effect?.(effect, outcome, monotonicMs(clock) - this.#beganAtMs);
    // A late result follows a report that was counted already.
    this.#beganAtMs = undefined;
    const check = effect.unknown !== undefined;
    const report = { uid, effect: effect.id, attempt, nonce, started: this.#started, check, outcome };
    const key = this.#started && effect.mode !== "read" ? runtimeKey(`${nonce}.${this.#reports++}`) : undefined;
    const grants = await deliver(this.#host, this.grant, () =>
      this.#host.route(session, { op: "finish", report, key, offer: this.#host.offer() }),
    );
    for (const grant of grants ?? []) this.#host.run(grant);
  }

  #context(definition: EffectDefinition): EffectContext {
    const context = contextOf(this.#host, this.grant, this.address, {
      stream: (text, channel) => {
        if (this.#stopper.stopped) return;
        this.text ??= new ProvisionalText(this.grant, definition, (notice) => {
          if (!this.#host.halted) this.#host.node.ports.bus.publish(this.grant.session, notice);
        });
        this.text.add(text, channel);
      },
      restartStream: () => this.text?.restart(),
      permit: (limit) => this.#permit(limit),
    });
    return this.#stopper.attach(context);
  }
}
