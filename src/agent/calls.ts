import { isDeepStrictEqual } from "node:util";
import {
  type EventDefinitions,
  type ItemOf,
  isNewItem,
  messageOf,
  type NewItem,
  type Sender,
  type Step,
} from "../engine.ts";
import { type ApprovalData, type ApprovalKind, defineApproval, describeEnd } from "./approval.ts";
import { invalidates, termsOf } from "./approval-rules.ts";
import type { Feature } from "./feature.ts";
import { pauseOf } from "./pause.ts";
import { authorityOf } from "./run.ts";
import { type ApprovalRule, eventName, type Tool, ToolError, type Tools } from "./tool.ts";
import { type CallOrder, defineToolCall, type ToolCallData, type ToolCallKind } from "./tool-call.ts";
import { checkInput, checkTool, needsApproval } from "./tool-checks.ts";
import { toolEffect } from "./tool-effect.ts";

/** The session that makes the calls: an agent, or anything else that wants tools with approvals. */
export interface CallHost {
  readonly name: string;
  readonly roles: readonly string[];
  readonly chatRoles: readonly string[];
  readonly events: EventDefinitions;
  readonly tools: Tools;
  readonly features: readonly Feature[];
  /** The kinds that a tool may return. */
  readonly kinds: readonly string[];
  /** No longer read. */
  requester?(step: Step): unknown;
  paused?(step: Step): boolean;
}

interface Cleared {
  readonly input: unknown;
  readonly order: CallOrder;
  readonly rules: readonly { readonly rule: ApprovalRule; readonly askedBy?: string }[];
}

/** Takes a proposed call through its checks and approvals to its effect. */
export class Calls {
  readonly toolCall: ToolCallKind;
  readonly approval: ApprovalKind;
  readonly #host: CallHost;
  readonly #tools: ReadonlyMap<string, Tool>;

