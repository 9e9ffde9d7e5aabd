/** Queries of the index. They read the store, wake no session, and check access against what is stored now. */
import { idempotencyKeyOf } from "../actors/idempotency-key.ts";
import { pageSize } from "../actors/pages.ts";
import { rolesIn } from "../machines/access.ts";
import { type Address, keyPart } from "../machines/address.ts";
import type { ListEntry, ListOptions, SessionQuery, SessionSummary } from "../machines/gateway.ts";
import { ATTENTION, entryOfValue, itemOfKey, prefixes, SYSTEM_AUDIENCE, sessionOfKey } from "../machines/index-keys.ts";
import { Problem } from "../machines/problem.ts";
import { type Caller, type EffectRecord, type Origin, stateName } from "../machines/records.ts";
import { BUILT_IN_ROLES, type SessionDefinition } from "../machines/session.ts";
import { ORIGIN, type Reader, storeUnavailable } from "../store/reader.ts";
import type { Store } from "../store/store.ts";

/** How many entries one page may pass over, for a caller who may see few of them. */
export const SCANNED_PER_PAGE = 2_000;
const SUBSCRIBERS_PER_READ = 256;

export interface Source {
  readonly store: Store;
  reader(address: Address): Reader;
  definition(address: Address): Promise<SessionDefinition | undefined>;
}

interface Row {
  readonly suffix: string;
  readonly value: string;
  /** The prefixes under which it was found. */
  readonly under: number[];
}

export async function listSessions(
  source: Source,
  definition: SessionDefinition,
  caller: Caller,
  query: SessionQuery,
): Promise<{ sessions: SessionSummary[]; next?: string }> {
  const { tenant } = caller;
  const agent = definition.name;
  const reach = caller.roles.map((role) =>
    BUILT_IN_ROLES.includes(role) ? "all" : definition.roles.get(role)?.sessions,
  );
  if (!caller.system && reach.every((rule) => rule === undefined)) return { sessions: [] };
  const ownOnly = !caller.system && reach.every((rule) => rule === undefined || rule === "own");
  let prefix = ownOnly ? prefixes.byMember(tenant, agent, caller.sub) : prefixes.byAge(tenant, agent);
  if (query.prefix && !ownOnly) prefix = prefixes.byId(tenant, agent) + keyPart(query.prefix);
  const ranges = ownOnly ? [prefix, prefixes.children(tenant, agent)] : [prefix];
  const { found, next } = await page(source.store, ranges, query, async ({ suffix }) => {
    const id = sessionOfKey(prefix + suffix);
    if (!id.startsWith(query.prefix ?? "")) return undefined;
    const stored = await outlineOrNothing(source.reader({ tenant, agent, session: id }));
    if (!stored || (!caller.system && rolesIn(definition, stored.origin, caller).length === 0)) return undefined;
    const state = stateName(stored.head.root.value);
    return (query.state ?? state) === state
      ? { id, state, seq: stored.head.seq, createdAt: stored.origin.at, fork: stored.origin.fork && (true as const) }
      : undefined;
  });
  return { sessions: found, next };
}

export async function listEntries(
  source: Source,
  caller: Caller,
  list: string,
  options: ListOptions,
): Promise<{ entries: ListEntry[]; next?: string }> {
  const { tenant } = caller;
  const roles = caller.system
    ? [SYSTEM_AUDIENCE, ...caller.roles]
    : [...new Set(caller.roles)].filter((role) => role !== SYSTEM_AUDIENCE);
  const lists = roles.map((role) => prefixes.list(tenant, list, role));
  const { found, next } = await page(source.store, lists, options, async ({ suffix, value, under }) => {
    const { agent, session, item } = itemOfKey(suffix);
    const { except, summary } = entryOfValue(value);
    if (except?.includes(caller.sub)) return undefined;
    const audience = under.map((at) => roles[at] as string);
    if (!caller.system && !audience.some((role) => BUILT_IN_ROLES.includes(role))) {
      const address = { tenant, agent, session };
      const [definition, stored] = await Promise.all([
        source.definition(address),
        outlineOrNothing(source.reader(address)),
      ]);
      if (!definition || !stored || rolesIn(definition, stored.origin, { ...caller, roles: audience }).length === 0)
        return undefined;
    }
    const shown = list === ATTENTION ? await withKey(source.reader({ tenant, agent, session }), summary) : summary;
    return { agent, session, item, summary: shown };
  });
  return { entries: found, next };
}

