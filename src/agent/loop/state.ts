/** What the run loop stores in a session. Only the loop reads it; features use the accessors in `run.ts`. */
import type { Caller, Step } from "../engine.ts";
import { memory } from "../memory.ts";

/** Why a run or a turn began. Features add their own types and fields. */
export interface Trigger {
  /** `person`, `event`, `start`, or a feature's own, such as `schedule`. */
  readonly type: string;
  readonly name?: string;
  readonly [detail: string]: unknown;
}

/** On whose behalf a turn, and each action that it proposes, is done. */
export interface Authority {
  /** Whose rights and credentials it uses. */
  readonly as: Caller;
  readonly trigger: Trigger;
  /** Others whose messages or events led to it. `notRequester` bars them too. */
  readonly requestedBy?: readonly string[];
  /** The caller was no member of the session when they asked, so no change of members ends this authority. */
  readonly outsider?: true;
}

export interface Run {
  readonly id: string;
  /** Why it began, and for whom. A later turn may answer someone else: see `authorityOf`. */
  readonly trigger: Trigger;
  readonly as: Caller;
  readonly startedAt: number;
  readonly turns: number;
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly cost: number;
  /** The model that last answered, if that was not the agent's first choice. */
  readonly model?: string;
  /** The item that records it, once it has failed. */
  readonly record?: string;
}

export interface RunEnd {
  /** `failed` is not the last word: a resumed run ends again. */
  readonly outcome: "completed" | "cancelled" | "failed" | "declined";
  /** The model's last words, or the reason for any other outcome. */
  readonly text?: string;
  /** The typed result of a task agent. */
  readonly result?: unknown;
}

/** An open item that the model waits for, with the tool call whose result it will give. */
export interface Hold {
  readonly call?: string;
  readonly skipped?: true;
}

/** The run under way, and what its next turn is owed. */
interface Progress {
  readonly run?: Run;
  /** Whom the current or the next turn answers. Left out while that is the run's own caller and trigger. */
  readonly authority?: Authority;
  /** What the log holds that no turn has seen. All of it belongs to `authority`; other senders' input waits. */
  readonly unseen?: "input" | "results";
  /** Whose request was given up before it was answered. It is closed in the log before anyone else's turn. */
  readonly abandonedBy?: string;
  /** How many inputs wait for a turn of their own. */
  readonly waiting?: number;
  /** The turn count at which the limit last began. */
  readonly turnsFrom?: number;
  /** How the model means to end the run. It stands only if nothing is unseen or undecided. */
  readonly ending?: RunEnd;
  /** Why the run has failed. */
  readonly error?: { readonly code: string; readonly message: string };
  readonly result?: unknown;
}

/** The session's open items. */
interface OpenWork {
  /** How many tool calls and other items are open. */
  readonly open?: number;
  readonly holds?: Readonly<Record<string, Hold>>;
  /** The call that returned an open item, unless that call was simply the starter's. */
  readonly returnedBy?: Readonly<Record<string, string>>;
  /** Those, other than the starter, whose requests have added items that are open. */
  readonly requesters?: Readonly<Record<string, Authority>>;
  /** In a fork, the last position of its source. What was asked for up to there acts for the fork's maker. */
  readonly forkedAt?: number;
}

/** What the model has been shown. */
interface Context {
  /** The position at which the current model call was made: the last that it saw. */
  readonly saw?: number;
  /** The first position of the log that the model still reads. */
  readonly from?: number;
  /** A digest of the instructions and tools that were last put on record. */
  readonly setup?: string;
}

export interface LoopState extends Progress, OpenWork, Context {
  /** Left out by release 0.1.0. */
  readonly format?: 2;
  /** The senders of messages that release 0.1.0 queued, until those have joined the queue of waiting input. */
  readonly queuedAs?: Readonly<Record<string, Caller>>;
}

interface Format1 extends LoopState {
  readonly next?: { readonly trigger: Trigger; readonly as?: Caller };
  readonly as?: Caller;
  readonly askers?: readonly string[];
  readonly fresh?: true;
  readonly results?: true;
  readonly queued?: number;
}

function fromFormat1({ next, as, askers, fresh, results, queued, ...kept }: Format1): LoopState {
  const caller = kept.run?.as ?? next?.as;
  const trigger = kept.run?.trigger ?? next?.trigger;
  return Object.freeze({
    ...kept,
    format: 2,
    authority: caller && trigger && { as: caller, trigger, requestedBy: askers },
    unseen: fresh ? "input" : results && "results",
  });
}

const stored = memory<LoopState>("loop", Object.freeze({ format: 2 }));

function read(state: unknown): LoopState {
  const found = stored.read(state);
  return found.format ? found : fromFormat1(found);
}

export const loop = {
  read,
  get: (step: Step): LoopState => read(step.state),
  /** A step patches many times. Stored state is frozen, so one that is not is this step's own copy, and changes in place. */
  patch(step: Step, fields: LoopState): void {
    const current = read(step.state);
    if (Object.isFrozen(current)) stored.set(step, Object.assign({}, current, fields));
    else Object.assign(current, fields);
  },
};
