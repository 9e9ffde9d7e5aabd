/**
 * The run loop. Whenever a step is quiet, `signalOf` says what holds for the session, and the chart says what follows
 * from that in each state. People send `pause`, `resume` and `cancel`.
 */
import { z } from "zod";
import type { EventDefinitions } from "../engine.ts";
import type { ToolCall } from "../tool-call.ts";
import type { WaitingInput } from "./input-queue.ts";
import { type LoopState, loop } from "./state.ts";

const internal = { from: [] };

export const loopEvents = {
  "loop.callsRunning": internal,
  "loop.mustWait": internal,
  "loop.turnDue": internal,
  "loop.inputWaiting": internal,
  "loop.runOver": internal,
  /** The model call of a turn that has been prepared. */
  "loop.think": { from: [], data: z.unknown() },
  "loop.interrupt": internal,
  "loop.rest": internal,
  "loop.finish": internal,
  "loop.fail": internal,
} as const satisfies EventDefinitions;

const takingTurns = {
  "loop.turnDue": { actions: "beginTurn" },
  "loop.inputWaiting": { actions: "takeWaitingInput" },
  "loop.think": "thinking",
  pause: "paused",
} as const;
const working = {
  ...takingTurns,
  "loop.callsRunning": "acting",
  "loop.mustWait": "waiting",
  "loop.runOver": { actions: "endRun" },
  "loop.rest": "idle",
  "loop.finish": "done",
  "loop.fail": "failed",
  cancel: "idle",
} as const;
const resting = {
  ...takingTurns,
  cancel: { guard: ({ context }: { context: unknown }) => Boolean(loop.read(context).open), target: "idle" },
} as const;
// A failed run, or one that is paused for a cause, can still have calls approved. So it takes a pause on request too.
const halted = {
  pause: { actions: "stayHalted" },
  resume: { target: "acting", actions: "resumed" },
  cancel: "idle",
} as const;
export const loopChart = {
  initial: "idle",
  states: {
    idle: { on: resting },
    thinking: {
      invoke: {
        src: "model",
        input: ({ event }: { event: object }) => Reflect.get(event, "data"),
        onDone: { target: "acting", actions: "replied" },
        onError: { target: "acting", actions: "turnFailed" },
      },
      on: { "loop.interrupt": "acting", pause: "paused", cancel: "idle" },
    },
    acting: { on: working },
    waiting: { on: working },
    paused: { on: halted },
    failed: { on: halted },
    done: { on: resting },
  },
} as const;

/** What the next signal is decided from. */
export interface Situation {
  readonly loop: LoopState;
  /** The calls whose outcome the run still waits for. */
  readonly undecided: readonly ToolCall[];
  /** The input of another sender that is next in the queue. */
  readonly next: WaitingInput | undefined;
}

type Signal = keyof typeof loopEvents;

/** In order of precedence. */
const SIGNALS: readonly (readonly [Signal, (situation: Situation) => unknown])[] = [
  ["loop.callsRunning", ({ undecided }) => undecided.some(({ state, data }) => state === "running" && !data.told)],
  ["loop.mustWait", ({ loop }) => loop.holds && Object.values(loop.holds).some(({ skipped }) => !skipped)],
  ["loop.runOver", endingStands],
  ["loop.turnDue", ({ loop }) => loop.unseen === "input"],
  // Results wait for the other calls of their turn, but must not be left for another sender's turn to follow up.
  ["loop.turnDue", ({ loop, undecided, next }) => loop.unseen && (next || undecided.every(({ data }) => data.told))],
  ["loop.inputWaiting", ({ next }) => next],
  ["loop.mustWait", ({ undecided }) => undecided.length > 0],
  ["loop.runOver", ({ loop }) => loop.run],
];

/** An ending that was given without the latest input or facts is stale. Somebody else's request has its own run. */
function endingStands({ loop, undecided, next }: Situation): unknown {
  return loop.run && loop.ending && loop.unseen !== "input" && undecided.length === 0 && (!next || next.data.request);
}

export function signalOf(situation: Situation): Signal | undefined {
  for (const [signal, holds] of SIGNALS) if (holds(situation)) return signal;
  return undefined;
}

/** Whether a signal would do anything in this state. Raising one that would not would keep the step from ending. */
export function moves(signal: Signal, state: string): boolean {
  if (signal === "loop.callsRunning") return state === "waiting";
  if (signal === "loop.mustWait") return state === "acting";
  return signal !== "loop.runOver" || state === "acting" || state === "waiting";
}
