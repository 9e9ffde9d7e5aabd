import { type Duration, toMs } from "../../machines/duration.ts";
import { messageOf, Problem } from "../../machines/problem.ts";
import type { Caller } from "../../machines/records.ts";
import { archiveService, type Runtime } from "../../runtime/runtime.ts";
import { recordActOn, type Scope } from "../checkpoints/acts.ts";
import { addressesIn, isArchived } from "../checkpoints/stored.ts";

export interface ArchiveReport {
  /** Counts also those that were there already. */
  archived: number;
  /** Sessions that had a recent event, have work in flight or are set aside. */
  kept: number;
}

/** Archives now, without waiting for `archive.after`. With `idleFor`, only what has had no event for that long. */
export async function archiveSessions(
  runtime: Runtime,
  caller: Caller,
  scope: Scope & { readonly idleFor?: Duration } = {},
): Promise<ArchiveReport> {
  const { agent, idleFor } = scope;
  if (!runtime.use(archiveService)) throw new Problem("not_possible", "The app has no `archive`.");
  const idleSince = idleFor === undefined ? Number.POSITIVE_INFINITY : runtime.clock.now() - lengthMs(idleFor);
  const one = await recordActOn(runtime, caller, "archive", scope);
  const report = { archived: 0, kept: 0 };
  for await (const address of one ? [one] : addressesIn(runtime, caller.tenant, agent)) {
    const reader = runtime.admin.reader(address);
    const archive = async (): Promise<boolean> => {
      if (await isArchived(runtime, address)) return true;
      const seq = (await reader.outline())?.head.seq ?? 0;
      const [last] = await reader.entries([seq], "at");
      return (last?.at ?? 0) <= idleSince && runtime.admin.archive(address, seq);
    };
    // One damaged session must not stop the rest.
    const archived = await archive().catch((error: Problem) =>
      one || error.retryable ? Promise.reject(error) : false,
    );
    report[archived ? "archived" : "kept"]++;
  }
  return report;
}

function lengthMs(idleFor: Duration): number {
  try {
    return toMs(idleFor, "`idleFor`");
  } catch (error) {
    throw new Problem("invalid_request", messageOf(error));
  }
}
