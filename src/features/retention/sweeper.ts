import { type Runtime, systemCaller } from "../../agent/engine.ts";
import { applyRetention } from "./sweep.ts";

const LONGEST_PAUSE_MS = 6 * 3_600_000;
/** A node that is replaced several times a day must still come to sweep. */
const FIRST_PAUSE_MS = 300_000;
const SWEEPS_PER_RETENTION = 10;

/**
 * Sweeps every tenant now and then, and returns the function that stops that. A node that sweeps tells the others, which
 * then wait a whole pause. If that notice is lost, two nodes sweep at once, which costs only reads.
 */
export async function startSweeper(runtime: Runtime, shortestRetentionMs: number): Promise<() => void> {
  const pauseMs = Math.min(shortestRetentionMs / SWEEPS_PER_RETENTION, LONGEST_PAUSE_MS);
  const sweeping = runtime.channel<true>("retention:sweeping");
  let cancel = (): void => {};
  let state: "waiting" | "sweeping" | "stopped" = "waiting";

  function wait(lengthMs: number): void {
    cancel();
    // Nodes that start together must not all begin at the same moment.
    if (state === "waiting") cancel = runtime.clock.after(lengthMs * (1 - Math.random() / 10), () => void sweep());
  }

  async function sweep(): Promise<void> {
    state = "sweeping";
    try {
      for await (const tenant of runtime.admin.tenants()) {
        if (runtime.closing) break;
        sweeping.publish(true);
        const report = await applyRetention(runtime, systemCaller(tenant));
        if (report.deleted > 0) runtime.logger.info({ tenant, ...report }, "Retention deleted finished sessions");
      }
    } catch (err) {
      if (!runtime.closing) runtime.logger.warn({ err }, "Retention was interrupted, and will be applied again");
    }
    if (state === "sweeping") state = "waiting";
    wait(pauseMs);
  }

  const unsubscribe = await sweeping.subscribe(() => wait(pauseMs));
  wait(Math.min(pauseMs, FIRST_PAUSE_MS));
  return () => {
    state = "stopped";
    cancel();
    unsubscribe();
  };
}
