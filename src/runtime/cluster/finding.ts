import { FILLING_PERCENT, percentUsed, type StoreUsage } from "../../store/usage.ts";
import { Roster } from "./roster.ts";

/** One line of `troupe doctor`. */
export interface Finding {
  readonly check: string;
  /** `fail` means that `troupe serve` cannot work; `warn` that it can, at a risk. */
  readonly level: "ok" | "warn" | "fail";
  readonly message: string;
}

export type ReportFinding = (level: Finding["level"], message: string) => void;

/** Lists the nodes in the lease table, and warns of shards that have none. */
export function reportNodes(leases: Readonly<Record<string, string>>, shards: number, report: ReportFinding): void {
  const roster = new Roster(new Map(Object.entries(leases)), shards);
  for (const { node, roles, version, shards } of roster.nodes()) {
    report("ok", `Node ${node} (${roles.join(", ")}; app version ${version}) last held ${shards.length} shards.`);
  }
  const free = roster.owners.filter((owner) => owner === undefined).length;
  if (free > 0) report("warn", `${free} of ${shards} shards have no owner. Start a node with the actors role.`);
}

/** Warns of a store that is filling up. `limit` says, in words, what it is measured against. */
export function reportUsage(usage: StoreUsage | undefined, name: string, limit: string, report: ReportFinding): void {
  const percent = usage ? percentUsed(usage) : 0;
  if (percent >= FILLING_PERCENT) report(percent < 100 ? "warn" : "fail", `${name} uses ${percent}% of ${limit}.`);
}
