import type { JournalEntry } from "troupe-runtime/engine";

export interface StoredRun {
  readonly agent: string;
  readonly session: string;
  /** The top-level state that it stands at. */
  readonly state: string;
  readonly journal: readonly JournalEntry[];
}

export interface RunEvidence {
  readonly runs: readonly StoredRun[];
  /** One line for each time that a tool's function ran: its input's id, then the idempotency key. */
  readonly ledger: readonly string[];
  /** The schedule's interval, and a span throughout which it was active. */
  readonly ticks: { readonly everyMs: number; readonly from: number; readonly to: number };
}

export type RunViolations = Record<
  | "startedAfterItsFact"
  | "startedUnapproved"
  | "deniedButRan"
  | "toolRanTwice"
  | "toolLedgerDisagrees"
  | "occurrenceRepeated"
  | "occurrenceMissed"
  | "runStuck",
  string[]
>;

interface Call {
  readonly tool: string;
  readonly state: string;
}

const ENDED = ["succeeded", "failed", "cancelled", "unknown"];
/** Calls that write nothing to the ledger. */
const SILENT = ["remember", "clerk", "sign"];
const stateOf = (value: unknown): string => (typeof value === "string" ? value : Object.keys(value as object)[0]);

/** Compares the journals of agents and workflows with the ledger and the timetable. `seen` counts what took place. */
export function auditRuns({ runs, ledger, ticks }: RunEvidence): {
  violations: RunViolations;
  seen: Record<string, number>;
} {
  const violations: RunViolations = {
    startedAfterItsFact: [],
    startedUnapproved: [],
    deniedButRan: [],
    toolRanTwice: [],
    toolLedgerDisagrees: [],
    occurrenceRepeated: [],
    occurrenceMissed: [],
    runStuck: [],
  };
  const seen: Record<string, number> = {};
  const count = (what: string): void => {
    seen[what] = (seen[what] ?? 0) + 1;
  };
  const acts = new Map<string, string[]>();
  for (const [id, key] of ledger.map((line) => line.split(" "))) acts.set(id, [...(acts.get(id) ?? []), key]);
  const calls = new Map<string, Call>();
  const occurrences: number[] = [];

  for (const run of runs) {
    const own = callsOf(run, violations);
    for (const [id, call] of own) calls.set(id, call);
    const states = [...own.values()].map(({ state }) => state);
    // An unknown outcome rightly waits for an operator.
    const atRest = run.agent === "purchase" ? ["succeeded", "failed"] : ["idle", "done"];
    const waits = states.includes("unknown");
    if (states.some((state) => !ENDED.includes(state)) || !(waits || atRest.includes(run.state)))
      violations.runStuck.push(`${run.session} (${run.state})`);
    count(`${run.agent} sessions`);
    if (run.journal.some(({ log }) => log?.some((line) => (line as { is: string }).is === "compacted")))
      count("compacted sessions");
    if (run.journal.some(({ items }) => items?.some(({ value }) => value === "invalidated"))) count("invalidated");
    for (const { event } of run.journal) {
      const at = (event.data as { trigger?: { scheduledFor?: string } } | undefined)?.trigger?.scheduledFor;
      if (event.type === "work.assigned" && at) occurrences.push(Date.parse(at));
    }
  }

  for (const id of acts.keys()) if (!calls.has(id)) violations.toolLedgerDisagrees.push(id);
  for (const [id, { tool, state }] of calls) {
    count(`${tool} ${state}`);
    if (SILENT.includes(tool)) continue;
    const keys = acts.get(id) ?? [];
    if (tool === "wire" && keys.length > 0) violations.deniedButRan.push(id);
    else if (keys.length === 0 ? state === "succeeded" : ["failed", "cancelled"].includes(state))
      violations.toolLedgerDisagrees.push(id);
    if ((tool === "file" ? new Set(keys).size : keys.length) > 1) violations.toolRanTwice.push(id);
  }

  occurrences.sort((a, b) => a - b);
  for (const [at, time] of [...occurrences, ticks.to].entries()) {
    const gapMs = time - (occurrences[at - 1] ?? ticks.from);
    if (gapMs === 0 && at > 0 && at < occurrences.length) violations.occurrenceRepeated.push(`${time}`);
    if (gapMs > ticks.everyMs) violations.occurrenceMissed.push(`before ${time}`);
  }
  return { violations, seen };
}

/** The last state of each call by its subject. A payment must start after its approval, and before any change. */
function callsOf({ session, journal }: StoredRun, violations: RunViolations): Map<string, Call> {
  const calls = new Map<string, Call>();
  const started = new Set<string>();
  const events = new Set<string>();
  for (const { event, items = [] } of journal) {
    events.add(event.type);
    for (const item of items.filter(({ kind }) => kind === "toolCall")) {
      const data = item.data as { tool: string; input: { id: string }; started?: true };
      calls.set(SILENT.includes(data.tool) ? `${session}/${item.id}` : data.input.id, {
        tool: data.tool,
        state: stateOf(item.value),
      });
      if (data.tool === "pay" && data.started && !started.has(item.id)) {
        if (events.has("changed")) violations.startedAfterItsFact.push(session);
        if (!events.has("approve")) violations.startedUnapproved.push(session);
      }
      started[data.started ? "add" : "delete"](item.id);
    }
  }
  return calls;
}
