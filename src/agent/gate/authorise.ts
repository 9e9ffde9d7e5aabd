/** The gate's second step: whether a call may be made at all, and which approvals it needs. */
import { messageOf, type Step, sameValue } from "../engine.ts";
import type { Feature } from "../feature.ts";
import type { Authority } from "../run.ts";
import type { Tool } from "../tool.ts";
import { type CallOrder, type ToolCall, toolCalls } from "../tool-call.ts";
import { bindingOf, differsOnlyInComputed, type ParsedInput } from "./input.ts";
import { type Demand, needsApproval } from "./terms.ts";
import { unansweredCalls } from "./unanswered.ts";

export interface Proposal {
  readonly id: string;
  readonly name: string;
  readonly tool: Tool;
  readonly parsed: ParsedInput;
  readonly authority: Authority;
}

export interface Authorised {
  readonly order: CallOrder;
  readonly demands: readonly Demand[];
}

export interface Authoriser {
  readonly features: readonly Feature[];
  readonly hasModel: boolean;
  find(tool: string): Tool | undefined;
}

const IN_DOUBT: readonly string[] = ["unknown", "stopping"];

/** Text says why the call cannot go ahead. */
export function authorise(
  step: Step,
  proposal: Proposal,
  { features, hasModel, find }: Authoriser,
): Authorised | string {
  const { id, name, tool, parsed, authority } = proposal;
  const { value: input, written = parsed.input, rebuilds, preparsed } = parsed;
  const { as, trigger, requestedBy, outsider } = authority;
  const acts = (tool.run && tool.effect !== "read") || tool.approval || tool.client;
  const twin = acts ? openTwin(step, proposal, hasModel, find) : undefined;
  if (twin)
    return `The same call is still open as ${twin.id} (${twin.state}), so it was not made again. You will be told how that one ends.`;
  if (tool.client && unansweredCalls(step).some((call) => call.data.tool === name && hasInput(call, parsed)))
    return "The person's client may already have done this, so it was not asked again. Ask them what happened.";
  const demands: Demand[] = tool.approval && needsApproval(tool.approval, input) ? [{ rule: tool.approval }] : [];
  let carried: Record<string, unknown> | undefined;
  let effect: CallOrder["effect"];
  for (const feature of features) {
    const decision = feature.gate?.(step, { id, name, tool, input, written, as, trigger });
    if (decision?.deny !== undefined) return decision.deny;
    effect = decision?.effect ?? effect;
    if (decision?.approval) demands.push({ rule: decision.approval, askedBy: feature.name });
    if (decision?.carry !== undefined) carried = { ...carried, [feature.name]: decision.carry };
  }
  const order = { as, trigger, requestedBy, outsider, carried, effect, binding: bindingOf(tool), rebuilds, preparsed };
  return subscribeFor(step, tool, input) ?? { demands, order };
}

/** Subscribes the session to the call's topics. Text says why it could not. */
export function subscribeFor(step: Step, tool: Tool, input: unknown): string | undefined {
  try {
    for (const topic of tool.topics?.(input) ?? []) step.subscribe(topic);
    return undefined;
  } catch (error) {
    // The model chose the input, so a topic that is too long is its mistake to hear of, not a fault of the session.
    return `The input cannot be used: ${messageOf(error)}`;
  }
}

/**
 * Whether a stored call has this input. What was written counts as well as what was parsed, since a computed default
 * makes each parsed input unlike the last. An instance of a class may show none of its content, so it does not count.
 */
export function hasInput({ data }: ToolCall, { input, written = input, rebuilds }: ParsedInput): boolean {
  return sameValue(data.written ?? data.input, written) || (!rebuilds && sameValue(data.input, input));
}

/**
 * Equal calls within one turn are meant; one that repeats an earlier turn's open call is a guess. A workflow's calls are
 * all meant, so it is stopped only by one that may already have happened.
 */
function openTwin(
  step: Step,
  { id, name, tool, parsed }: Proposal,
  byModel: boolean,
  find: Authoriser["find"],
): ToolCall | undefined {
  // Spelling out one default, beside another that is computed, changes both what is written and what is parsed.
  const mayHideRepeat = ({ state, data }: ToolCall): boolean =>
    IN_DOUBT.includes(state) && data.written !== undefined && !parsed.rebuilds && !parsed.preparsed;
  return step.open(toolCalls).find(
    (call) =>
      call.id !== id &&
      // A tool that is gone may only have been renamed.
      (call.data.tool === name || (IN_DOUBT.includes(call.state) && !find(call.data.tool))) &&
      (byModel ? call.seq !== step.seq : IN_DOUBT.includes(call.state)) &&
      (hasInput(call, parsed) || (mayHideRepeat(call) && differsOnlyInComputed(tool, parsed, call.data.input))),
  );
}
