/** What handlers and features may know of a run, and the record that it leaves. */
import { z } from "zod";
import { type Caller, defineItem, type Step } from "./engine.ts";
import { anyArrivals, arrivalsOf } from "./loop/arrivals.ts";
import { type Authority, loop, type Run, type RunEnd } from "./loop/state.ts";

export type { Authority, Run, RunEnd, Trigger } from "./loop/state.ts";
export { type Memory, memory, splitState } from "./memory.ts";

/**
 * The run under way, if there is one.
 *
 * @example
 * const unattended = currentRun(step)?.trigger.type === "schedule";
 */
export function currentRun(step: Step): Run | undefined {
  return loop.get(step).run;
}

/** The run under way, from a session's whole state. */
export function runIn(state: unknown): Run | undefined {
  return loop.read(state).run;
}

/**
 * The authority of the current turn, or of a workflow's run. Between runs it is the starter's.
 *
 * @example
 * const personAsks = authorityOf(step).trigger.type === "person";
 */
export function authorityOf(step: Step): Authority {
  const { authority, run } = loop.get(step);
  return authority ?? { as: run?.as ?? step.startedBy, trigger: run?.trigger ?? { type: "event" } };
}

/** Whom the session's work is done for just now. */
export function actingAs(step: Step): Caller {
  return authorityOf(step).as;
}

/** What is prompted within this step, before or after this call, is a request with this authority. */
export function actFor(step: Step, authority: Authority): void {
  arrivalsOf(step).assigned = authority;
}

/** Whether this step has already prompted the model, as a task agent's start does. */
export function hasPrompted(step: Step): boolean {
  return Boolean(anyArrivals(step)?.inputs.length);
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

/** The same from a session's whole state. Undefined if nothing has been compacted. */
export function contextStartIn(state: unknown): number | undefined {
  return loop.read(state).from;
}

/** Ends the current run, unless the model has first to see new input or the outcome of a call. */
export function endRun(step: Step, ending: RunEnd): void {
  loop.patch(step, { ending });
}

/** The state of a fork made at this position, in which all that was asked for until then acts for `maker`. */
export function forkedState(state: object, at: number, maker: Caller): object {
  const { run, authority, ...rest } = loop.read(state);
  const $loop = {
    ...rest,
    run: run && { ...run, as: maker },
    authority: authority && { ...authority, as: maker },
    forkedAt: at,
  };
  return { ...state, $loop };
}

/** The list, per agent, of the runs that have ended. Operators read it. */
export const runsList = (agent: string): string => `runs:${agent}`;

const count = z.number();

/** The one record of a run. It holds figures and ids, and no content. A run that is resumed updates it. */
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
