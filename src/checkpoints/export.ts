import { notFound } from "../machines/access.ts";
import { type Address, checkName } from "../machines/address.ts";
import { Problem } from "../machines/problem.ts";
import type { Caller } from "../machines/records.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { checkRight, recordAct } from "./acts.ts";
import { type Exported, writeExport } from "./export-format.ts";
import { addressesIn, addressFor, isArchived, readStored, unless } from "./stored.ts";

/** Everything in the caller's tenant, the sessions of one agent, or one session. */
export type Scope =
  { readonly agent?: string; readonly session?: undefined } | { readonly agent: string; readonly session: string };

/**
 * Resolves, once the export is on record, with its bytes. They are read as they are taken, a session at a time, so
 * each session is as it stood at one moment, but not all at the same one.
 */
export async function exportSessions(
  runtime: Runtime,
  caller: Caller,
  scope: Scope = {},
): Promise<AsyncIterable<Uint8Array>> {
  checkRight(caller, "export");
  const { agent, session } = scope;
  if (agent !== undefined) checkName("agent", agent);
  const one = scope.session === undefined ? undefined : addressFor(caller, scope);
  if (one && !(await runtime.reader(one).outline())) throw notFound();
  if (!one && agent !== undefined) await runtime.definitionOf({ tenant: caller.tenant, agent, session: "" });
  await recordAct(runtime, caller, { act: "export", agent, session });
  // An archived or set-aside session stays as it is, and has the record above alone.
  if (one && !(await isArchived(runtime, one)))
    await runtime.note(one, "audit.exported", caller).catch(unless("set_aside"));
  return writeExport(read(runtime, one ? [one] : addressesIn(runtime, caller.tenant, agent)));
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
