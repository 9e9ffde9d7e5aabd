/** Reads the store and wakes no session, so whatever was left to do has to finish by itself. */
import { type JournalEntry, type Runtime, systemCaller } from "troupe-runtime/engine";
import type { StoredSession } from "./audit.ts";
import type { StoredRun } from "./run-audit.ts";

const system = systemCaller("default");

async function* sessionsOf(runtime: Runtime, agent: string): AsyncGenerator<StoredRun> {
  let cursor: string | undefined;
  do {
    const page = await runtime.sessions(system, agent, { cursor, limit: 1000 });
    for (const { id: session, state, seq } of page.sessions) {
      const journal: JournalEntry[] = [];
      while (journal.length < seq) {
        journal.push(...(await runtime.journal(system, { agent, session }, { after: journal.length, limit: 1000 })));
      }
      yield { agent, session, state, journal };
    }
    cursor = page.next;
  } while (cursor);
}

export async function readTallies(runtime: Runtime): Promise<Map<string, StoredSession>> {
  const sessions = new Map<string, StoredSession>();
  for await (const { agent, session, journal } of sessionsOf(runtime, "tally")) {
    const stored = await runtime.admin.peek({ tenant: "default", agent, session });
    sessions.set(session, { journal, count: stored?.state.count ?? 0 });
  }
  return sessions;
}

export async function readRuns(runtime: Runtime): Promise<StoredRun[]> {
  const runs: StoredRun[] = [];
  for (const agent of ["desk", "clerk", "purchase"]) for await (const run of sessionsOf(runtime, agent)) runs.push(run);
  return runs;
}

/** The actions that are still unknown, though the ledger says that they ran on a process which was never killed. */
export async function needlessUnknowns(runtime: Runtime, ledger: readonly string[], killed: ReadonlySet<string>) {
  const workers = new Map<string, string>();
  for (const [, key, pid] of ledger.map((line) => line.split(" "))) workers.set(key.split(".", 2).join("."), pid);
  const found: string[] = [];
  let cursor: string | undefined;
  do {
    const page = await runtime.list({ sub: "audit", tenant: "default", roles: ["operator"] }, "attention", { cursor });
    for (const { agent, session, summary } of page.entries.filter((entry) => entry.summary.need === "unknown")) {
      const { origin } = await runtime.admin.reader({ tenant: "default", agent, session }).outline();
      const pid = workers.get(`${origin.uid}.${summary.effect}`);
      if (pid !== undefined && !killed.has(pid)) found.push(`${session}/${summary.effect}`);
    }
    cursor = page.next;
  } while (cursor);
  return found;
}
