/** The actions of the run loop's chart, and the handlers of the events that control it. */

import type { WhileBusy } from "../agent-config.ts";
import { isRevoked, removalOf } from "../authority.ts";
import type { EffectFailure, Sender, Step } from "../engine.ts";
import type { TurnResult } from "../model-effect.ts";
import { isPausedOnRequest, notePause, pauseRun } from "../pause.ts";
import { authorityOf } from "../run.ts";
import { beginRun, closeRun, recordRun } from "../run-record.ts";
import { stopCall, type ToolCall, toolCalls } from "../tool-call.ts";
import { record } from "../transcript.ts";
import { anyArrivals, arrivalsOf } from "./arrivals.ts";
import { moves, signalOf } from "./chart.ts";
import { InputQueue } from "./input-queue.ts";
import type { Narrator } from "./narrator.ts";
import { loop, type Run, type RunEnd } from "./state.ts";
import { type TurnSetup, Turns } from "./turns.ts";

export interface LoopSetup extends TurnSetup {
  readonly maxTurns: number;
  readonly whileBusy: WhileBusy;
  readonly requesterRoles: readonly string[];
  readonly narrator: Narrator;
}

/** The code of the failure by which a feature pauses the run in place of a model call. */
const PAUSED = "paused";
const NO_CALLS: readonly ToolCall[] = [];
const UNDECIDED: readonly string[] = ["awaitingApproval", "queued", "running", "awaitingClient"];

export class RunLoop {
  readonly #setup: LoopSetup;
  readonly #queue: InputQueue;
  readonly #turns: Turns;

  constructor(setup: LoopSetup) {
    this.#setup = setup;
    this.#queue = new InputQueue(setup);
    this.#turns = new Turns(setup);
  }

