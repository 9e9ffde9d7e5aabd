/** Whether a caller's event may enter a session. `can` in a view and the refusal of a send both come from here. */
import { holdsAny, notFound } from "./access.ts";
import { BUILT_IN_EVENTS, type EventDefinition, parseData } from "./events.ts";
import type { Behaviour, Refusal } from "./item.ts";
import { Problem } from "./problem.ts";
import {
  type Caller,
  type Delivered,
  type EventInput,
  type ItemRecord,
  ROOT,
  type Sender,
  stateName,
} from "./records.ts";
import type { SessionDefinition } from "./session.ts";

/** Why the item or the session cannot take this event now; undefined if it can. */
export function obstacle(
  definition: SessionDefinition,
  kind: Behaviour,
  item: ItemRecord,
  event: Delivered & { sender: Sender },
): Refusal | undefined {
  const { type, sender } = event;
  const said = kind.refuse?.({
    id: item.id,
    data: item.data,
    value: item.value,
    state: stateName(item.value),
    type,
    sender,
  });
  if (said !== undefined) return said;
  // A fact is stored whatever state the session is in, so that later proposals can be held against it.
  const isFact = item.id === ROOT && (event.topic !== undefined || definition.listeners.has(type));
  const chartDecides = item.id !== ROOT || (!isFact && kind.chart?.mentions(type));
  if (item.open && (!chartDecides || chartTakes(kind, item, event))) return undefined;
  return `This ${item.kind} is ${stateName(item.value)}, so it cannot take "${type}".`;
}

function chartTakes(kind: Behaviour, item: ItemRecord, event: Delivered): boolean {
  try {
    return kind.chart?.can(item, event) ?? false;
  } catch {
    // A guard that throws is no refusal: it needs data that `can` lacks, or has a bug that the step will record.
    return true;
  }
}

/** Finds an event's definition and checks the sender's role. `item` is the one that the event names, if any. */
export function authorise(
  definition: SessionDefinition,
  caller: Caller,
  sender: Sender,
  event: EventInput,
  item: ItemRecord | undefined,
): EventDefinition {
  const { type } = event;
  const allowed = (candidate: EventDefinition): boolean => caller.system === true || holdsAny(sender, candidate.from);
  const builtIn = Object.hasOwn(BUILT_IN_EVENTS, type);
  const scope = event.item === undefined || builtIn ? definition : item && definition.kinds.get(item.kind);
  const found = scope?.events.get(type);
  if (found && allowed(found)) return found;

  const ofItems = [...definition.kinds.values()].flatMap((kind) => (kind.kind !== ROOT && kind.events.get(type)) || []);
  const ofSession = definition.events.get(type);
  if (!ofSession && ofItems.length === 0) {
    throw new Problem("unknown_event", `"${type.slice(0, 128)}" is not an event of "${definition.name}".`);
  }
  if (event.item === undefined && ofItems.some(allowed)) {
    throw new Problem("invalid_event", `"${type}" must name the item that it is for.`);
  }
  if (event.item !== undefined && ofItems.some(allowed)) throw notFound("item");
  if (event.item !== undefined && ofSession && allowed(ofSession)) {
    throw new Problem("invalid_event", `"${type}" goes to the session and takes no item.`);
  }
  throw new Problem("forbidden", `None of your roles may send "${type}".`);
}

export function eventData(definition: EventDefinition, event: EventInput): unknown {
  return parseData(definition.data, event.data, `The data of "${event.type}"`);
}
