/** An approval is bound to its input and its rule. This holds a waiting call against the code that runs now. */
import type { Step } from "../engine.ts";
import type { CallRequest, Feature } from "../feature.ts";
import type { Tool } from "../tool.ts";
import { authorityOfCall, type CallOrder, type ToolCall, type ToolCallData } from "../tool-call.ts";
import type { Approval } from "./approvals.ts";
import { bindingOf, inputFor, reviewInput } from "./input.ts";
import { type Demand, isAskedUnder, meets, needsApproval, ruleOf } from "./terms.ts";

export interface Review {
  /** The call as features are asked about it. */
  readonly request: CallRequest;
  /** What must be stored of it anew, if anything. */
  readonly update?: Partial<ToolCallData>;
  /** The approvals that must be asked for, and those that stand. */
  readonly demands: readonly Demand[];
  readonly kept: readonly Approval[];
}

export interface Reviewed {
  readonly call: ToolCall;
  readonly tool: Tool;
  readonly approvals: readonly Approval[];
  readonly features: readonly Feature[];
  /** The session has just been loaded, so the schema may have changed in a way that no digest shows. */
  readonly waking: boolean;
}

/** Text says why the call cannot go on. */
export function review(step: Step, { call, tool, approvals, features, waking }: Reviewed): Review | string {
  const order = call.data.order as CallOrder;
  const binding = bindingOf(tool);
  const rebound = order.binding !== binding;
  const parsed = waking || rebound || order.rebuilds ? reviewInput(tool, call.data) : undefined;
  if (typeof parsed === "string") return parsed;
  const input = parsed ? parsed.value : inputFor(tool, call.data);
  const { as, trigger } = authorityOfCall(step, call);
  const { tool: name, written = call.data.input } = call.data;
  const request = { id: call.id, name, tool, input, written, as, trigger };

  const askedBy = (who: string | undefined): Approval | undefined => approvals.find(({ data }) => data.askedBy === who);
  const wanted: Demand[] = [];
  // A rule's `when` decides whether to ask. It does not take back a question that people have been asked.
  if (tool.approval && (askedBy(undefined) || needsApproval(tool.approval, input)))
    wanted.push({ rule: tool.approval });
  let { carried } = order;
  const carries = new Map<string | undefined, unknown>();
  for (const feature of features) {
    const { approval, carry } = feature.review?.(step, request) ?? {};
    if (approval) wanted.push({ rule: approval, askedBy: feature.name });
    carries.set(feature.name, carry);
  }

  const stands = (approval: Approval | undefined, { rule }: Demand): boolean =>
    approval !== undefined &&
    !parsed?.changed &&
    (approval.state === "pending" ? isAskedUnder(approval.data, rule) : meets(approval.data, rule));
  const unwanted = approvals.filter(({ data }) => !wanted.some((demand) => demand.askedBy === data.askedBy));
  const demands = [
    ...wanted.filter((demand) => !stands(askedBy(demand.askedBy), demand)),
    ...(parsed?.changed ? unwanted.map(({ data }) => ({ rule: ruleOf(data), askedBy: data.askedBy })) : []),
  ];
  for (const { askedBy: who } of demands)
    if (who !== undefined && carries.get(who) !== undefined) carried = { ...carried, [who]: carries.get(who) };
  const kept = approvals.filter(({ data }) => !demands.some((demand) => demand.askedBy === data.askedBy));
  if (!rebound && demands.length === 0) return { request, demands, kept };
  const stored = parsed ? { input: parsed.input, written: parsed.written } : {};
  const update = { ...stored, order: { ...order, carried, binding, rebuilds: parsed?.rebuilds } };
  return { request, update, demands, kept };
}
