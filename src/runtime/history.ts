import { lastOnPage, pageSize } from "../actors/pages.ts";
import type { Page, SessionView } from "../machines/gateway.ts";
import { type ItemRecord, itemId, itemNumber, ROOT, type Sender } from "../machines/records.ts";
import type { SessionDefinition } from "../machines/session.ts";
import { upgrade } from "../machines/upgrade.ts";
import { viewItem, viewRoot } from "../machines/view.ts";
import type { Reader } from "../store/reader.ts";

const ENTRIES_PER_LOOK = 256;
const NOTHING_PENDING = { effects: new Map(), faults: new Map() };

/** A page of the session as it stood at a position, from the journal alone. It has no controls. */
export async function viewAt(
  definition: SessionDefinition,
  reader: Reader,
  viewer: Sender,
  seq: number,
  page: Page,
): Promise<SessionView> {
  const limit = pageSize(page.limit);
  const last = lastOnPage(page, Number.POSITIVE_INFINITY);
  const latest = new Map<string, ItemRecord>();
  // Going back, the first version met of each item is the one that stood. An item's birth shows that all later ones were met.
  let oldest = Number.POSITIVE_INFINITY;
  let births = 0;
  for (let upTo = seq; upTo > 0 && (births < limit || !latest.has(ROOT)); upTo -= ENTRIES_PER_LOOK) {
    const entries = await reader.range(Math.max(0, upTo - ENTRIES_PER_LOOK), upTo, "items");
    for (const item of entries.reverse().flatMap(({ items = [] }) => items.toReversed())) {
      if (!latest.has(item.id)) latest.set(item.id, item);
      if (item.was !== undefined || !(itemNumber(item.id) <= last) || births >= limit) continue;
      oldest = Math.min(oldest, itemNumber(item.id));
      births++;
    }
  }
  const current = (item: ItemRecord): ItemRecord => upgrade(definition, { ...item, open: undefined });
  const items = Array.from({ length: births }, (_, at) => latest.get(itemId(oldest + at)) as ItemRecord)
    .flatMap((item) => viewItem(definition, current(item), viewer, NOTHING_PENDING) ?? [])
    .map((item) => ({ ...item, can: [] }));
  const root = viewRoot(definition, current(latest.get(ROOT) as ItemRecord), viewer, NOTHING_PENDING);
  return { seq, ...root, can: [], items, next: births > 0 && oldest > 1 ? itemId(oldest) : undefined };
}
