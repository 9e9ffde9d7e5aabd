/** Tells the model what became of items, and keeps track of those that it waits for. */

import type { ApprovalData } from "../approval.ts";
import { alsoRequestedBy } from "../authority.ts";
import { type AnyItemKind, holdsAny, type Item, type ItemChange, type Step } from "../engine.ts";
import { modelView } from "../model-view.ts";
import { authorityOf } from "../run.ts";
import { authorityOfCall, describeCall, type ToolCall, toolCalls } from "../tool-call.ts";
import { record } from "../transcript.ts";
import { anyArrivals, arrivalsOf, type InputLine } from "./arrivals.ts";
import { forgetRequester, noteRequester, requesterOf } from "./requesters.ts";
import { type Authority, type Hold, loop } from "./state.ts";

const REPORTED_STATES: readonly string[] = ["succeeded", "failed", "cancelled", "unknown"];

export interface NarratorSetup {
  /** The agent's own kinds and its features', not the built-in ones. */
  readonly kinds: readonly AnyItemKind[];
  /** The agent's own kinds. */
  readonly ownKinds: readonly AnyItemKind[];
  readonly requesterRoles: readonly string[];
  /** Whether the agent ends its runs with a typed result. */
  readonly givesResult: boolean;
  /** Whether this tool ends the run, so that the model need not see that it succeeded. */
  endsRun(tool: string): boolean;
}

export class Narrator {
  readonly #setup: NarratorSetup;
  readonly #kinds: ReadonlyMap<string, AnyItemKind>;

  constructor(setup: NarratorSetup) {
    this.#setup = setup;
    this.#kinds = new Map(setup.kinds.map((kind) => [kind.kind, kind]));
  }

