/** Why a session is paused. Several causes may hold at once, and the session goes on when the last is lifted. */
import type { Step } from "./engine.ts";
import { memory } from "./memory.ts";

export interface PauseCause {
  readonly code: string;
  /** For the people in the session. */
  readonly message: string;
}

/** The cause of a pause that somebody asked for with the `pause` event. */
export const ON_REQUEST: PauseCause = { code: "requested", message: "Somebody has paused it." };

const causes = memory<readonly PauseCause[] | undefined>("pauses", undefined);

/** The steps whose `pause` event was raised by `pauseRun`, and so is nobody's request. */
const pausedForCause = new WeakSet<Step>();

/** Whether somebody's own `pause` holds, which only a `resume` lifts. */
export function isPausedOnRequest(state: unknown): boolean {
  return causes.read(state)?.some(({ code }) => code === ON_REQUEST.code) ?? false;
}

/** The oldest cause that still holds, from a session's whole state. While there is one, the gate starts no action. */
export function pauseOf(state: unknown): PauseCause | undefined {
  return causes.read(state)?.[0];
}

/**
 * Pauses an agent or a workflow until `resumeRun` names the same code, or a person resumes it.
 *
 * @example
 * pauseRun(step, { code: "maintenance", message: "The ledger is closed until midnight." });
 */
export function pauseRun(step: Step, cause: PauseCause): void {
  // Release 0.1.0 stored no cause for a pause on request.
  const held = causes.get(step) ?? (step.chartState === "paused" ? [ON_REQUEST] : []);
  pausedForCause.add(step);
  causes.set(step, [...held.filter(({ code }) => code !== cause.code), cause]);
  if (held.length === 0) step.raise({ type: "pause" });
}

/** Lifts one cause of a pause, if it holds. */
export function resumeRun(step: Step, code: string): void {
  const held = causes.get(step) ?? [];
  const left = held.filter((cause) => cause.code !== code);
  if (left.length === held.length) return;
  causes.set(step, left.length > 0 ? left : undefined);
  // A run that had failed before the pause stays failed.
  if (left.length === 0 && step.chartState !== "failed") step.raise({ type: "resume" });
}

/** Records the cause of a pause that the session's chart has entered by itself. */
export function notePause(step: Step, cause: PauseCause): void {
  if (!causes.get(step)) causes.set(step, [cause]);
}

export function clearPause(step: Step): void {
  if (causes.get(step)) causes.set(step, undefined);
}

/** The handlers that agents and workflows chain before their own. */
export const pauseHandlers = {
  pause(step: Step): void {
    if (pausedForCause.has(step) || isPausedOnRequest(step.state)) return;
    causes.set(step, [...(causes.get(step) ?? []), ON_REQUEST]);
  },
  resume: clearPause,
  cancel: clearPause,
};
