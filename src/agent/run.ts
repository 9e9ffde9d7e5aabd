import { z } from "zod";
import { type Caller, defineItem, type Step } from "../engine.ts";
import { memory } from "./memory.ts";

export { type Memory, memory, splitState } from "./memory.ts";

/** Why a run began. Features add their own types and fields. */
export interface Trigger {
  /** `person`, `event`, `start`, or a feature's own, such as `schedule`. */
  readonly type: string;
  readonly name?: string;
  readonly [detail: string]: unknown;
}

export interface Run {
  readonly id: string;
  readonly trigger: Trigger;
  /** Whom it acts for. */
  readonly as: Caller;
  readonly startedAt: number;
  readonly turns: number;
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly cost: number;
}

export interface RunEnd {
  /** `failed` is not the last word: a resumed run ends again. */
  readonly outcome: "completed" | "cancelled" | "failed" | "declined";
  /** The model's last words, or the reason for any other outcome. */
  readonly text?: string;
  /** The typed result of a task agent. */
  readonly result?: unknown;
}

/** On whose behalf a turn, and each action that it proposes, is done. */
export interface Authority {
  /** Whose rights and credentials it uses. */
  readonly as: Caller;
  readonly trigger: Trigger;
  /** Others whose messages or events led to it. `notRequester` bars them too. */
  readonly requestedBy?: readonly string[];
}

export interface LoopState {
  readonly run?: Run;
  /** What begins the next run, or joins this one. */
  readonly next?: { readonly trigger: Trigger; readonly as?: Caller };
  /** Whom the last run acted for, if not whoever started the session. */
  readonly as?: Caller;
  /** Everyone whose message led to the current work. */
  readonly askers?: readonly string[];
  /** The model has not seen some input from outside, or some results of its own calls. */
  readonly fresh?: true;
  readonly results?: true;
  /** The position at which the current model call was made: the last that it saw. */
  readonly saw?: number;
  /** The turn count at which the limit last began. */
  readonly turnsFrom?: number;
  /** Open items that hold the model, with the tool call that waits for each. */
  readonly holds?: Readonly<Record<string, { readonly call?: string; readonly skipped?: true }>>;
  /** How many tool calls and other items are open. */
  readonly open?: number;
  /** How many messages wait for the run to end, and their senders. */
  readonly queued?: number;
  readonly queuedAs?: Readonly<Record<string, Caller>>;
  /** Set within the step that cancels. */
  readonly cancelling?: true;
  /** The first position of the log that the model still reads. */
  readonly from?: number;
  /** A digest of the instructions and tools that were last put on record. */
  readonly setup?: string;
  readonly ending?: RunEnd;
  /** Why the run has failed or is paused. */
  readonly error?: { readonly code: string; readonly message: string };
  readonly result?: unknown;
}

const loopMemory = memory<LoopState>("loop", Object.freeze({}));

export const loop = {
  read: loopMemory.read,
  get: loopMemory.get,
  /** A step patches many times. Stored state is frozen, so one that is not is this step's own copy, and changes in place. */
  patch(step: Step, fields: LoopState): void {
    const current = loopMemory.get(step);
    if (Object.isFrozen(current)) loopMemory.set(step, Object.assign({}, current, fields));
    else Object.assign(current, fields);
  },
};

export function currentRun(step: Step): Run | undefined {
  return loop.get(step).run;
}

/** Whom the session's work is done for just now. */
export function actingAs(step: Step): Caller {
  const { run, as } = loop.get(step);
  return run?.as ?? as ?? step.startedBy;
}

/** The authority of the current turn, or of a workflow's run. */
export function authorityOf(step: Step): Authority {
  const { run, askers } = loop.get(step);
  return { as: actingAs(step), trigger: run?.trigger ?? { type: "event" }, requestedBy: askers };
}

/** What is prompted within this step, before or after this call, is a request with this authority. */
export function actFor(step: Step, { as, trigger, requestedBy }: Authority): void {
  loop.patch(step, { next: { trigger, as }, askers: requestedBy });
}

/** Whether this step has already prompted the model, as a task agent's start does. */
export function hasPrompted(step: Step): boolean {
  return loop.get(step).fresh === true;
}

/** Whether a tool call, or an item of the agent's own kinds, is open. */
export function hasOpenWork(step: Step): boolean {
  return Boolean(loop.get(step).open);
}

/** The ids of the open items that the model waits for, from a session's whole state. */
export function awaitedItems(state: unknown): string[] {
  return Object.entries(loop.read(state).holds ?? {}).flatMap(([id, { skipped }]) => (skipped ? [] : [id]));
}

/** The first position of the log that the model still reads. What came before has been compacted. */
export function contextStart(step: Step): number {
  return loop.get(step).from ?? 0;
}

/** Ends the current run once the model's other calls of this turn are done. */
export function endRun(step: Step, ending: RunEnd): void {
  loop.patch(step, { ending });
}

/** The list, per agent, of the runs that have ended. Operators read it. */
export const runsList = (agent: string): string => `runs:${agent}`;

const count = z.number();

/** The record of a run that has ended. It holds figures and ids, and no content. */
export const runItem = defineItem({
  kind: "run",
  data: z.object({
    agent: z.string(),
    run: z.string(),
    trigger: z.string(),
    triggerName: z.string().optional(),
    as: z.string(),
    outcome: z.string(),
    model: z.string(),
    version: count,
    startedAt: count,
    durationMs: count,
    turns: count,
    inputTokens: count,
    outputTokens: count,
    cost: count,
    /** What features add, such as the lessons and skills that it used. */
    used: z.record(z.string(), z.unknown()).optional(),
  }),
  views: { operator: ({ data }) => data },
  index: ({ data: { agent, ...summary } }) => [{ list: runsList(agent), audience: ["operator"], summary }],
});
