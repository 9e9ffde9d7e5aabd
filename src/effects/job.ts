import { sleep } from "../actors/clock.ts";
import { type Grant, type Notice, type Offer, type Route, runtimeKey } from "../actors/commands.ts";
import type { NodeContext } from "../actors/node.ts";
import { type Address, addressOf } from "../machines/address.ts";
import { toMs } from "../machines/duration.ts";
import { type EffectContext, type EffectDefinition, EffectError, pickEffect } from "../machines/effect.ts";
import type { Outcome } from "../machines/effect-rules.ts";
import { LIMITS } from "../machines/limits.ts";
import { messageOf, Problem } from "../machines/problem.ts";
import type { EffectRecord } from "../machines/records.ts";
import { seal } from "../machines/seal.ts";
import { writtenByNewer } from "../machines/upgrade.ts";
import { contextOf, type Surroundings } from "./context.ts";
import { Stopper } from "./stopper.ts";

const DEFAULT_TIMEOUT_MS = 300_000;
const DEFAULT_ATTEMPTS = 4;
const MAX_TIMER_MS = 2 ** 31 - 1;
const MESSAGE_LENGTH = 4_000;
/** How long a worker keeps trying to reach an owner with a start or a result. */
const DELIVERY_TRIES = 600;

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

export interface Workplace extends Surroundings {
  readonly route: Route;
  readonly around: readonly AroundEffect[];
  readonly halted: boolean;
  /** A job that waits for a permit gives its place to others meanwhile. */
  waiting(delta: 1 | -1): void;
  offer(): Offer | undefined;
  run(grant: Grant): void;
}

/** One attempt at an effect: permit, precondition, committed start, the call itself, and its report. */
export class Job {
  readonly grant: Grant;
  readonly nonce: string;
  readonly attempt: number;
  heardAt: number;
  readonly #place: Workplace;
  readonly #address: Address;
  readonly #stopper = new Stopper();
  #definition: EffectDefinition | undefined;
  #started = false;
  #reports = 0;
  #streamed = "";
  #cancelTimeout: (() => void) | undefined;

  constructor(place: Workplace, grant: Grant, nonce: string) {
    this.#place = place;
    this.grant = grant;
    this.nonce = nonce;
    this.#address = addressOf(grant.session);
    this.attempt = grant.effect.attempt;
    this.heardAt = place.node.clock.now();
  }

  abort(reason: string): void {
    this.#stopper.stop(new DOMException(reason, "AbortError"));
  }

  abandon(): void {
    this.#cancelTimeout?.();
    this.abort("The node is stopping.");
  }

  /** Sends the text so far, for a watcher who has just joined. */
  replay(): void {
    if (this.#streamed !== "") this.#show(0, this.#streamed);
  }

  /** Never rejects. */
  async run(): Promise<void> {
    let release: (() => void) | undefined;
    let timedOut: Promise<void> | undefined;
    let outcome: Outcome | undefined;
    try {
      const found = this.#find();
      const definition = found instanceof Promise ? await found : found;
      // A node with older code leaves the effect for its lease to run out, and a newer node to take.
      if (!definition) return;
      this.#definition = definition;
      if (definition.limit) release = await this.#permit(definition.limit);
      const timeoutMs = Math.min(toMs(definition.timeout ?? DEFAULT_TIMEOUT_MS, "The timeout"), MAX_TIMER_MS);
      this.#cancelTimeout = this.#place.node.clock.after(timeoutMs, () => {
        const message = `It timed out after ${timeoutMs} ms.`;
        this.#stopper.stop(new DOMException(message, "TimeoutError"));
        release?.();
        timedOut = this.#report(this.#trouble("timeout", message, false));
      });
      outcome = await (this.grant.effect.unknown ? this.#reconcile(definition) : this.#perform(definition));
    } catch (error) {
      outcome = this.#thrown(error);
    }
    this.#cancelTimeout?.();
    this.#cancelTimeout = undefined;
    if (timedOut) await timedOut;
    else release?.();
    if (outcome) await this.#report(outcome);
  }