  constructor(host: CallHost) {
    this.#host = host;
    this.#tools = new Map(Object.entries(host.tools));
    for (const [name, tool] of this.#tools) checkTool(host, name, tool);
    const { features } = host;
    const tools = [...this.#tools.values()];
    const approvers = [
      ...tools.flatMap(({ approval }) => approval?.from ?? []),
      ...features.flatMap((feature) => feature.approvers ?? []),
    ];
    // Features name their invalidating events only when they ask, so with them any event may be one.
    const named = tools.flatMap(({ approval }) => approval?.invalidatedBy?.map(eventName) ?? []);
    const facts = features.some((feature) => feature.approvers?.length) ? Object.keys(host.events) : named;
    const queues = [
      ...tools.flatMap((tool) => (tool.run && tool.queue) || []),
      ...features.flatMap((feature) => feature.queues ?? []),
    ];
    this.toolCall = defineToolCall({
      effect: toolEffect(host.name, (name) => this.find(name), features, queues),
      roles: host.roles,
      chatRoles: host.chatRoles,
      visibleTo: (name) => this.find(name)?.visibleTo ?? [],
      started: (step, call) => {
        for (const id of call.approvals ?? []) step.tell(this.approval, id, { type: "actionStarted" });
      },
      unstarted: (step, id, call) => {
        for (const approval of call.approvals ?? []) step.tell(this.approval, approval, { type: "actionUnstarted" });
        if (isPaused(step)) step.tell(this.toolCall, id, { type: "hold" });
      },
      returned: (step, id, call, item) => step.update(this.toolCall, id, this.#adopt(step, item, call.since)),
      ended: (step, id, call) => this.#ended(step, id, call),
    });
    this.approval = defineApproval({
      approvers: [...new Set(approvers)],
      facts: Object.fromEntries(facts.map((type) => [type, host.events[type] as EventDefinitions[string]])),
      invalidates: (approval, event) => invalidates(this.find(approval.tool), approval, event),
      decided: (step, id, approval) => this.#decided(step, id, approval),
      edited: (step, id, approval, input, editor) => this.#edit(step, id, approval, input, editor),
    });
  }

  find(name: string): Tool | undefined {
    const own = this.#tools.get(name);
    if (own) return own;
    for (const feature of this.#host.features) {
      const found = feature.findTool?.(name);
      if (found) return found;
    }
    return undefined;
  }

  offers(step: Step, name: string): boolean {
    return this.#host.features.every((feature) => feature.offers?.(step, name) ?? true);
  }

  /** Adds a tool call item and returns its id. `since` is the last position that its proposer had seen. */
  propose(step: Step, name: string, input: unknown, since: number, malformed?: string): string {
    const { toolCall } = this;
    const id = step.add(toolCall.create({ tool: name, input, since }));
    const tool = this.offers(step, name) ? this.find(name) : undefined;
    const cleared = tool ? (malformed ?? this.#clear(step, id, name, tool, input)) : `There is no tool "${name}".`;
    if (typeof cleared === "string") step.tell(toolCall, id, { type: "fail", data: { reason: cleared } });
    else this.#ask(step, id, { tool: name, since }, cleared, {});
    return id;
  }

  /** The session's `onQuiet` calls this. It holds calls that have not started during a pause, and lets them go on after. */
  onQuiet(step: Step): void {
    const paused = isPaused(step);
    for (const { id, state, data } of step.open(this.toolCall)) {
      if (paused && state === "running" && !data.started) step.tell(this.toolCall, id, { type: "hold" });
      else if (!paused && state === "queued") this.proceed(step, id);
    }
  }

  /** The session's `onWake` calls this. */
  onWake(_step: Step): void {}

  /** Lets a call go on whose approvals are all granted. */
  proceed(step: Step, id: string): void {
    const { toolCall } = this;
    const { data: call, seq } = step.item(toolCall, id) as ItemOf<ToolCallKind>;
    const tool = this.find(call.tool);
    const paused = isPaused(step);
    const reason = !paused && tool && seq !== step.seq ? this.#recheck(step, id, call, tool) : undefined;
    if (paused) step.tell(toolCall, id, { type: "hold" });
    else if (reason !== undefined)
      step.tell(toolCall, id, { type: "fail", data: { reason: `It did not run. ${reason}` } });
    else if (tool?.apply) this.#apply(step, id, call, tool);
    else step.tell(toolCall, id, { type: "proceed" });
  }

  #recheck(step: Step, id: string, call: ToolCallData, tool: Tool): string | undefined {
    const checked = checkInput(tool, call.input);
    if (typeof checked === "string") return checked;
    const { as, trigger, carried = {} } = call.order as CallOrder;
    for (const feature of this.#host.features) {
      const reason = feature.recheck?.(step, {
        id,
        name: call.tool,
        tool,
        input: checked.parsed,
        written: call.input,
        as,
        trigger,
        carried,
      });
      if (reason !== undefined) return reason;
    }
    return undefined;
  }

  #apply(step: Step, id: string, call: ToolCallData, tool: Tool): void {
    try {
      const value = tool.apply?.(tool.input.parse(call.input), step as Step<Record<string, unknown>>, {
        id,
        since: call.since,
        written: call.input,
        as: (call.order as CallOrder).as,
        trigger: call.order?.trigger ?? { type: "event" },
        requestedBy: authorityOf(step).requestedBy,
      });
      step.tell(this.toolCall, id, {
        type: "complete",
        data: isNewItem(value) ? this.#adopt(step, value, call.since) : { output: value },
      });
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      step.tell(this.toolCall, id, { type: "fail", data: { reason: error.message } });
    }
  }

  #adopt(step: Step, item: NewItem, since: number): { item: string } {
    if (this.#host.kinds.includes(item.newItem)) return { item: step.add(item, { since }) };
    throw new Error(`A tool returned a "${item.newItem}", which is not among the \`items\` of "${this.#host.name}".`);
  }

  /** Text says why the call cannot go ahead. */
  #clear(step: Step, id: string, name: string, tool: Tool, given: unknown): Cleared | string {
    const checked = checkInput(tool, given);
    if (typeof checked === "string") return checked;
    const { parsed, input } = checked;
    const twin =
      (tool.run && tool.effect !== "read") || tool.approval ? this.#openTwin(step, id, name, input) : undefined;
    if (twin)
      return `The same call is still open as ${twin.id} (${twin.state}), so it was not made again. You will be told how that one ends.`;
    const { as, trigger } = authorityOf(step);
    const rules: Cleared["rules"][number][] =
      tool.approval && needsApproval(tool.approval, parsed) ? [{ rule: tool.approval }] : [];
    let carried: Record<string, unknown> | undefined;
    let effect: CallOrder["effect"];
    for (const feature of this.#host.features) {
      const decision = feature.gate?.(step, { id, name, tool, input: parsed, written: given, as, trigger });
      if (decision?.deny !== undefined) return decision.deny;
      effect = decision?.effect ?? effect;
      if (decision?.approval) rules.push({ rule: decision.approval, askedBy: feature.name });
      if (decision?.carry !== undefined) carried = { ...carried, [feature.name]: decision.carry };
    }
    try {
      for (const topic of tool.topics?.(parsed) ?? []) step.subscribe(topic);
    } catch (error) {
      // The model chose the input, so a topic that is too long is its mistake to hear of, not a fault of the session.
      return `The input cannot be used: ${messageOf(error)}`;
    }
    return { input, rules, order: { as, trigger, carried, effect } };
  }

  /** Equal calls within one turn are meant; one that repeats an earlier turn's open call is a guess. */
  #openTwin(step: Step, id: string, name: string, input: unknown): { id: string; state: string } | undefined {
    return step
      .open(this.toolCall)
      .find(
        (call) =>
          call.id !== id &&
          call.seq !== step.seq &&
          call.data.tool === name &&
          isDeepStrictEqual(call.data.input, input),
      );
  }

