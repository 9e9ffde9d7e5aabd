/** What operators do about many runs at once: those that wait for a model, and those that have failed. */
import { z } from "zod";
import {
  ATTENTION,
  type Caller,
  type EventInput,
  type Gateway,
  LIMITS,
  type ListEntry,
  Problem,
} from "../../agent/engine.ts";
import { NEEDS } from "./items.ts";

const CONCURRENCY = 16;

export const stalledFilter = z.strictObject({
  cause: z.string().optional().describe("Such as outage, rate_limit, key or quota."),
  model: z.string().optional(),
  agent: z.string().optional(),
  state: z.enum(["waiting", "failed"]).optional(),
  before: z.coerce
    .number()
    .optional()
    .describe(
      "Only runs that stalled at or before this time, in milliseconds since 1970. It makes a request safe to repeat.",
    ),
});

/** A run must match every field that is given. */
export type StalledFilter = z.output<typeof stalledFilter>;

export interface StalledGroup {
  readonly state: "waiting" | "failed";
  readonly cause: string;
  readonly agent: string;
  readonly model?: string;
  readonly runs: number;
  /** When the oldest of them stalled, and what one of them was told. */
  readonly since: number;
  /** When the newest of them stalled. As `before`, it limits a resume or a cancel to these runs. */
  readonly latest: number;
  readonly message?: string;
}

export interface BulkReport {
  /** How many sessions took the event, and how many had moved on or refused it. */
  readonly changed: number;
  readonly skipped: number;
}

type Stalled = Omit<StalledGroup, "runs" | "latest"> & ListEntry;

/**
 * Counts the runs in an operator's tenant that wait for a model or have failed, by cause.
 *
 * @example
 * await stalledRuns(runtime, operator); // [{ state: "failed", cause: "key", agent: "desk", runs: 212, ... }]
 */
export async function stalledRuns(
  runtime: Gateway,
  caller: Caller,
  filter: StalledFilter = {},
): Promise<StalledGroup[]> {
  const groups = new Map<string, StalledGroup>();
  for (const { state, cause, agent, model, since, message } of await matching(runtime, caller, filter)) {
    const key = JSON.stringify([state, cause, agent, model]);
    const { runs = 0, since: earliest = since, latest = since } = groups.get(key) ?? {};
    groups.set(key, {
      state,
      cause,
      agent,
      model,
      runs: runs + 1,
      since: Math.min(earliest, since),
      latest: Math.max(latest, since),
      message,
    });
  }
  return [...groups.values()].sort((a, b) => b.runs - a.runs);
}

/**
 * Resumes the failed runs that match, and has the waiting ones try at once.
 *
 * @example
 * await resumeRuns(runtime, operator, { cause: "key" });
 */
export function resumeRuns(runtime: Gateway, caller: Caller, filter: StalledFilter): Promise<BulkReport> {
  return sendToAll(runtime, caller, filter, ({ state, item }) =>
    state === "waiting" ? { type: "retry", item } : { type: "resume" },
  );
}

/**
 * Cancels the waiting and failed runs that match.
 *
 * @example
 * await cancelRuns(runtime, operator, { cause: "outage", agent: "digest" });
 */
export function cancelRuns(runtime: Gateway, caller: Caller, filter: StalledFilter): Promise<BulkReport> {
  return sendToAll(runtime, caller, filter, () => ({ type: "cancel" }));
}

async function sendToAll(
  runtime: Gateway,
  caller: Caller,
  filter: StalledFilter,
  eventFor: (run: Stalled) => EventInput,
): Promise<BulkReport> {
  // The list is read to its end first, since a run that is resumed and fails again comes back to it.
  const runs = await matching(runtime, caller, filter);
  const report = { changed: 0, skipped: 0 };
  const work = async (): Promise<void> => {
    for (let run = runs.pop(); run; run = runs.pop()) {
      const { agent, session, item } = run;
      try {
        // A run that has recovered since the list was read must not be cancelled for what it no longer suffers from.
        const { items, state } = await runtime.view(caller, { agent, session }, { limit: 1 });
        const stalled =
          run.state === "failed"
            ? state === "failed"
            : items.some((shown) => shown.id === item && WAITS.has(shown.state));
        if (stalled) await runtime.send(caller, { agent, session }, eventFor(run));
        report[stalled ? "changed" : "skipped"]++;
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        report.skipped++;
      }
    }
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
  return report;
}

const WAITS = new Set(["waiting", "trying"]);

async function matching(runtime: Gateway, caller: Caller, given: StalledFilter): Promise<Stalled[]> {
  if (!caller.roles.includes("operator")) throw new Problem("forbidden", "Only operators can act on runs in bulk.");
  // A misspelt field must not widen a cancel to every run.
  const filter = stalledFilter.safeParse(given);
  if (!filter.success) throw new Problem("invalid_request", z.prettifyError(filter.error));
  const { before = Number.POSITIVE_INFINITY, ...fields } = filter.data;
  const wanted = Object.entries(fields).filter(([, value]) => value !== undefined);
  const runs: Stalled[] = [];
  let cursor: string | undefined;
  do {
    const page = await runtime.list(caller, ATTENTION, { cursor, limit: LIMITS.pageMax });
    for (const entry of page.entries) {
      const { need, cause = "", model, message, at: since = 0 } = (entry.summary ?? {}) as Summary;
      if (need !== NEEDS.waiting && need !== NEEDS.failed) continue;
      const run: Stalled = {
        ...entry,
        state: need === NEEDS.waiting ? "waiting" : "failed",
        cause,
        model,
        message,
        since,
      };
      if (since <= before && wanted.every(([field, value]) => run[field as keyof typeof fields] === value))
        runs.push(run);
    }
    cursor = page.next;
  } while (cursor !== undefined);
  return runs;
}

type Summary = Partial<Record<"need" | "cause" | "model" | "message", string> & { at: number }>;
