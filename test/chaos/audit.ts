import type { JournalEntry } from "troupe-runtime/engine";

/** What a client was told: this event is stored in this session, at this position if it was given one. */
export interface Acknowledged {
  readonly id: string;
  readonly session: string;
  readonly seq?: number;
  readonly work?: string;
}

export interface StoredSession {
  readonly journal: readonly JournalEntry[];
  /** The counter in the session's state. */
  readonly count: number;
}

export interface Evidence {
  readonly acknowledged: readonly Acknowledged[];
  readonly sessions: ReadonlyMap<string, StoredSession>;
  /** One line for each time that an effect's function ran: the event's id, then the idempotency key. */
  readonly ledger: readonly string[];
}

/** The ids that break each promise. A clean run has none. */
export type Violations = Record<
  "lost" | "appliedTwice" | "outOfOrder" | "onceStartedTwice" | "keyChanged" | "ledgerDisagrees" | "stuck",
  string[]
>;

const ENDED = ["done", "failed", "unknown"];

/** Compares what clients were told with the journals and with the ledger. */
export function audit({ acknowledged, sessions, ledger }: Evidence): {
  violations: Violations;
  jobs: Record<string, number>;
} {
  const violations: Violations = {
    lost: [],
    appliedTwice: [],
    outOfOrder: [],
    onceStartedTwice: [],
    keyChanged: [],
    ledgerDisagrees: [],
    stuck: [],
  };
  const positions = new Map<string, number>();
  const jobs = new Map<string, { state: string; work: string }>();
  for (const [session, { journal, count }] of sessions) {
    const latest = new Map<string, number>();
    let added = 0;
    for (const [at, { seq, event, items = [] }] of journal.entries()) {
      if (seq !== at + 1) violations.lost.push(`${session} at ${at + 1}`);
      for (const { kind, data, value } of items) {
        const { id, work } = data as { id: string; work: string };
        if (kind === "job") jobs.set(id, { state: value as string, work });
      }
      if (event.type !== "add") continue;
      added++;
      // An id is a sender's name and its running number.
      const { id } = event.data as { id: string };
      const [sender = "", number] = id.split(":");
      if (positions.has(id)) violations.appliedTwice.push(id);
      else if (Number(number) < (latest.get(sender) ?? 0)) violations.outOfOrder.push(id);
      latest.set(sender, Number(number));
      positions.set(id, seq);
    }
    if (count !== added) violations[count > added ? "appliedTwice" : "lost"].push(`the count of ${session}`);
  }

  for (const { id, seq, work } of acknowledged) {
    if (!positions.has(id) || (seq !== undefined && positions.get(id) !== seq)) violations.lost.push(id);
    else if (work && !(work === "relay" ? positions.has(`copy-of-${id}`) : jobs.has(id))) violations.stuck.push(id);
  }

  const runs = new Map<string, string[]>();
  for (const [id = "", key = ""] of ledger.map((line) => line.split(" "))) runs.set(id, [...(runs.get(id) ?? []), key]);
  for (const id of runs.keys()) if (!jobs.has(id)) violations.ledgerDisagrees.push(id);
  const ends: Record<string, number> = {};
  for (const [id, { state, work }] of jobs) {
    const keys = runs.get(id) ?? [];
    if (!ENDED.includes(state)) violations.stuck.push(id);
    if (work !== "idempotent" && keys.length > 1) violations.onceStartedTwice.push(id);
    if (new Set(keys).size > 1) violations.keyChanged.push(id);
    if (state === (keys.length === 0 ? "done" : "failed")) violations.ledgerDisagrees.push(id);
    const end = `${work === "idempotent" ? work : "once"} ${state}`;
    ends[end] = (ends[end] ?? 0) + 1;
  }
  return { violations, jobs: ends };
}
