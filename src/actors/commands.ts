/** What can be asked of a session's actor. All of it is JSON, because the asker may be on another node. */
import type { Outcome } from "../machines/effect-rules.ts";
import type { Page, Receipt, SessionView } from "../machines/gateway.ts";
import type { ProblemData } from "../machines/problem.ts";
import type { Caller, EffectRecord, EventInput, InboxRecord, Sender, Start, StoredEvent } from "../machines/records.ts";
import { digest } from "../store/packing.ts";
import type { SessionDump } from "./transfer.ts";

/** An effect, leased to one worker. */
export interface Grant {
  readonly session: string;
  readonly uid: string;
  readonly effect: EffectRecord;
  readonly fork?: true;
  /**
   * Names the loading of the session that made this grant, unless the session was born in it. A store that is restored
   * from a backup reuses positions, so what a worker cached under one loading says nothing about another.
   */
  readonly loading?: string;
  /** The run that the session is in, which `trace` belongs to. The effect may come from an earlier one. */
  readonly run?: string;
  readonly trace?: string;
}

/** A worker's offer to run whatever its result leads to. */
export interface Offer {
  readonly worker: string;
  readonly queues: readonly string[];
}

export interface Report {
  /** Tells the session from an erased one of the same name, whose effects had the same ids. */
  readonly uid: string;
  readonly effect: string;
  readonly attempt: number;
  readonly nonce: string;
  /** Whether the worker had leave to run the effect's function. */
  readonly started: boolean;
  /** It comes from `reconcile`. */
  readonly check: boolean;
  readonly outcome: Outcome;
}

/** Asks, with an event, for the caller's settled view. An answer without one says only that the event is stored. */
export interface Look {
  readonly page: Page;
  readonly settleMs: number;
}

interface Exchanges {
  event: [
    {
      readonly caller: Caller;
      readonly event?: EventInput;
      readonly topic?: string;
      readonly key?: string;
      readonly start?: Start;
      readonly trace?: string;
      readonly look?: Look;
    },
    Receipt & { readonly view?: SessionView },
  ];
  enqueue: [{ readonly message: InboxRecord }, null];
  view: [
    { readonly caller: Caller; readonly page: Page; readonly as?: string; readonly settleMs?: number },
    SessionView,
  ];
  note: [{ readonly event: StoredEvent }, null];
  take: [{ readonly effect: string; readonly worker: string }, Grant | null];
  start: [{ readonly uid: string; readonly effect: string; readonly attempt: number; readonly nonce: string }, boolean];
  renew: [
    { readonly uid: string; readonly effect: string; readonly attempt: number; readonly worker: string },
    boolean,
  ];
  finish: [{ readonly report: Report; readonly key?: string; readonly offer?: Offer }, readonly Grant[]];
  /** Has the workers that are streaming send their text so far again. */
  replay: [object, null];
  /** Fires what is due. */
  tick: [object, null];
  sent: [{ readonly send: string; readonly problem?: ProblemData }, null];
  dump: [object, SessionDump];
  restore: [{ readonly dump: SessionDump }, null];
  /** With `seq`, it is refused if the session has moved past that position. */
  erase: [{ readonly seq?: number }, null];
  /** Moves the session to the archive, unless it has changed since `seq` or has work in flight. */
  archive: [{ readonly seq: number }, boolean];
}

export type Op = keyof Exchanges;
export type CommandOf<O extends Op> = { readonly op: O } & Exchanges[O][0];
export type Command = { [O in Op]: CommandOf<O> }[Op];
export type Answer<C extends Command> = Exchanges[C["op"]][1];

export type Route = <C extends Command>(session: string, command: C) => Promise<Answer<C>>;

/** From an owner to the worker that holds an effect. */
export interface WorkerSignal {
  readonly op: "abort" | "replay";
  /** Names the attempt to abort. */
  readonly attempt?: number;
  readonly session: string;
  readonly effect: string;
}

/** What a session's watchers hear on the bus. */
export type Notice =
  | { readonly seq: number }
  | { readonly erased: true }
  | {
      readonly effect: string;
      readonly item: string;
      readonly attempt: number;
      /** How often this attempt has withdrawn all that it had streamed. */
      readonly restarts?: number;
      /** Left out for the main text. */
      readonly channel?: string;
      readonly offset: number;
      readonly text: string;
      readonly to: readonly string[];
    };

/** A caller's key counts only for that sender and source, so nobody can use up another's. */
export function callerKey(sender: Sender & { readonly system?: true }, key: string, source = ""): string {
  return `k${digest(JSON.stringify([sender.system ? "" : sender.sub, source, key]))}`;
}

/** The runtime's own keys are unique by construction, and no caller's key can equal one. */
export function runtimeKey(key: string): string {
  return `k.${key}`;
}
