/** Projects records for one viewer. Every path that shows a session goes through here. */

import { holdsAny } from "./access.ts";
import { obstacle } from "./admission.ts";
import { BUILT_IN_EVENTS } from "./events.ts";
import type { ItemView, SessionView } from "./gateway.ts";
import type { Behaviour } from "./item.ts";
import { jsonForm } from "./json.ts";
import {
  type EffectRecord,
  type ItemRecord,
  type JournalEntry,
  type Origin,
  ROOT,
  rootOf,
  type Sender,
  stateName,
} from "./records.ts";
import { BUILT_IN_ROLES, type SessionDefinition } from "./session.ts";

/** What an operator can decide, beside the items' own events. */
export interface Pending {
  readonly effects: ReadonlyMap<string, Pick<EffectRecord, "item" | "unknown">>;
  readonly faults: ReadonlyMap<string, unknown>;
  /** Left out where no control is shown. */
  readonly origin?: Origin;
}

const NONE: readonly string[] = Object.freeze([]);

/** The viewer's view of an item, in its JSON form. Undefined when the viewer does not see the item. */
export function content(kind: Behaviour | undefined, item: ItemRecord, viewer: Sender): unknown {
  const { roles } = viewer;
  if (kind) {
    const args = { id: item.id, data: item.data, value: item.value, state: stateName(item.value), viewer };
    for (const [role, view] of kind.views) {
      const applies =
        role === "*" ? roles.some((own) => isParticipant(own) && !kind.views.has(own)) : roles.includes(role);
      const shown = applies ? guarded(() => jsonForm(view(args))) : undefined;
      if (shown !== undefined && (role !== "operator" || !roles.includes("auditor"))) return shown;
    }
  }
  if (roles.includes("auditor")) return jsonForm(item.data);
  return roles.includes("operator") ? null : undefined;
}

export function viewItem(
  definition: SessionDefinition,
  item: ItemRecord,
  viewer: Sender,
  pending: Pending,
): ItemView | undefined {
  const kind = definition.kinds.get(item.kind);
  const view = content(kind, item, viewer);
  if (view === undefined) return undefined;
  const { id, value, at } = item;
  const can = controls(definition, kind, item, viewer, pending);
  const shown = { id, kind: item.kind, state: stateName(value), value: nested(item), view, can, at };
  return holdsAny(viewer, BUILT_IN_ROLES) ? { ...shown, by: item.by, run: item.run, turn: item.turn } : shown;
}

export function viewRoot(
  definition: SessionDefinition,
  root: ItemRecord,
  viewer: Sender,
  pending: Pending,
): Pick<SessionView, "state" | "value" | "view" | "can" | "roles" | "fork"> {
  const view = content(definition.root, root, viewer) ?? undefined;
  const can = controls(definition, definition.root, root, viewer, pending);
  return {
    state: stateName(root.value),
    value: nested(root),
    view,
    can,
    roles: viewer.roles,
    fork: pending.origin?.fork,
  };
}

/** A journal entry without its content: positions, types, ids, states and who acted. */
export function outline(entry: JournalEntry): JournalEntry {
  const { seq, at, run, turn, effect, effects, event } = entry;
  const items = entry.items?.map(({ id, kind, value, open, seq, at, by }) => ({
    id,
    kind,
    value,
    open,
    seq,
    at,
    by,
    data: null,
  }));
  const error = entry.error === undefined ? undefined : "A handler failed.";
  return {
    seq,
    at,
    run,
    turn,
    effect,
    effects,
    items,
    error,
    event: { type: event.type, item: event.item, sender: event.sender, data: decisionIn(event) },
  };
}

/** What an operator decided, without the output or the note that came with it. */
function decisionIn({ type, data }: JournalEntry["event"]): object | undefined {
  if (type !== "resolve" && type !== "retryEvent" && type !== "dismissEvent") return undefined;
  const { seq, outcome, effect } = data as Record<string, unknown>;
  return { seq, outcome, effect };
}

function controls(
  definition: SessionDefinition,
  kind: Behaviour | undefined,
  item: ItemRecord,
  sender: Sender,
  pending: Pending,
): readonly string[] {
  const operates = sender.roles.includes("operator");
  if (!item.open && !operates) return NONE;
  const can: string[] = [];
  const isRoot = item.id === ROOT;
  (isRoot ? definition.events : kind?.events)?.forEach((event, type) => {
    if (!holdsAny(sender, event.from)) return;
    if (!isRoot || !Object.hasOwn(BUILT_IN_EVENTS, type)) {
      const probe = { type, sender, seq: item.seq, at: item.at };
      if (guarded(() => obstacle(definition, kind as Behaviour, item, probe)) === undefined) can.push(type);
    } else if (
      type.endsWith("Member")
        ? !(pending.origin && rootOf(pending.origin))
        : type !== "resolve" && pending.faults.size > 0
    ) {
      can.push(type);
    }
  });
  if (!operates) return can;
  for (const effect of pending.effects.values())
    if (effect.unknown && effect.item === item.id) return [...can, "resolve"];
  return can;
}

function isParticipant(role: string): boolean {
  return role !== "model" && role !== "operator" && role !== "auditor";
}

function nested({ value }: ItemRecord): ItemRecord["value"] | undefined {
  return typeof value === "string" ? undefined : value;
}

/** A view that throws shows that it did, and nothing of the item or of the error. */
function guarded(project: () => unknown): unknown {
  try {
    return project();
  } catch {
    return "This item's view failed.";
  }
}
