/**
 * Keeps a workflow's approval steps bound to what they show and to their rule, across a deploy. The gate does so for one
 * call until it starts. An approval step does nothing itself, and the later steps rest on it, so it is checked here for
 * as long as the run lasts.
 */

import { type Step, sameValue, seal } from "../../agent/engine.ts";
import type { Gate } from "../../agent/gate/gate.ts";
import { meets } from "../../agent/gate/terms.ts";
import { pauseRun, resumeRun } from "../../agent/pause.ts";
import { currentRun } from "../../agent/run.ts";
import { stopCall, toolCalls } from "../../agent/tool-call.ts";
import type { FlowNode, Leaf, Scope } from "./flow.ts";
import { patch, progress } from "./progress.ts";
import { resultsOf } from "./results.ts";
import type { StepKind } from "./step-item.ts";

/** A `show` that is not pure differs at every load, and its step could then never be approved. */
const MAX_TIMES = 3;
const ASKING_AGAIN = {
  code: "approval",
  message: "A deploy has changed an approval that was given, so it is asked for again.",
};

export const isAskingAgain = (state: unknown): boolean =>
  Object.values(progress.read(state).asked ?? {}).some(({ again }) => again);

export class ApprovalSteps {
  readonly #nodes: ReadonlyMap<string, FlowNode>;
  readonly #gate: Gate;
  readonly #kind: StepKind;

  constructor(nodes: ReadonlyMap<string, FlowNode>, gate: Gate, kind: StepKind) {
    this.#nodes = nodes;
    this.#gate = gate;
    this.#kind = kind;
  }

  /** Notes the call of an approval step that has just begun. */
  asked(step: Step, name: string, call: string): void {
    const known = Object.keys(resultsOf(step, this.#kind));
    patch(step, { asked: { ...progress.get(step).asked, [name]: { call, known, times: 0 } } });
  }

  /** Asks again for each approval that today's code would show differently, or that no longer meets its rule. */
  review(step: Step): void {
    for (const [name, record] of Object.entries(progress.get(step).asked ?? {})) {
      const node = this.#nodes.get(name);
      const waiting = step.open(this.#kind).find(({ data }) => data.item === record.call);
      const passed = Object.hasOwn(progress.get(step).standing, name);
      if (node?.type !== "approval" || !(waiting || passed) || record.times >= MAX_TIMES) continue;
      const call = step.item(toolCalls, record.call);
      const shown = this.#shown(step, node, record.known);
      if (!call || shown === undefined) continue;
      const approval = this.#approvalsOf(step, record.call).find(({ data }) => data.askedBy === undefined);
      const ruleHolds = call.open || !approval || meets(approval.data, node.rule);
      if (ruleHolds && sameValue(shown, call.data.written ?? call.data.input)) continue;

      const next = this.#gate.propose(step, name, shown, 0);
      if (waiting) step.update(this.#kind, waiting.id, { item: next });
      if (call.open) stopCall(step, call.id, "What it shows has changed, so it is asked for again.");
      const asked = { ...record, call: next, times: record.times + 1, again: passed };
      patch(step, { asked: { ...progress.get(step).asked, [name]: asked } });
      if (passed) pauseRun(step, ASKING_AGAIN);
    }
  }

  /** Ends the pause once each approval that was asked for again is decided. It returns those that were not given. */
  decided(step: Step): string[] {
    if (!isAskingAgain(step.state)) return [];
    const refused: string[] = [];
    for (const [name, record] of Object.entries(progress.get(step).asked ?? {})) {
      const approvals = record.again ? this.#approvalsOf(step, record.call) : [];
      const given = approvals.length > 0 && approvals.every(({ state }) => state === "approved");
      if (!record.again || (!given && step.item(toolCalls, record.call)?.open)) continue;
      if (!given) refused.push(name);
      patch(step, { asked: { ...progress.get(step).asked, [name]: { ...record, again: false } } });
    }
    if (!isAskingAgain(step.state) && currentRun(step)) resumeRun(step, ASKING_AGAIN.code);
    return refused;
  }

  /** Nothing rests on an approval once the run has ended, so none that is being asked for again may stay in an inbox. */
  withdraw(step: Step): void {
    for (const { call, again } of Object.values(progress.get(step).asked ?? {}))
      if (again) stopCall(step, call, "The run has ended.");
  }

  #approvalsOf(step: Step, call: string) {
    return (step.item(toolCalls, call)?.data.approvals ?? []).flatMap((id) => step.item(this.#gate.approval, id) ?? []);
  }

  /** What `show` makes of the results that the step had. Undefined if it throws, which the run has already got past. */
  #shown(step: Step, node: Leaf, known: readonly string[]): unknown {
    const results = resultsOf(step, this.#kind);
    const scope: Scope = { input: step.input, steps: Object.fromEntries(known.map((name) => [name, results[name]])) };
    try {
      return seal(node.input?.(scope) ?? {});
    } catch {
      return undefined;
    }
  }
}
