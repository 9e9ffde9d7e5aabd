/** Remembers for whom each open item was made, so that news of it is followed up with that person's authority. */

import { asRequested, inherited } from "../authority.ts";
import { type Item, type Step, sameValue } from "../engine.ts";
import { authorityOfCall, type ToolCall, toolCalls } from "../tool-call.ts";
import { anyArrivals } from "./arrivals.ts";
import { type Authority, loop } from "./state.ts";

/** An item that is in neither record was made for the session's starter. */
export function requesterOf(step: Step, { id, by, seq }: Item): Authority {
  const { returnedBy, requesters } = loop.get(step);
  const callId = returnedBy?.[id];
  const call = callId === undefined ? undefined : step.item(toolCalls, callId);
  if (call) return authorityOfCall(step, call);
  const known = by !== undefined && requesters && Object.hasOwn(requesters, by) ? requesters[by] : undefined;
  return inherited(step, known ?? { as: step.startedBy, trigger: { type: "event" } }, seq);
}

/** `call` is the one that returned the new item, if one did. */
export function noteRequester(step: Step, item: Item, call: ToolCall | undefined): void {
  const { returnedBy, requesters } = loop.get(step);
  if (call) {
    const { as, requestedBy } = authorityOfCall(step, call);
    // Most sessions have one person, whose items need no entry however many are open.
    if (item.by === undefined && !requestedBy?.length && sameValue(as, step.startedBy)) return;
    loop.patch(step, { returnedBy: { ...returnedBy, [item.id]: call.id } });
    return;
  }
  const { sender } = anyArrivals(step) ?? {};
  if (!sender?.requests || sender.caller.sub === step.startedBy.sub) return;
  const authority = asRequested(step, { as: sender.caller, trigger: { type: "event" } });
  loop.patch(step, { requesters: { ...requesters, [sender.caller.sub]: authority } });
}

export function forgetRequester(step: Step, { id }: Item): void {
  const { [id]: call, ...others } = loop.get(step).returnedBy ?? {};
  if (call !== undefined) loop.patch(step, { returnedBy: Object.keys(others).length > 0 ? others : undefined });
}