  #ask(
    step: Step,
    id: string,
    call: Pick<ToolCallData, "tool" | "since" | "editedBy">,
    { input, order, rules }: Cleared,
    earlier: Partial<ApprovalData> & { id?: string },
  ): void {
    const requestedBy = [
      ...new Set([
        ...(earlier.requestedBy ?? [order.as.sub, ...(authorityOf(step).requestedBy ?? [])]),
        ...(call.editedBy ? [call.editedBy] : []),
      ]),
    ];
    if (rules.length > 0) step.tell(this.toolCall, id, { type: "awaitApproval" });
    const approvals = rules.map(({ rule, askedBy }) => {
      const terms = termsOf(rule, step.now, askedBy === earlier.askedBy ? earlier.expiresAt : undefined);
      const data = {
        call: id,
        tool: call.tool,
        input,
        votes: [],
        requestedBy,
        askedBy,
        replaces: earlier.id,
        ...terms,
      };
      return step.add(this.approval.create(data), { since: call.since });
    });
    step.update(this.toolCall, id, {
      input,
      order,
      editedBy: call.editedBy,
      approvals: approvals.length > 0 ? approvals : undefined,
    });
    if (approvals.length === 0) this.proceed(step, id);
  }

  #edit(step: Step, id: string, approval: ApprovalData, input: unknown, editor: Sender): void {
    const call = step.item(this.toolCall, approval.call)?.data as ToolCallData;
    const tool = this.find(call.tool) ?? step.refuse(`The tool "${call.tool}" no longer exists.`);
    const checked = checkInput(tool, input);
    if (typeof checked === "string") step.refuse(checked, "invalid_event");
    const cleared = this.#clear(step, approval.call, call.tool, tool, input);
    if (typeof cleared === "string") step.refuse(cleared);
    // An edit never slips under `when`: somebody still has to say yes to what will run.
    const { from, quorum, notRequester, invalidatedBy, askedBy } = approval;
    const rules =
      cleared.rules.length > 0 ? cleared.rules : [{ rule: { from, quorum, notRequester, invalidatedBy }, askedBy }];
    for (const old of call.approvals ?? []) {
      step.tell(this.approval, old, {
        type: "withdraw",
        data: { reason: `${editor.sub} edited the input.`, by: editor.sub },
      });
    }
    this.#ask(step, approval.call, { ...call, editedBy: editor.sub }, { ...cleared, rules }, { ...approval, id });
  }

  #decided(step: Step, id: string, approval: ApprovalData): void {
    const call = step.item(this.toolCall, approval.call);
    if (!call?.open || !call.data.approvals?.includes(id)) return;
    const own = step.item(this.approval, id);
    if (own && own.state !== "approved") {
      step.tell(this.toolCall, call.id, {
        type: "stop",
        data: { reason: `Its approval ${describeEnd(own.state, own.data)}` },
      });
    } else if (call.data.approvals.every((other) => step.item(this.approval, other)?.state === "approved")) {
      this.proceed(step, call.id);
    }
  }

  /** An approval whose call ended before it could start no longer stands, whatever stopped the call. */
  #ended(step: Step, callId: string, call: ToolCallData): void {
    const unused = !call.started && step.item(this.toolCall, callId)?.state !== "succeeded";
    for (const id of call.approvals ?? []) {
      step.tell(
        this.approval,
        id,
        unused ? { type: "withdraw", data: { reason: call.error ?? "" } } : { type: "actionEnded" },
      );
    }
  }
}

function isPaused(step: Step): boolean {
  return step.chartState === "paused" || pauseOf(step.state) !== undefined;
}
