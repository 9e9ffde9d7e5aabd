/** Tells the model what became of items, and keeps track of those that hold it back. */
import type { AnyItemKind, Item, ItemChange, Step } from "../engine.ts";
import type { ApprovalData } from "./approval.ts";
import type { Calls } from "./calls.ts";
import { type LoopState, loop } from "./run.ts";
import { describeCall, type ToolCallData, type ToolCallState } from "./tool-call.ts";
import { prompt, record } from "./transcript.ts";

type Call = Item<ToolCallData, ToolCallState>;
type Holds = Record<string, NonNullable<LoopState["holds"]>[string]>;

const MODEL = { sub: "model", roles: ["model"] };
const REPORTED_STATES: readonly string[] = ["succeeded", "failed", "cancelled", "unknown"];

export class Narrator {
  readonly #calls: Calls;
  readonly #kinds: ReadonlyMap<string, AnyItemKind>;

  /** `kinds` are the agent's own and its features', not the built-in ones. */
  constructor(calls: Calls, kinds: readonly AnyItemKind[]) {
    this.#calls = calls;
    this.#kinds = new Map(kinds.map((kind) => [kind.kind, kind]));
  }

  changed(step: Step, changes: readonly ItemChange[]): void {
    let opened = 0;
    const returnedBy = new Map<string, Call>();
    for (const { item, before } of changes) {
      if (item.kind === "toolCall") this.#callChanged(step, item as Call, before as Call | undefined, returnedBy);
      else if (item.kind === "approval")
        this.#approvalChanged(step, item as Item<ApprovalData>, before as Item<ApprovalData> | undefined);
      if (item.kind === "toolCall" || this.#kinds.has(item.kind))
        opened += Number(item.open ?? 0) - Number(before?.open ?? 0);
    }
    for (const { item, before } of changes) {
      const kind = this.#kinds.get(item.kind);
      if (kind) this.#itemChanged(step, kind, item, before, returnedBy.get(item.id));
    }
    if (opened !== 0) loop.patch(step, { open: (loop.get(step).open ?? 0) + opened || undefined });
  }

  /** Stops waiting for one item or for all, and tells the model where each stands. */
  skip(step: Step, only?: string): void {
    const holds: Holds = { ...loop.get(step).holds };
    for (const kind of this.#kinds.values()) {
      for (const item of kind.holdsModel ? step.open(kind) : []) {
        const hold = holds[item.id];
        if (!hold || hold.skipped || (only ?? item.id) !== item.id) continue;
        holds[item.id] = { skipped: true };
        this.#tell(
          step,
          item,
          hold.call,
          `${modelView(kind, item) ?? ""} Nobody waits for it now; you will be told when it changes.`.trim(),
        );
      }
    }
    loop.patch(step, { holds });
  }

  /** Every call needs a result before the model is called again, so those that are still open get a stand-in. */
  coverOpenCalls(step: Step, calls: readonly Call[]): void {
    for (const { id, state, data } of calls) {
      if (data.told) continue;
      record(step, { is: "result", call: id, text: describeCall(state, data) });
      step.update(this.#calls.toolCall, id, { told: true });
    }
  }

  #callChanged(step: Step, call: Call, before: Call | undefined, returnedBy: Map<string, Call>): void {
    const { id, state, data } = call;
    if (state === before?.state || !REPORTED_STATES.includes(state)) return;
    if (data.item !== undefined) {
      returnedBy.set(data.item, call);
      return;
    }
    const text = describeCall(state, data);
    const files = data.notes?.files as string[] | undefined;
    const about = { item: id, tool: data.tool };
    if (!data.told) {
      record(step, { is: "result", call: id, text, files });
      if (call.open) step.update(this.#calls.toolCall, id, { told: true });
      loop.patch(step, { results: true });
    } else if (data.stopped && before?.state !== "unknown") {
      // Whoever cancelled wanted the agent to stop, so the outcome waits for its next turn.
      record(step, { is: "update", about, text, files });
    } else {
      prompt(step, text, { is: "update", about, files });
    }
  }

  #approvalChanged(step: Step, { id, data }: Item<ApprovalData>, before: Item<ApprovalData> | undefined): void {
    if (data.fact && !before?.data.fact) loop.patch(step, { fresh: true });
    if (!data.lateFact || data.lateFact.seq === before?.data.lateFact?.seq) return;
    const text = `The event "${data.lateFact.type}" came too late to stop ${data.tool}, which had already started. Consider what that calls for.`;
    prompt(step, text, { is: "update", about: { item: id, tool: data.tool } });
  }

  #itemChanged(step: Step, kind: AnyItemKind, item: Item, before: Item | undefined, call: Call | undefined): void {
    const { holds } = loop.get(step);
    const hold = holds?.[item.id];
    const holding = item.open && kind.holdsModel?.(item);
    const waiter = call && !call.data.told ? call.id : hold?.call;
    if (holding && !hold?.skipped) {
      if (!hold) loop.patch(step, { holds: { ...holds, [item.id]: { call: waiter } } });
      return;
    }
    if (hold && !holding) {
      const { [item.id]: released, ...rest } = holds as Holds;
      loop.patch(step, { holds: Object.keys(rest).length > 0 ? rest : undefined });
    }
    const text = modelView(kind, item);
    const unseen = !before || (hold && !hold.skipped) || text !== modelView(kind, before);
    if (waiter !== undefined || call) this.#tell(step, item, waiter, text ?? `Done: ${item.kind} ${item.id}.`);
    else if (text !== undefined && unseen) this.#tell(step, item, undefined, text);
  }

  #tell(step: Step, item: Item, call: string | undefined, text: string): void {
    if (call === undefined) {
      prompt(step, text, { is: "update", about: { item: item.id, kind: item.kind } });
      return;
    }
    record(step, { is: "result", call, text });
    loop.patch(step, { results: true });
  }
}

/** Undefined when the model does not see the item. */
export function modelView(kind: AnyItemKind, { id, data, state, value }: Item): string | undefined {
  const view = kind.views.get("model")?.({ id, data, state, value, viewer: MODEL });
  return view === undefined || typeof view === "string" ? view : JSON.stringify(view);
}
