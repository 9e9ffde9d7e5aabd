/** What waits for people, counted over all tenants from the index. No session is woken. */
import { setTimeout as sleep } from "node:timers/promises";
import { INBOX } from "../agent/approval.ts";
import { tenantsOf } from "../features/checkpoints/stored.ts";
import { ATTENTION, entryOfValue, listPrefix, prefixes, timeOfKey } from "../machines/index-keys.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { StoreUsage } from "../store/usage.ts";

const PAGE = 1_000;
/** Past this many rows of one list, the figures are lower bounds. */
const MOST_ROWS = 100_000;
/** A count is kept for this long, and for at least this many times as long as it took. */
const KEPT_MS = 15_000;
const KEPT_TIMES = 20;
/** A scrape waits this long for a new count, and then gives the last. */
const SCRAPE_WAIT_MS = 2_000;

export interface Census {
  /** Entries of the attention list, by their `need`. */
  readonly attention: ReadonlyMap<string, number>;
  readonly budgetPausedRuns: number;
  /** When the oldest pending approval was asked for. */
  readonly oldestApprovalAt: number | undefined;
  readonly usage: StoreUsage | undefined;
}

/** Returns a function that gives a recent count. Only the node that holds the first shard counts, so a cluster has one. */
export function censusOf(runtime: Runtime): () => Promise<Census | undefined> {
  let latest: Census | undefined;
  let counting: Promise<void> | undefined;
  let staleAtMs = 0;
  const recount = async (): Promise<void> => {
    const startedMs = performance.now();
    latest = await count(runtime).catch(() => undefined);
    staleAtMs = performance.now() + Math.max(KEPT_MS, (performance.now() - startedMs) * KEPT_TIMES);
    counting = undefined;
  };
  return async () => {
    if (runtime.ports.ownership.fence(0) === undefined) return undefined;
    if (performance.now() >= staleAtMs) counting ??= recount();
    if (counting) await Promise.race([counting, sleep(SCRAPE_WAIT_MS, undefined, { ref: false })]);
    return latest;
  };
}

async function count(runtime: Runtime): Promise<Census> {
  const attention = new Map<string, number>();
  let budgetPausedRuns = 0;
  let oldestApprovalAt: number | undefined;
  for await (const tenant of tenantsOf(runtime)) {
    for await (const [, { need = "other", paused = 0 }] of rowsOf(
      runtime,
      prefixes.list(tenant, ATTENTION, "operator"),
    )) {
      attention.set(need, (attention.get(need) ?? 0) + 1);
      if (need === "budget") budgetPausedRuns += paused;
    }
    for await (const [key, { kind }] of rowsOf(runtime, listPrefix(tenant, INBOX))) {
      if (kind === "approval") oldestApprovalAt = Math.min(oldestApprovalAt ?? Infinity, timeOfKey(key));
    }
  }
  return { attention, budgetPausedRuns, oldestApprovalAt, usage: await runtime.admin.storeUsage() };
}

type Summary = { readonly need?: string; readonly kind?: string; readonly paused?: number };

async function* rowsOf({ ports }: Runtime, prefix: string): AsyncGenerator<[key: string, summary: Summary]> {
  let after: string | undefined;
  for (let read = 0; read < MOST_ROWS; read += PAGE) {
    const rows = await ports.store.scan(prefix, after, PAGE);
    for (const [key, value] of rows) yield [key, (entryOfValue(value).summary ?? {}) as Summary];
    if (rows.length < PAGE) return;
    after = rows.at(-1)?.[0];
  }
}
