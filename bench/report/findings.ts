import type { Hardware } from "../machine/hardware.ts";
import type { Entry, Result } from "../results.ts";
import { PEERS, type SystemName } from "../systems/system.ts";

export const MODES = ["troupe-embedded", "troupe-cluster"] as const;
/** The number of callers at which rates are compared. */
export const BUSY = 256;

export const LABELS: Record<SystemName, string> = {
  "troupe-embedded": "Troupe, embedded",
  "troupe-cluster": "Troupe, cluster",
  "troupe-cluster-split": "Troupe, split roles",
  "troupe-postgres": "Troupe, PostgreSQL",
  restate: "Restate",
  langgraph: "LangGraph",
  dbos: "DBOS",
  relay: "Bare relay",
  "ai-sdk": "AI SDK",
  mastra: "Mastra",
};
export const SYSTEMS = Object.keys(LABELS) as SystemName[];

/** What a results file says. A later result replaces an earlier one, and a failure withdraws those before it. */
export class Findings {
  readonly invocations: { readonly hardware: Hardware; readonly command: string }[] = [];
  readonly setups = new Map<SystemName, string>();
  readonly failures = new Map<string, string>();
  #results: Result[] = [];

  constructor(entries: readonly Entry[]) {
    for (const entry of entries) {
      if ("format" in entry) {
        if (entry.format !== 1) throw new Error(`These results have format ${entry.format}; only 1 can be read.`);
        this.invocations.push(entry);
      } else if ("setup" in entry) this.setups.set(entry.system, entry.setup);
      else this.#add(entry);
    }
  }

  all(system: SystemName, workload: string): Result[] {
    return this.#results.filter((result) => result.system === system && result.workload === workload);
  }

  /** `which` is a number of callers or a variant. */
  one(system: SystemName, workload: string, which?: number | string): Result | undefined {
    return this.all(system, workload).findLast(
      (result) => which === undefined || which === result.callers || which === result.variant,
    );
  }

  fastestPeer(workload: string): Result | undefined {
    return PEERS.flatMap((peer) => this.one(peer, workload, BUSY) ?? []).sort((a, b) => b.perSecond - a.perSecond)[0];
  }

  #add(entry: Extract<Entry, { workload: string }>): void {
    const job = `\`${entry.workload}\` on ${entry.system}`;
    if ("failure" in entry) {
      this.#results = this.#results.filter((old) => old.system !== entry.system || old.workload !== entry.workload);
      this.failures.set(job, entry.failure);
    } else {
      const replaced = this.one(entry.system, entry.workload, entry.variant ?? entry.callers);
      this.#results = [...this.#results.filter((old) => old !== replaced), entry];
      this.failures.delete(job);
    }
  }
}