/** Adds to the entry of an unknown outcome the key that the outside system was given, by which an operator looks it up. */
async function withKey(reader: Reader, summary: unknown): Promise<unknown> {
  const { need, effect: id } = (summary ?? {}) as { need?: unknown; effect?: unknown };
  if (need !== "unknown" || typeof id !== "string") return summary;
  const { records } = await reader.hot([ORIGIN, id]);
  const parsed = await reader.parse(records).catch(() => undefined);
  const [origin, effect] = [parsed?.get(ORIGIN), parsed?.get(id)] as [Origin?, EffectRecord?];
  return origin && effect ? { ...(summary as object), key: idempotencyKeyOf(origin.uid, effect) } : summary;
}

/** Every session with a live subscription to a topic, a batch at a time. */
export async function* subscribers(store: Store, tenant: string, topic: string): AsyncGenerator<Address[]> {
  let previous = "";
  for await (const keys of keyBatches(store, prefixes.topic(tenant, topic), SUBSCRIBERS_PER_READ)) {
    yield keys.flatMap((key) => {
      const { agent, session } = itemOfKey(key);
      const repeated = previous === `${agent}/${session}`;
      previous = `${agent}/${session}`;
      return repeated ? [] : [{ tenant, agent, session }];
    });
  }
}

/** Every key of the index that starts with `prefix`, in order. */
export async function* keyBatches(store: Store, prefix: string, size: number): AsyncGenerator<string[]> {
  for (let after: string | undefined; ; ) {
    const keys = (await scan(store, prefix, after, size)).map(([key]) => key);
    yield keys;
    if (keys.length < size) return;
    after = keys.at(-1);
  }
}

/** One session whose records are damaged must not break the list that it is in. */
export function outlineOrNothing(reader: Reader): ReturnType<Reader["outline"]> {
  return reader.outline().catch((error: unknown) => {
    if (error instanceof Problem) throw error;
    return undefined;
  });
}

function scan(store: Store, ...range: Parameters<Store["scan"]>): ReturnType<Store["scan"]> {
  return store.scan(...range).catch(() => Promise.reject(storeUnavailable()));
}

/** Merges ranges of the index by what follows their prefixes, and keeps what `admit` returns. */
async function page<T>(
  store: Store,
  lists: readonly string[],
  { cursor, limit }: ListOptions,
  admit: (row: Row) => Promise<T | undefined>,
): Promise<{ found: T[]; next?: string }> {
  const size = Math.max(1, pageSize(limit));
  let after = suffixOfCursor(cursor);
  const found: T[] = [];
  /** The next page must begin past this. */
  let passed = "";
  for (let scanned = 0; found.length < size && scanned < SCANNED_PER_PAGE; ) {
    const batch = Math.max(size, scanned) + 1;
    passed = after ?? "";
    const ranges = await Promise.all(
      lists.map((prefix) => scan(store, prefix, after === undefined ? after : prefix + after, batch)),
    );
    const merged = new Map<string, Row>();
    for (const [at, range] of ranges.entries()) {
      for (const [key, value] of range) {
        const suffix = key.slice((lists[at] as string).length);
        merged.set(suffix, { suffix, value, under: [...(merged.get(suffix)?.under ?? []), at] });
      }
    }
    const rows = [...merged.values()].sort((a, b) => (a.suffix < b.suffix ? -1 : 1)).slice(0, batch);
    const admitted = await Promise.all(rows.map(admit));
    for (const [at, row] of rows.entries()) {
      if (found.length === size) return { found, next: cursorOf(after) };
      const entry = admitted[at];
      after = row.suffix;
      if (entry === undefined) continue;
      found.push(entry);
      passed = after;
    }
    if (rows.length < batch) return { found };
    scanned += batch;
  }
  return { found, next: cursorOf(shortestPast(passed, after ?? "")) };
}

/** The last row read may name a session that is not the caller's, so a cursor holds only as much of it as moves on. */
export function shortestPast(passed: string, last: string): string {
  let same = 0;
  while (same < last.length && last[same] === passed[same]) same++;
  return last.slice(0, same + 1);
}

export function suffixOfCursor(cursor: string | undefined): string | undefined {
  const suffix = cursor === undefined ? undefined : Buffer.from(cursor, "base64url").toString();
  if (suffix === undefined || /^[!-~]*$/.test(suffix)) return suffix;
  throw new Problem("invalid_request", "The cursor is not one that this list gave.");
}

export function cursorOf(suffix: string | undefined): string {
  return Buffer.from(suffix ?? "").toString("base64url");
}
