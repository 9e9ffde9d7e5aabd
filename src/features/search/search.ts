/** Finds sessions by their attributes. It reads one range of the index and the heads that it names, and wakes nobody. */
import { pageSize } from "../../actors/pages.ts";
import { BUILT_IN_ROLES, type Caller, type Runtime, rolesIn, type SessionDefinition } from "../../agent/engine.ts";
import { attributePrefix, attributeSuffix, valueKey } from "../../machines/attribute-keys.ts";
import { searchValues } from "../../machines/attributes.ts";
import { prefixes, sessionOfKey } from "../../machines/index-keys.ts";
import { cursorOf, outlineOrNothing, SCANNED_PER_PAGE, shortestPast, suffixOfCursor } from "../../runtime/lists.ts";
import { isIndexed } from "./backfill.ts";
import {
  type Bound,
  type FoundSession,
  meets,
  type Plan,
  planSearch,
  type SearchQuery,
  type SearchResult,
  visibleAttributes,
} from "./query.ts";

interface Search {
  readonly runtime: Runtime;
  readonly caller: Caller;
  readonly definition: SessionDefinition;
  readonly plan: Plan;
  readonly size: number;
  /** The page begins past this place in the order. */
  readonly after: string | undefined;
}

interface Match {
  /** Its place in the order. */
  readonly suffix: string;
  readonly found: FoundSession;
}

/**
 * One page of the agent's sessions that the caller may see and that meet the query.
 *
 * @example
 * const twoDaysAgo = new Date(Date.now() - 2 * 86_400_000);
 * const { sessions } = await searchSessions(runtime, caller, "claims", {
 *   where: { amount: { gt: 5000 }, waitingSince: { lt: twoDaysAgo } },
 *   sort: "waitingSince",
 * });
 */
export async function searchSessions(
  runtime: Runtime,
  caller: Caller,
  agent: string,
  query: SearchQuery = {},
): Promise<SearchResult> {
  const definition = await runtime.definitionOf({ tenant: caller.tenant, agent, session: "" });
  const plan = planSearch(definition, caller, query);
  const size = Math.max(1, pageSize(query.limit));
  const search = { runtime, caller, definition, plan, size, after: suffixOfCursor(query.cursor) };
  const reach = caller.roles.flatMap((role) =>
    BUILT_IN_ROLES.includes(role) ? "all" : (definition.roles.get(role)?.sessions ?? []),
  );
  if (!caller.system && reach.length === 0) return { sessions: [] };
  const indexed = !definition.attributes || (await isIndexed(runtime, caller.tenant, definition));
  const page = await (!caller.system && reach.every((rule) => rule === "own") ? amongOwn(search) : alongIndex(search));
  return indexed ? page : { ...page, partial: true, indexing: true };
}

/** Walks the index of the attribute that gives the order, between the limits that the query sets on it. */
async function alongIndex(search: Search): Promise<SearchResult> {
  const { runtime, caller, definition, plan, size } = search;
  const prefix = definition.attributes
    ? attributePrefix(caller.tenant, definition.name, plan.sort, plan.direction)
    : prefixes.byAge(caller.tenant, definition.name);
  const { first, last } = definition.attributes ? limitsOf(plan) : {};
  const sessions: FoundSession[] = [];
  let after = search.after !== undefined && search.after > (first ?? "") ? search.after : first;
  /** The next page must begin past this, which the caller already knows. */
  let passed = after ?? "";
  let scanned = 0;
  while (scanned < SCANNED_PER_PAGE) {
    const batch = Math.max(size, scanned) + 1;
    const keys = await runtime.admin.indexKeys(prefix, after === undefined ? after : prefix + after, batch);
    const suffixes = keys
      .map((key) => key.slice(prefix.length))
      .filter((suffix) => last === undefined || suffix < last);
    const matches = await Promise.all(suffixes.map((suffix) => matchOf(search, sessionOfKey(suffix))));
    for (const [at, suffix] of suffixes.entries()) {
      const match = matches[at];
      after = suffix;
      // A session whose value has changed since the scan has another place in the order by now.
      if (!match || (definition.attributes && match.suffix !== suffix)) continue;
      if (sessions.length === size) return { sessions, next: cursorOf(passed) };
      sessions.push(match.found);
      passed = suffix;
    }
    if (suffixes.length < batch) return { sessions };
    if (sessions.length === size) return { sessions, next: cursorOf(passed) };
    scanned += batch;
  }
  return {
    sessions,
    next: cursorOf(seesWholeIndex(search) ? after : shortestPast(passed, after ?? "")),
    partial: true,
  };
}

