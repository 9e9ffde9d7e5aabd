import { randomUUID } from "node:crypto";
import type { SessionDump } from "../../actors/transfer.ts";
import type { SessionRef } from "../../machines/address.ts";
import { Problem } from "../../machines/problem.ts";
import type { Caller, EffectRecord } from "../../machines/records.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { ACTS, checkRight, recordAct, wasErased } from "./acts.ts";
import { checkDump } from "./dump-rules.ts";
import { type Bytes, readExport } from "./export-format.ts";
import { originOf, withEntry } from "./stored.ts";

const MAX_REFUSALS = 1_000;

export interface ImportReport {
  imported: number;
  /** Sessions that this store already has, and that were left as they are. */
  present: number;
  /** Sessions that were erased from this store after the export, and stay erased. */
  erased: number;
  readonly refused: (SessionRef & { readonly reason: string })[];
}

/**
 * Stores each session of an export, whole or not at all. It overwrites nothing, so it is safe to repeat. The originals
 * may still be at work, so each copy is held until `releaseSessions`.
 */
export async function importSessions(runtime: Runtime, caller: Caller, bytes: Bytes): Promise<ImportReport> {
  checkRight(caller, "import");
  await recordAct(runtime, caller, { act: "import" });
  const report: ImportReport = { imported: 0, present: 0, erased: 0, refused: [] };
  for await (const exported of readExport(bytes)) {
    try {
      if ("unreadable" in exported) throw new Problem("invalid_request", "It could not be read when it was exported.");
      report[await importOne(runtime, caller, exported)]++;
    } catch (error) {
      if (!(error instanceof Problem) || error.retryable) throw error;
      const address = "unreadable" in exported ? exported.unreadable : exported.address;
      const named = (name: unknown): string => (typeof name === "string" ? name.slice(0, 256) : "");
      if (
        report.refused.push({
          agent: named(address?.agent),
          session: named(address?.session),
          reason: error.message,
        }) >= MAX_REFUSALS
      )
        throw new Problem(
          "invalid_request",
          `The import stopped at ${MAX_REFUSALS} refused sessions. The last: ${error.message}`,
        );
    }
  }
  return report;
}

async function importOne(
  runtime: Runtime,
  caller: Caller,
  dump: SessionDump,
): Promise<"imported" | "present" | "erased"> {
  checkDump(dump, caller.tenant);
  const { tenant, agent, session } = dump.address;
  const address = { tenant, agent, session };
  const { uid } = originOf(dump);
  const isPresent = async (): Promise<boolean> => (await runtime.admin.reader(address).outline())?.origin.uid === uid;
  if (await isPresent()) return "present";
  if (await wasErased(runtime, tenant, uid)) return "erased";
  await runtime.definitionOf(address).catch((error: Problem) => {
    throw error.code === "not_found" ? new Problem("not_found", `This app has no agent "${agent}".`) : error;
  });
  const event = { type: "audit.imported", sender: { sub: caller.sub, roles: caller.roles } };
  const origin = agent === ACTS ? undefined : { ...originOf(dump), held: true as const, copy: randomUUID() };
  const entry = { at: runtime.clock.now(), event, origin };
  const arriving = withEntry({ ...dump, effects: dump.effects.map(inDoubt) }, entry);
  await runtime.admin.restore(address, arriving).catch(async (error: unknown) => {
    // A request whose answer was lost is sent again, and then finds its own work.
    if (!(await isPresent())) throw error;
  });
  return "imported";
}

/** The store that it came from may have gone on to run it, so here its outcome is unknown. */
function inDoubt(effect: EffectRecord): EffectRecord {
  return effect.mode === "once" ? { ...effect, started: effect.started ?? "elsewhere" } : effect;
}
