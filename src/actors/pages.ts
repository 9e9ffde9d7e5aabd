import { senderIn } from "../machines/access.ts";
import type { ItemView, Page, SessionView } from "../machines/gateway.ts";
import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import { type Caller, type ItemRecord, itemId, itemNumber, type Origin, type Sender } from "../machines/records.ts";
import { BUILT_IN_ROLES, type SessionDefinition } from "../machines/session.ts";
import type { SessionState } from "../machines/state.ts";
import { viewItem, viewRoot } from "../machines/view.ts";

/** How many items one page may pass over, for a viewer who sees few of them. */
const SCANNED_PER_PAGE = 2_000;

export function pageSize(limit: number | undefined): number {
  if (limit === undefined) return LIMITS.pageDefault;
  if (Number.isInteger(limit) && limit >= 0 && limit <= LIMITS.pageMax) return limit;
  throw new Problem("invalid_request", `The limit must be a whole number up to ${LIMITS.pageMax}.`);
}

/** The caller as a viewer of this session or, for an auditor who asks, as another role. */
export function viewerIn(
  definition: SessionDefinition,
  origin: Origin,
  caller: Caller,
  as: string | undefined,
): Sender {
  const sender = senderIn(definition, origin, caller);
  if (as === undefined) return sender;
  if (!caller.system && !sender.roles.includes("auditor"))
    throw new Problem("forbidden", "Only an auditor can view as another role.");
  if (as === "model" || definition.roles.has(as) || BUILT_IN_ROLES.includes(as))
    return { sub: sender.sub, roles: [as] };
  throw new Problem("invalid_request", `"${as.slice(0, 64)}" is not a role of "${definition.name}".`);
}

export function lastOnPage(page: Page, itemCount: number): number {
  const last = page.before === undefined ? itemCount : Math.min(itemNumber(page.before) - 1, itemCount);
  if (Number.isNaN(last)) throw new Problem("invalid_request", "`before` must be the `next` of an earlier page.");
  return last;
}

/** One page of a viewer's view, newest items first chosen. `closed` loads the items that are not open. */
export async function buildView(
  definition: SessionDefinition,
  state: SessionState,
  viewer: Sender,
  page: Page,
  closed: (ids: string[]) => Promise<ReadonlyMap<string, ItemRecord>> | ReadonlyMap<string, ItemRecord>,
): Promise<SessionView> {
  const limit = pageSize(page.limit);
  const last = lastOnPage(page, state.head.items);
  const items: ItemView[] = [];
  const show = (item: ItemRecord): void => {
    const shown = viewItem(definition, item, viewer, state);
    if (shown) items.push(shown);
  };
  let number = last;
  while (number > 0 && items.length < limit && last - number < SCANNED_PER_PAGE) {
    const count = Math.min(number, Math.max(limit - items.length, last - number));
    const ids = Array.from({ length: count }, (_, back) => itemId(number - back));
    const loaded = await closed(ids.filter((id) => !state.open.has(id)));
    for (const id of ids) {
      if (items.length === limit) break;
      show(state.open.get(id) ?? (loaded.get(id) as ItemRecord));
      number--;
    }
  }
  items.reverse();
  if (page.before === undefined && number > 0) {
    const recent = items.splice(0);
    for (const item of state.open.values()) {
      if (items.length === limit || itemNumber(item.id) > number) break;
      show(item);
    }
    items.push(...recent);
  }
  const next = number > 0 ? itemId(number + 1) : undefined;
  return { seq: state.head.seq, ...viewRoot(definition, state.head.root, viewer, state), items, next };
}
