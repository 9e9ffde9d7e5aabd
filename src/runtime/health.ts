import { monotonicMs } from "../actors/clock.ts";
import type { NodeContext, Observer } from "../actors/node.ts";
import { sessionKey } from "../machines/address.ts";
import { slotOf } from "../store/slot.ts";
import type { Verdict } from "../store/store.ts";

const PROBED = sessionKey({ tenant: "_probe", agent: "_probe", session: "_probe" });
/** An unready node is sent nothing to write, so a failure has to be forgotten for the node to come back. */
const FAILURE_COUNTS_MS = 10_000;
const PROBE_LASTS_MS = 500;
const CANNOT_WRITE = "The store takes no writes: it is full, read-only or unreachable.";

/** Whether a node's store takes its writes. */
export class StoreHealth implements Observer {
  readonly #node: () => NodeContext;
  #failedAtMs = Number.NEGATIVE_INFINITY;
  #probe: { readonly atMs: number; readonly verdicts: Promise<Verdict[]> } | undefined;
  /** Session writes that the store did not take, ever. */
  failures = 0;

  constructor(node: () => NodeContext) {
    this.#node = node;
  }

  commit(_sessions: number, _durationMs: number, verdicts: readonly Verdict[]): void {
    const failed = verdicts.reduce((count, verdict) => count + Number(isFailure(verdict)), 0);
    this.failures += failed;
    if (verdicts.includes("stored")) this.#failedAtMs = Number.NEGATIVE_INFINITY;
    else if (failed > 0) this.#failedAtMs = monotonicMs(this.#node().clock);
  }

  async problems(): Promise<string[]> {
    const { clock, ports } = this.#node();
    const nowMs = monotonicMs(clock);
    if (nowMs - this.#failedAtMs < FAILURE_COUNTS_MS) return [CANNOT_WRITE];
    // Anyone may ask for the probe, so callers share one. No shard has this fence: a store that takes writes says so, and stores nothing.
    if (!this.#probe || nowMs - this.#probe.atMs >= PROBE_LASTS_MS) {
      const nothing = new Map<string, string>();
      const slot = slotOf(PROBED, ports.ownership.shards);
      const write = { ...slot, fence: "probe", position: -1, hot: nothing, cold: nothing, index: nothing };
      this.#probe = { atMs: nowMs, verdicts: ports.store.commit([write]) };
    }
    return (await this.#probe.verdicts).some(isFailure) ? [CANNOT_WRITE] : [];
  }
}

function isFailure(verdict: Verdict): boolean {
  return verdict === "unavailable" || verdict === "unknown";
}
