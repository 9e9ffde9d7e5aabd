/** What the events that every session takes do: changing its members, and an operator's decisions. */
import { rolesBeyondMembership } from "./access.ts";
import { applyOutcome } from "./effect-rules.ts";
import type { BUILT_IN_EVENTS, DataOf } from "./events.ts";
import { Problem } from "./problem.ts";
import type { Caller, Delivery, ItemRecord } from "./records.ts";
import type { SessionState } from "./state.ts";
import type { Workspace } from "./workspace.ts";

type Data<Type extends keyof typeof BUILT_IN_EVENTS> = DataOf<(typeof BUILT_IN_EVENTS)[Type]>;

/** Applies `work.event`, which has been authorised and parsed, and returns what handlers must be told. */
export function applyBuiltIn(
  work: Workspace,
  state: SessionState | undefined,
  caller: Caller,
  target: ItemRecord,
): readonly Delivery[] {
  const { type, data } = work.event;
  if (type === "resolve") return resolve(work, state, target, data as Data<"resolve">);
  if (type === "retryEvent" || type === "dismissEvent") return endFault(work, state, data as Data<"retryEvent">);
  const { sub } = data as Data<"addMember">;
  if (type === "removeMember" && sub === work.origin.by.sub && !mayRemoveStarter(work, caller))
    throw new Problem("forbidden", "Someone who was let into a session cannot remove the person who started it.");
  work.include("members", sub, type === "addMember");
  return [];
}

/** Anyone may but a guest, whose only way into the session is that they were made a member. */
function mayRemoveStarter({ definition, origin }: Workspace, caller: Caller): boolean {
  if (caller.system || caller.sub === origin.by.sub || caller.roles.includes("operator")) return true;
  return rolesBeyondMembership(definition, origin.input, caller).some((role) => definition.roles.get(role)?.start);
}

function resolve(
  work: Workspace,
  state: SessionState | undefined,
  target: ItemRecord,
  { outcome, output, note, effect: named }: Data<"resolve">,
): readonly Delivery[] {
  const [unknown, another] = [...(state?.effects.values() ?? [])].filter(
    (effect) => effect.unknown && effect.item === target.id && (named ?? effect.id) === effect.id,
  );
  if (another) throw new Problem("invalid_event", "Several outcomes are unknown here. Name one as `effect`.");
  if (!unknown) throw new Problem("not_possible", `This ${target.kind} has no unknown outcome.`);
  const error = { code: "failed", message: `An operator found that it did not happen.${note ? ` ${note}` : ""}` };
  return applyOutcome(work, unknown, outcome === "succeeded" ? { type: outcome, output } : { type: outcome, error });
}

function endFault(work: Workspace, state: SessionState | undefined, { seq }: Data<"retryEvent">): readonly Delivery[] {
  const fault = state?.faults.get(`f${seq}`);
  if (!fault) throw new Problem("not_possible", "No failed event is waiting at that position.");
  work.faults.set(fault.id, null);
  if (work.event.type === "dismissEvent") return [];
  for (const { item, event } of fault.deliveries) {
    if (item === undefined && work.definition.listeners.has(event.type)) work.raised.push(event);
  }
  return fault.deliveries;
}
