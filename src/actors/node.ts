import type { Address } from "../machines/address.ts";
import type { Outcome } from "../machines/effect-rules.ts";
import type { Logger } from "../machines/logger.ts";
import type { EffectRecord, Head, JournalEntry, SendRecord } from "../machines/records.ts";
import type { SessionDefinition } from "../machines/session.ts";
import type { Verdict } from "../store/store.ts";
import type { Clock } from "./clock.ts";
import type { Grant } from "./commands.ts";
import type { Ports } from "./ports.ts";
import type { EffectRef } from "./queue.ts";
import type { Archive } from "./transfer.ts";

export type { Logger };

export interface Tuning {
  /** How long a worker may stay silent before its effect counts as lost. */
  readonly leaseMs: number;
  /** How often the store is asked for sleeping sessions that are due. */
  readonly pollMs: number;
  /** How long an idle session stays in memory, and how many may. */
  readonly idleMs: number;
  readonly maxAwake: number;
  /** Effects that one worker runs at once. */
  readonly capacity: number;
  /** Reads a session back from the store before every command, so that tests prove that storage holds everything. */
  readonly reloadAlways: boolean;
}

export const DEFAULT_TUNING: Tuning = {
  leaseMs: 3_000,
  pollMs: 250,
  idleMs: 60_000,
  maxAwake: 10_000,
  capacity: 4_096,
  reloadAlways: false,
};

/** An attempt at an effect whose function may still be running. */
export interface RunningAttempt {
  readonly attempt: number;
  readonly nonce: string;
}

/** This node's worker, as its actors see it. */
export interface LocalWorker {
  /** Runs the effect here if there is room. */
  tryRun(grant: Grant): boolean;
  running(ref: EffectRef): readonly RunningAttempt[];
  /** Saves the worker from reading back what was just committed. */
  committed(uid: string, entry: JournalEntry, bytes: number): void;
}

/** Hooks for metrics and traces. They must not throw. */
export interface Observer {
  /** A group commit has its verdicts. */
  commit?(sessions: number, durationMs: number, verdicts: readonly Verdict[]): void;
  /** An attempt at an effect has an outcome. The duration leaves out any wait for its permit. */
  effect?(effect: EffectRecord, outcome: Outcome, durationMs: number): void;
  /** A journal entry is on disk. */
  entry?(
    address: Address,
    entry: JournalEntry,
    within: { readonly uid: string; readonly head: Head; readonly before?: Head },
  ): void;
  /** Code that an effect set going has thrown outside the effect's promise. */
  uncaught?(): void;
  /** A send is about to leave. Returns the trace context that its receiver continues. */
  send?(send: SendRecord): string | undefined;
}

/** What the actors of one node share. */
export interface NodeContext {
  readonly ports: Ports;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly tuning: Tuning;
  readonly observers: readonly Observer[];
  readonly worker: LocalWorker | undefined;
  /** Set after the store was restored from a backup: runs that began before this time may have acted already. */
  readonly restoredAt?: number;
  /** A random token of letters, digits, `_` and `-`. */
  token(): string;
  /** A promise only for agents that are defined at run time. */
  definition(address: Address): SessionDefinition | Promise<SessionDefinition | undefined>;
  /** Whether the definition comes from the app's code, and so cannot change while the node runs. */
  isFixed(definition: SessionDefinition): boolean;
  /** Delivers a send from the outbox; rejects with the receiver's `Problem`. */
  deliver(send: SendRecord): Promise<unknown>;
  archive(): Archive | undefined;
}
