import type { Address } from "../../machines/address.ts";
import { Problem } from "../../machines/problem.ts";
import type { Caller } from "../../machines/records.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { recordActOn, type Scope } from "./acts.ts";
import { type Exported, writeExport } from "./export-format.ts";
import { addressesIn, isArchived, readStored, unless } from "./stored.ts";

/**
 * Resolves, once the export is on record, with its bytes. They are read as they are taken, a session at a time, so
 * each session is as it stood at one moment, but not all at the same one.
 */
export async function exportSessions(
  runtime: Runtime,
  caller: Caller,
  scope: Scope = {},
): Promise<AsyncIterable<Uint8Array>> {
  const one = await recordActOn(runtime, caller, "export", scope);
  // An archived or set-aside session stays as it is, and has the record above alone.
  if (one && !(await isArchived(runtime, one)))
    await runtime.admin.note(one, "audit.exported", caller).catch(unless("set_aside"));
  return writeExport(read(runtime, one ? [one] : addressesIn(runtime, caller.tenant, scope.agent)));
}

async function* read(runtime: Runtime, addresses: AsyncIterable<Address> | Address[]): AsyncGenerator<Exported> {
  for await (const address of addresses) {
    const exported = await readStored(runtime, address).catch((err: unknown) => {
      if (err instanceof Problem && err.retryable) throw err;
      runtime.logger.error({ ...address, err }, "A session could not be read for an export");
      return { unreadable: address };
    });
    if (exported) yield exported;
  }
}