  /** Raises the signal that holds now, if the chart's state can use it. */
  onQuiet(step: Step): void {
    this.#queue.adoptQueuedMessages(step);
    this.#queue.admitArrivals(step);
    if (anyArrivals(step)?.cancels) this.#afterCancel(step);
    const calls = openCalls(step);
    // What the gate has just told a call decides the signal, so that waits until the step is quiet again.
    if (calls.length > 0 && this.#setup.gate.onQuiet(step, calls)) return;
    const { chartState } = step;
    const state = loop.get(step);
    if (chartState === "thinking" || chartState === "paused" || chartState === "failed") return;
    if (!state.run && !state.unseen && !state.waiting) return;
    const undecided = calls.filter(
      (call) =>
        UNDECIDED.includes(call.state) || (call.state === "stopping" && this.#setup.narrator.owesOutcome(step, call)),
    );
    const signal = signalOf({ loop: state, undecided, next: this.#queue.next(step) });
    if (signal && moves(signal, chartState)) step.raise({ type: signal });
  }

  /** Release 0.1.0 kept the cause of a pause where the cause of a failure is. */
  onWake(step: Step): void {
    const { error } = loop.get(step);
    if (!error || step.chartState !== "paused") return;
    notePause(step, error);
    loop.patch(step, { error: undefined });
  }

  beginTurn(step: Step): void {
    const { narrator, maxTurns, requesterRoles } = this.#setup;
    narrator.coverOpenCalls(step, openCalls(step));
    const authority = authorityOf(step);
    // A child has to ask its root for the members, so it leaves this to the gate, which does so for each action.
    if (!step.parent && isRevoked(step, authority, requesterRoles)) {
      const text = removalOf(authority);
      record(step, { is: "update", text });
      const { run } = loop.get(step);
      loop.patch(step, {
        abandonedBy: authority.as.sub,
        unseen: undefined,
        ...(run ? { ending: { outcome: "cancelled", text } } : { authority: undefined }),
      });
      return;
    }
    const run = loop.get(step).run ?? beginRun(step, this.#setup, { type: "event" });
    if (run.turns - (loop.get(step).turnsFrom ?? 0) < maxTurns) {
      step.raise({ type: "loop.think", data: this.#turns.prepare(step, run) });
      return;
    }
    const message = `The run reached its limit of ${maxTurns} turns. Resume it to allow as many more.`;
    this.#fail(step, run, { code: "max_turns", message });
  }

  takeWaitingInput(step: Step): void {
    // From here on, the results of the earlier sender's calls are news for that sender, not for the next.
    this.#setup.narrator.coverOpenCalls(step, openCalls(step));
    this.#queue.takeNext(step);
  }

  endRun(step: Step): void {
    const end = loop.get(step).ending ?? { outcome: "completed" };
    step.raise({ type: end.result === undefined ? "loop.rest" : "loop.finish" });
    this.#close(step, end);
  }

  replied(step: Step, reply: TurnResult): void {
    this.#turns.replied(step, reply);
  }

  turnFailed(step: Step, failure: EffectFailure): void {
    const { code, message } = failure;
    const run = loop.get(step).run as Run;
    loop.patch(step, { unseen: "input" });
    if (code === PAUSED) {
      pauseRun(step, { code, message });
      // The chart has left `thinking` even if another cause of a pause was already on record.
      step.raise({ type: "pause" });
    } else if (this.#setup.features.map((feature) => feature.onTurnFailed?.(step, failure)).includes("retry")) {
      loop.patch(step, { run: { ...run, turns: run.turns - 1 } });
    } else {
      // Only a provider's own errors are written for people; any other throw may hold anything.
      const shown = code === "error" ? "The model call failed unexpectedly. The node's log has the cause." : message;
      this.#fail(step, run, { code, message: shown });
    }
  }

  resumed(step: Step): void {
    const { run, error, turnsFrom, result } = loop.get(step);
    loop.patch(step, { error: undefined, turnsFrom: error?.code === "max_turns" ? run?.turns : turnsFrom });
    if (!run) step.raise({ type: result === undefined ? "loop.rest" : "loop.finish" });
  }

  message(step: Step, sender: Sender, content: { text: string; files?: string[] }): void {
    const { whileBusy } = this.#setup;
    const { chartState } = step;
    const joinsTurn = this.#queue.message(step, sender, content, whileBusy === "queue" && chartState !== "failed");
    // Only a sender's own work is interrupted. Another's unanswered request must not fall to this sender's turn.
    if (joinsTurn && whileBusy === "interrupt" && (chartState === "thinking" || chartState === "acting")) {
      for (const { id, state } of openCalls(step))
        if (state !== "awaitingApproval") stopCall(step, id, "A new message interrupted it.");
      step.raise({ type: "loop.interrupt" });
    }
    if (chartState === "failed" && !isPausedOnRequest(step.state)) step.raise({ type: "resume" });
  }

  /** A model call that was cut short keeps the text that people have already seen. */
  abandoned(step: Step, text: string | undefined): void {
    if (text) step.add(this.#setup.message.create({ role: "assistant", text }), { ended: "cancelled" });
  }

  /** The turn that a pause cuts short is made again. */
  pause(step: Step): void {
    if (step.chartState === "thinking") loop.patch(step, { unseen: "input" });
  }

  cancel(step: Step): void {
    arrivalsOf(step).cancels = true;
    if (loop.get(step).unseen || step.chartState === "thinking" || step.chartState === "acting")
      loop.patch(step, { abandonedBy: authorityOf(step).as.sub });
    for (const { id } of openCalls(step)) stopCall(step, id, "The run was cancelled.");
    this.#queue.adoptQueuedMessages(step);
    this.#queue.dropAll(step);
    if (loop.get(step).holds) this.#setup.narrator.skip(step);
    step.raise({ type: "runCancelled" });
    loop.patch(step, { error: undefined });
  }

  /** Ends a cancelled run once its items have had their say, so that nothing they tell the model wakes it. */
  #afterCancel(step: Step): void {
    arrivalsOf(step).cancels = undefined;
    this.#setup.narrator.coverOpenCalls(step, openCalls(step));
    if (loop.get(step).run) this.#close(step, { outcome: "cancelled" });
    else loop.patch(step, { unseen: undefined, authority: undefined });
  }

  #fail(step: Step, run: Run, error: { code: string; message: string }): void {
    step.raise({ type: "loop.fail" });
    loop.patch(step, { unseen: "input", error });
    recordRun(step, this.#setup, run, { outcome: "failed", text: error.message });
  }

  #close(step: Step, end: RunEnd): void {
    loop.patch(step, { ending: undefined, unseen: undefined, saw: undefined, result: end.result });
    closeRun(step, this.#setup, end);
    step.setCause({});
  }
}

function openCalls(step: Step): readonly ToolCall[] {
  return loop.get(step).open ? step.open(toolCalls) : NO_CALLS;
}
