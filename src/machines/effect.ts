import type { z } from "zod";
import type { Address } from "./address.ts";
import { type Duration, toMs } from "./duration.ts";
import type { Gateway } from "./gateway.ts";
import { DefinitionError } from "./problem.ts";
import type { Cause, EffectMode } from "./records.ts";
import { checkOptions, optionsOf } from "./strict-options.ts";

export interface LogRecord {
  readonly seq: number;
  readonly value: unknown;
}

export interface EffectContext extends Cause {
  /** The same on every attempt, and on no other effect. Pass it to the outside system. */
  readonly idempotencyKey: string;
  /** Aborts on a cancel or a timeout, and for a `read` also when another worker has taken over. */
  readonly signal: AbortSignal;
  readonly attempt: number;
  readonly address: Address;
  readonly effect: string;
  readonly item: string;
  /** The journal position that asked for the effect. */
  readonly seq: number;
  readonly runtime: Gateway;
  /** Shows provisional text to the watchers who hold one of `streamsTo`, or one of the roles of the named channel. */
  stream(text: string, channel?: string): void;
  /** Withdraws all that this attempt has streamed, on every channel. */
  restartStream(): void;
  /** Waits for a permit under a limit that holds across every node. Release it early, or it ends with the attempt. */
  permit(limit: EffectLimit & { readonly name: string }): Promise<() => void>;
  /** Publishes an event of this session for integrations. A retry of the effect repeats its id, not the event. */
  emit(type: string, data?: unknown): Promise<void>;
  /** What `step.log` recorded, from a position up to `seq`. */
  log(fromSeq?: number): Promise<readonly LogRecord[]>;
}

/** What the outside system says about an unknown outcome. `absent` means that it has no record of the action. */
export type Reconciled<Output> =
  | { readonly outcome: "succeeded"; readonly output: Output }
  | { readonly outcome: "failed"; readonly reason: string }
  | { readonly outcome: "absent" };

export interface EffectLimit {
  readonly name?: string;
  readonly concurrency?: number;
  readonly perSecond?: number;
}

export interface EffectOptions {
  /** What happens after a crash, a timeout or an unexplained throw. The default is `once`. */
  readonly effect?: EffectMode;
  /** The default is five minutes. */
  readonly timeout?: Duration;
  /** How often a retryable failure is tried in all. The default is 4. */
  readonly attempts?: number;
  readonly queue?: string;
  /** Holds across every node, for all effects that share its name. */
  readonly limit?: EffectLimit;
  /** The outside system never acts twice on one `idempotencyKey`, so `absent` from `reconcile` is final. */
  readonly dedupes?: boolean;
  /** Commit the start of a `read` effect too, so that a fact stored before then stops it. */
  readonly gated?: boolean;
  /** The session counts as settled while it runs. */
  readonly background?: boolean;
  /** The roles that see what it passes to `stream`. */
  readonly streamsTo?: readonly string[];
  /** Further streams by name, each with the roles that see it. They need `streamsTo` as well. */
  readonly channels?: Readonly<Record<string, readonly string[]>>;
}

export interface EffectDefinition<Input = unknown, Output = unknown> extends EffectOptions {
  /** A generator is run to its end, and the last value that it gives is the result. */
  run(input: Input, context: EffectContext): Output | Promise<Output>;
  /** Rereads the world just before the start. Anything but `true` stops the effect; text gives the reason. */
  precondition?(input: Input, context: EffectContext): boolean | string | Promise<boolean | string>;
  /** Text by which an operator can look up an unknown outcome, such as an order's number. Operators see it, so no content. */
  reference?(input: Input): string;
  /** Asks the outside system what became of an unknown outcome. */
  reconcile?(input: Input, context: EffectContext): Reconciled<Output> | Promise<Reconciled<Output>>;
}

/** An effect whose definition depends on its input, as a tool call's does on the tool. `pick` must be pure. */
export interface EffectFamily<Input = unknown, Output = unknown> {
  pick(input: Input): EffectDefinition<Input, Output>;
  /** The named queues that its members use. */
  readonly queues?: readonly string[];
}

export type Effect<Input = unknown, Output = unknown> = EffectDefinition<Input, Output> | EffectFamily<Input, Output>;
export type Effects = Readonly<Record<string, Effect>>;

/** Why an effect ended without a result. */
export interface EffectFailure {
  /** `failed`, `precondition`, `cancelled`, `timeout`, `error`, `lost`, or the code of a thrown `EffectError`. */
  readonly code: string;
  readonly message: string;
  /** The text that it had streamed when it was cancelled. */
  readonly streamed?: string;
  /** The `detail` of a thrown `EffectError`. */
  readonly detail?: unknown;
}

/** Thrown by an effect that knows nothing happened. It fails at once, unless `retry` is set. */
export class EffectError extends Error {
  override readonly name: string = "EffectError";
  readonly code: string;
  readonly retry: { readonly afterMs?: number } | undefined;
  /** A little JSON that is journalled with the failure, where only auditors read it. */
  readonly detail: unknown;

  constructor(
    message: string,
    options: { code?: string; retry?: { afterMs?: number }; detail?: unknown; cause?: unknown } = {},
  ) {
    super(message, { cause: options.cause });
    this.code = options.code ?? "failed";
    this.retry = options.retry;
    this.detail = options.detail;
  }
}

export const EFFECT_OPTIONS = optionsOf<EffectDefinition & { input: unknown }>({
  input: true,
  run: true,
  precondition: true,
  reconcile: true,
  reference: true,
  effect: true,
  timeout: true,
  attempts: true,
  queue: true,
  limit: true,
  dedupes: true,
  gated: true,
  background: true,
  streamsTo: true,
  channels: true,
});

/** Declares outside work, with its input typed by a schema. */
export function defineEffect<Schema extends z.ZodType, Output>(
  definition: { readonly input: Schema } & EffectDefinition<z.output<Schema>, Output>,
): EffectDefinition<z.output<Schema>, Output> {
  checkOptions("An effect", definition, EFFECT_OPTIONS);
  checkEffect("An effect", definition);
  return definition;
}

export function checkEffect(owner: string, definition: EffectOptions & { readonly run?: unknown }): void {
  if (typeof definition.run !== "function") throw new DefinitionError(`${owner} needs a \`run\` function.`);
  if (!["read", "idempotent", "once", undefined].includes(definition.effect)) {
    throw new DefinitionError(`${owner} has effect "${definition.effect}". Use "read", "idempotent" or "once".`);
  }
  if (definition.timeout !== undefined) toMs(definition.timeout, `${owner}: the timeout`);
}

export function pickEffect(effect: Effect, input: unknown): EffectDefinition {
  return "pick" in effect ? effect.pick(input) : effect;
}
