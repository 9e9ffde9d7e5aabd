import { attributeValues } from "./attributes.ts";
import { WOKE } from "./events.ts";
import { INBOX, prefixes } from "./index-keys.ts";
import type { AttributeValues, ItemRecord } from "./records.ts";
import type { Workspace } from "./workspace.ts";

/** What the session can be searched by after this step. Call it once the step's items are finished. */
export function attributesAfter(work: Workspace): AttributeValues | undefined {
  const { attributes } = work.definition;
  if (!attributes || work.origin.fork) return undefined;
  const times = { activeAt: activeAt(work), waitingSince: waitingSince(work) };
  return attributeValues(attributes, { state: work.root.data, input: work.input }, times);
}

/** Being loaded, or read by an auditor, is no activity of the session's. */
function activeAt(work: Workspace): number {
  const { type } = work.event;
  if (type !== WOKE && !type.startsWith("audit.")) return work.now;
  const known = work.state?.head.attributes?.lastActivity as number | undefined;
  return known ?? work.loaded.lastStepAt ?? work.need({ lastStepAt: true });
}

/** When the oldest open item that is in somebody's inbox was added. */
function waitingSince(work: Workspace): number | null {
  const inbox = prefixes.anyList(work.address.tenant, INBOX);
  const waits = (item: ItemRecord | undefined): boolean =>
    item?.index !== undefined && Object.keys(item.index).some((key) => key.startsWith(inbox));
  const known = work.state?.head.attributes?.waitingSince as number | null | undefined;
  const changed = [...work.items.values()];
  if (known !== undefined && changed.every((item) => waits(item) === waits(work.stored(item.id)))) return known;
  if (waits(work.root)) return known ?? work.now;
  for (const id of work.state?.open.keys() ?? []) if (waits(work.peek(id))) return (work.peek(id) as ItemRecord).at;
  return changed.find(waits)?.at ?? null;
}
