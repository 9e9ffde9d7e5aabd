import type { LeaseChange } from "./leases.ts";
import { nodeField, type Roster } from "./roster.ts";

export interface LeaseTiming {
  /** How often a node renews its lease. */
  readonly beatMs: number;
  /** How long a silent node keeps its shards. */
  readonly leaseMs: number;
  /** How long it keeps them once it has also failed a request, as a killed node does at once. */
  readonly suspectMs: number;
}

export const DEFAULT_TIMING: LeaseTiming = { beatMs: 250, leaseMs: 3000, suspectMs: 1000 };

/**
 * Finds the nodes whose heartbeat has stopped. Only time in which this node could read the table counts, so an
 * outage of the store, or a pause of this node, evicts nobody.
 */
export class FailureDetector {
  readonly #timing: LeaseTiming;
  readonly #nodes = new Map<string, { beat: number; silentMs: number; suspected: boolean }>();
  #readAt: number | undefined;

  constructor(timing: LeaseTiming) {
    this.#timing = timing;
  }

  observe({ members }: Roster, now: number): void {
    const passedMs = Math.max(0, Math.min(now - (this.#readAt ?? now), 2 * this.#timing.beatMs));
    this.#readAt = now;
    for (const node of this.#nodes.keys()) if (!members.has(node)) this.#nodes.delete(node);
    for (const [node, { beat }] of members) {
      const known = this.#nodes.get(node);
      if (known?.beat === beat) known.silentMs += passedMs;
      else this.#nodes.set(node, { beat, silentMs: 0, suspected: false });
    }
  }

  /** The suspicion lasts until the node's next heartbeat. */
  suspect(node: string): void {
    const known = this.#nodes.get(node);
    if (known) known.suspected = true;
  }

  /** Removes each node that has been silent too long, unless it beats first. */
  evictions({ table }: Roster): LeaseChange[] {
    const { leaseMs, suspectMs } = this.#timing;
    return [...this.#nodes]
      .filter(([, { silentMs, suspected }]) => silentMs >= (suspected ? suspectMs : leaseMs))
      .map(([node]) => ({ field: nodeField(node), expected: table.get(nodeField(node)) ?? null, value: null }));
  }
}