/** Whether every entry of the index is one that the caller may see, so that a cursor can name any. */
function seesWholeIndex({ caller: { system, roles }, definition, plan }: Search): boolean {
  const reachAll = roles.filter(
    (role) => BUILT_IN_ROLES.includes(role) || definition.roles.get(role)?.sessions === "all",
  );
  return system || (reachAll.length > 0 && visibleAttributes(definition, { roles: reachAll }).has(plan.sort));
}

/** The keys to scan lie after `first` and before `last`. */
function limitsOf({ conditions, sort, direction }: Plan): { first?: string; last?: string } {
  const { lower, upper } = conditions.find(({ name }) => name === sort) ?? {};
  const [start, end] = direction === "ascending" ? [lower, upper] : [upper, lower];
  /** "~" sorts after all that can follow a value in a key. */
  const limit = (bound: Bound | undefined, pastIfIncluded: boolean): string | undefined => {
    if (!bound) return undefined;
    const { key, exact } = valueKey(bound.form, direction);
    return (bound.included || !exact) === pastIfIncluded ? `${key}~` : key;
  };
  return { first: limit(start, false), last: limit(end, true) };
}

/** Someone who reaches only their own sessions has few, so these are all read, and the index of everyone's is not. */
async function amongOwn(search: Search): Promise<SearchResult> {
  const { runtime, caller, definition, size, after = "" } = search;
  const lists = [
    prefixes.byMember(caller.tenant, definition.name, caller.sub),
    prefixes.children(caller.tenant, definition.name),
  ];
  const ranges = await Promise.all(lists.map((prefix) => runtime.admin.indexKeys(prefix, undefined, SCANNED_PER_PAGE)));
  const matches = await Promise.all([...new Set(ranges.flat().map(sessionOfKey))].map((id) => matchOf(search, id)));
  const rest = matches
    .flatMap((match) => (match && match.suffix > after ? match : []))
    .sort((a, b) => (a.suffix < b.suffix ? -1 : 1));
  return {
    sessions: rest.slice(0, size).map(({ found }) => found),
    next: rest.length > size ? cursorOf(rest[size - 1]?.suffix) : undefined,
    partial: ranges.some((keys) => keys.length === SCANNED_PER_PAGE) || undefined,
  };
}

/** An attribute counts only where a role that sees it reaches this session, for the conditions and the order too. */
async function matchOf({ runtime, caller, definition, plan }: Search, id: string): Promise<Match | undefined> {
  const stored = await outlineOrNothing(
    runtime.admin.reader({ tenant: caller.tenant, agent: definition.name, session: id }),
  );
  if (!stored || stored.origin.fork) return undefined;
  const roles = rolesIn(definition, stored.origin, caller);
  if (roles.length === 0 && !caller.system) return undefined;
  const visible = visibleAttributes(definition, { roles, system: caller.system });
  const values = searchValues(stored.head, stored.origin);
  const seen = (name: string): (typeof values)[string] => (visible.has(name) ? (values[name] ?? null) : null);
  const place = seen(plan.sort);
  if (place === null || !plan.conditions.every((condition) => meets(condition, seen(condition.name)))) return undefined;
  const attributes: Record<string, string | number | boolean> = {};
  for (const [name, type] of visible) {
    const value = seen(name);
    if (value === null || name === "state") continue;
    attributes[name] = type === "date" && typeof value === "number" ? new Date(value).toJSON() : value;
  }
  const found = { id, state: values.state as string, attributes };
  return { suffix: attributeSuffix(place, plan.direction, stored.origin.at, id), found };
}