  #find(): EffectDefinition | undefined | Promise<EffectDefinition | undefined> {
    const { effect } = this.grant;
    const pick = (definition: Awaited<ReturnType<NodeContext["definition"]>>): EffectDefinition | undefined => {
      if (!definition || writtenByNewer(definition, effect)) return undefined;
      const found = definition.kinds.get(effect.kind)?.effects[effect.name];
      if (!found) throw new EffectError(`The effect "${effect.name}" is no longer defined.`);
      return pickEffect(found, effect.input);
    };
    const found = this.#place.node.definition(this.#address);
    return found instanceof Promise ? found.then(pick) : pick(found);
  }

  async #permit(limit: NonNullable<EffectDefinition["limit"]>): Promise<() => void> {
    const { kind, name } = this.grant.effect;
    this.#place.waiting(1);
    try {
      const shared = limit.name ?? `${this.#address.agent}.${kind}.${name}`;
      return await this.#place.node.ports.queue.permit(
        shared,
        { ...limit, tenant: this.#address.tenant },
        this.#stopper.signal,
      );
    } finally {
      this.#place.waiting(-1);
    }
  }

  async #perform(definition: EffectDefinition): Promise<Outcome | undefined> {
    const { effect, session } = this.grant;
    if (this.grant.fork && effect.mode !== "read") {
      const message = "It was not done: this session is a fork, and a fork never acts.";
      return { type: "failed", error: { code: "fork", message } };
    }
    const context = this.#context();
    if (effect.started === undefined) {
      if (definition.precondition) {
        const verdict = await this.#call("precondition", context, () =>
          definition.precondition?.(effect.input, context),
        );
        const message = typeof verdict === "string" && verdict ? verdict : "Its precondition no longer holds.";
        if (verdict !== true) return { type: "failed", error: { code: "precondition", message } };
      }
      if (this.#stopper.stopped) this.#stopper.signal.throwIfAborted();
      const start = {
        op: "start",
        uid: this.grant.uid,
        effect: effect.id,
        attempt: this.attempt,
        nonce: this.nonce,
      } as const;
      if (effect.gated && !(await this.#insist(() => this.#place.route(session, start)))) return undefined;
    }
    this.#started = true;
    if (this.#stopper.stopped && (effect.mode === "once" || effect.started === undefined)) {
      return { type: "failed", error: { code: "cancelled", message: "It was stopped just before it began." } };
    }
    return succeeded(await this.#call("run", context, () => definition.run(effect.input, context)));
  }

  async #reconcile(definition: EffectDefinition): Promise<Outcome> {
    const context = this.#context();
    const call = (): unknown => definition.reconcile?.(this.grant.effect.input, context);
    const found = (await this.#call("reconcile", context, call)) as
      | Awaited<ReturnType<NonNullable<EffectDefinition["reconcile"]>>>
      | undefined;
    if (found?.outcome === "succeeded") return succeeded(found.output);
    if (found?.outcome === "failed") return { type: "failed", error: { code: "failed", message: found.reason } };
    return { type: "checked", absent: found?.outcome === "absent", dedupes: definition.dedupes };
  }

  #call(phase: EffectCall["phase"], context: EffectContext, call: () => unknown): unknown {
    const { around } = this.#place;
    if (around.length === 0) return call();
    const about = { phase, effect: this.grant.effect, context, trace: this.grant.trace, grant: this.grant };
    return around.reduceRight<() => Promise<unknown>>(
      (next, wrap) => () => wrap(about, next),
      async () => call(),
    )();
  }

  #thrown(error: unknown): Outcome {
    const { effect, session } = this.grant;
    const message = messageOf(error).slice(0, MESSAGE_LENGTH);
    // Only the effect's own function can know that nothing happened, and not about an earlier attempt that it never ran.
    if (!(error instanceof EffectError) || effect.unknown || (effect.started !== undefined && !this.#started)) {
      if (!this.#stopper.stopped)
        this.#place.node.logger.warn({ session, effect: effect.id, name: effect.name, err: error }, "An effect threw");
      return this.#trouble("error", message, true);
    }
    if (!error.retry) return { type: "failed", error: { code: error.code, message, streamed: this.#partial() } };
    return {
      ...this.#trouble(error.code, message, true),
      // A start that was already there is that of an earlier attempt, which left doubt.
      harmless: effect.started === undefined,
      retryAfterMs: error.retry.afterMs,
    } as Outcome;
  }

  #trouble(code: string, message: string, stopped: boolean): Outcome {
    if (this.grant.effect.unknown) return { type: "checked", absent: false };
    const attempts = this.#definition?.attempts ?? DEFAULT_ATTEMPTS;
    return { type: "error", error: { code, message, streamed: this.#partial() }, attempts, stopped };
  }

  #partial(): string | undefined {
    return this.#stopper.stopped && this.#streamed !== "" ? this.#streamed : undefined;
  }

  async #report(outcome: Outcome): Promise<void> {
    const { effect, session } = this.grant;
    const check = effect.unknown !== undefined;
    const report = {
      uid: this.grant.uid,
      effect: effect.id,
      attempt: this.attempt,
      nonce: this.nonce,
      started: this.#started,
      check,
      outcome,
    };
    const key = this.#started && effect.mode !== "read" ? runtimeKey(`${this.nonce}.${this.#reports++}`) : undefined;
    const grants = await this.#insist(() =>
      this.#place.route(session, { op: "finish", report, key, offer: this.#place.offer() }),
    );
    for (const grant of grants ?? []) this.#place.run(grant);
  }

  /** Repeats a request to the owner while it may yet succeed. Undefined when it gave up. */
  async #insist<T>(request: () => Promise<T>): Promise<T | undefined> {
    const { node } = this.#place;
    for (let tries = 0; tries < DELIVERY_TRIES && !this.#place.halted; tries++) {
      try {
        return await request();
      } catch (error) {
        if (!(error instanceof Problem) || error.status < 429) break;
        await sleep(node.clock, Math.min(50 * 2 ** tries, 1_000));
      }
    }
    if (!this.#place.halted)
      node.logger.warn(
        { session: this.grant.session, effect: this.grant.effect.id },
        "An effect's owner was not reached",
      );
    return undefined;
  }

  #context(): EffectContext {
    const stream = (text: string): void => {
      if (text === "" || this.#stopper.stopped || this.#streamed.length > LIMITS.resultBytes) return;
      this.#show(this.#streamed.length, text);
      this.#streamed += text;
    };
    return this.#stopper.attach(contextOf(this.#place, this.grant, this.#address, stream));
  }

  #show(offset: number, text: string): void {
    const to = this.#definition?.streamsTo;
    const { session, effect } = this.grant;
    if (!to || this.#place.halted) return;
    const notice: Notice = { effect: effect.id, item: effect.item, attempt: this.attempt, offset, text, to };
    this.#place.node.ports.bus.publish(session, notice);
  }
}

/** An output that cannot be stored throws, and so counts as an unexplained failure of something that ran. */
function succeeded(result: unknown): Outcome {
  const output = seal(result, 4);
  if (typeof output === "object" || typeof output === "string") {
    const { length } = typeof output === "string" ? output : JSON.stringify(output);
    if (length > LIMITS.resultBytes)
      throw new Error(`Its result is ${length} bytes, and the limit is ${LIMITS.resultBytes}.`);
  }
  return { type: "succeeded", output };
}