  changed(step: Step, changes: readonly ItemChange[]): void {
    if (this.#setup.ownKinds.length > 0) this.#noteSender(step, changes);
    let opened = 0;
    let returnedBy: Map<string, ToolCall> | undefined;
    for (const { item, before } of changes) {
      if (item.kind === toolCalls.kind) {
        const call = item as ToolCall;
        if (call.data.item === undefined) this.#callChanged(step, call, before as ToolCall | undefined);
        else if (call.state !== before?.state) returnedBy = (returnedBy ?? new Map()).set(call.data.item, call);
      } else if (item.kind === "approval") {
        approvalChanged(step, item as Item<ApprovalData>, before as Item<ApprovalData> | undefined);
      }
      if (item.kind === toolCalls.kind || this.#kinds.has(item.kind))
        opened += Number(item.open ?? 0) - Number(before?.open ?? 0);
    }
    for (const { item, before } of changes) {
      const kind = this.#kinds.get(item.kind);
      if (kind) this.#itemChanged(step, kind, item, before, returnedBy?.get(item.id));
    }
    if (opened === 0) return;
    const open = (loop.get(step).open ?? 0) + opened;
    loop.patch(step, open > 0 ? { open } : { open: undefined, requesters: undefined });
  }

  /** Stops waiting for one item or for all, and tells the model where each stands. */
  skip(step: Step, only?: string): void {
    const holds: Record<string, Hold> = { ...loop.get(step).holds };
    for (const kind of this.#kinds.values()) {
      for (const item of kind.holdsModel ? step.open(kind) : []) {
        const hold = holds[item.id];
        if (!hold || hold.skipped || (only ?? item.id) !== item.id) continue;
        holds[item.id] = { skipped: true };
        const view = modelView(kind, item);
        const text = `${view ?? ""} Nobody waits for it now; you will be told when it changes.`.trim();
        if (hold.call !== undefined) giveResult(step, hold.call, text);
        else if (view !== undefined) followUp(step, requesterOf(step, item), updateOf(item, text));
      }
    }
    loop.patch(step, { holds });
  }

  /** A task agent's result must follow from every outcome of its run, also that of a call which was stopped too late. */
  owesOutcome(step: Step, call: ToolCall): boolean {
    return this.#setup.givesResult && call.run === loop.get(step).run?.id;
  }

  /** Every call needs a result before the model is called again, so those that are still open get a stand-in. */
  coverOpenCalls(step: Step, calls: readonly ToolCall[]): void {
    for (const { id, state, data } of calls) {
      if (data.told) continue;
      record(step, { is: "result", call: id, text: describeCall(state, data) });
      step.update(toolCalls, id, { told: true });
    }
  }

  /** An event that goes to one of the app's own items has no handler, and shows as the step's first change. */
  #noteSender(step: Step, [first]: readonly ItemChange[]): void {
    const { caller } = step;
    if (!caller) return;
    const arrivals = arrivalsOf(step);
    if (!arrivals.itemsSeen && this.#setup.ownKinds.some(({ kind }) => kind === first?.item.kind)) {
      const requests = holdsAny({ sub: caller.sub, roles: step.rolesOf(caller) }, this.#setup.requesterRoles);
      arrivals.sender ??= { caller, requests };
    }
    arrivals.itemsSeen = true;
  }

  #callChanged(step: Step, call: ToolCall, before: ToolCall | undefined): void {
    const { id, state, data } = call;
    if (state === before?.state || !REPORTED_STATES.includes(state)) return;
    const text = describeCall(state, data);
    const files = data.notes?.files as string[] | undefined;
    const line: InputLine = { is: "update", about: { item: id, tool: data.tool }, text, files };
    if (!data.told) {
      record(step, { is: "result", call: id, text, files });
      if (call.open) step.update(toolCalls, id, { told: true });
      if (state !== "succeeded" || !this.#setup.endsRun(data.tool)) noteResult(step);
    } else if (data.stopped && before?.state !== "unknown" && !this.owesOutcome(step, call)) {
      // Whoever cancelled wanted the agent to stop, so the outcome waits for its next turn.
      record(step, line);
    } else {
      followUp(step, authorityOfCall(step, call), line, true);
    }
  }

  #itemChanged(step: Step, kind: AnyItemKind, item: Item, before: Item | undefined, call: ToolCall | undefined): void {
    if (!before && item.open) noteRequester(step, item, call);
    const requester = (): Authority => (call ? authorityOfCall(step, call) : requesterOf(step, item));
    const arrivals = anyArrivals(step);
    if (before && arrivals?.inputs.length) arrivals.changedFor ??= requester();

    const { holds } = loop.get(step);
    const hold = holds?.[item.id];
    const holding = item.open && kind.holdsModel?.(item);
    const waiter = call && !call.data.told ? call.id : hold?.call;
    if (holding && !hold?.skipped) {
      if (!hold) loop.patch(step, { holds: { ...holds, [item.id]: { call: waiter } } });
      return;
    }
    if (hold && !holding) {
      const { [item.id]: released, ...rest } = holds ?? {};
      loop.patch(step, { holds: Object.keys(rest).length > 0 ? rest : undefined });
    }
    const view = modelView(kind, item);
    const text = view ?? `Done: ${item.kind} ${item.id}.`;
    const isNews = view !== undefined && (!before || (hold && !hold.skipped) || view !== modelView(kind, before));
    // Whoever ends the wait, as by answering a question, has had a say in what the model proposes next.
    if (waiter !== undefined && before && loop.get(step).run && step.caller?.roles.length && !arrivals?.messageWaits)
      loop.patch(step, { authority: alsoRequestedBy(authorityOf(step), [step.caller.sub]) });
    if (waiter !== undefined) giveResult(step, waiter, text);
    else if (call || isNews) followUp(step, requester(), updateOf(item, text), call !== undefined);
    if (before && !item.open) forgetRequester(step, item);
  }
}

function approvalChanged(step: Step, { id, data }: Item<ApprovalData>, before: Item<ApprovalData> | undefined): void {
  const invalidated = data.fact && !before?.data.fact;
  const cameLate = data.lateFact && data.lateFact.seq !== before?.data.lateFact?.seq;
  const call = invalidated || cameLate ? step.item(toolCalls, data.call) : undefined;
  if (!call) return;
  const requester = authorityOfCall(step, call);
  arrivalsOf(step).changedFor ??= requester;
  // The model re-evaluates at once, without waiting for the other calls of its turn to be decided.
  if (invalidated && !call.data.told) loop.patch(step, { unseen: "input" });
  if (!cameLate) return;
  const text = `The event "${data.lateFact?.type}" came too late to stop ${data.tool}, which had already started. Consider what that calls for.`;
  followUp(step, requester, { is: "update", about: { item: id, tool: data.tool }, text }, true);
}

function giveResult(step: Step, call: string, text: string): void {
  record(step, { is: "result", call, text });
  // A message that has ended the wait, as one does in place of an answer, is what the next turn must answer.
  if (!anyArrivals(step)?.messageWaits) noteResult(step);
}

function noteResult(step: Step): void {
  if (!loop.get(step).unseen) loop.patch(step, { unseen: "results" });
}

function followUp(step: Step, followsUp: Authority, line: InputLine, ofCall = false): void {
  arrivalsOf(step).inputs.push({ line, followsUp, ofCall });
}

function updateOf({ id, kind }: Item, text: string): InputLine {
  return { is: "update", about: { item: id, kind }, text };
}
