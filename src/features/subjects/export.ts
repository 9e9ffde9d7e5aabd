import { type Caller, type Runtime, sessionKey } from "../../agent/engine.ts";
import { checkRight, recordAct } from "../checkpoints/acts.ts";
import { type Exported, writeExport } from "../checkpoints/export-format.ts";
import { treeOf } from "../checkpoints/session-tree.ts";
import { readStored } from "../checkpoints/stored.ts";
import { type SubjectQuery, SubjectSearch } from "./search.ts";

/**
 * Exports what `eraseSubject` would erase, in the format of `exportSessions`, legal holds or not. Shared sessions hold
 * other people's data, so they are left out unless `include` names them.
 *
 * @example
 * await writeFile("ada.ndjson", await exportSubject(runtime, auditor, { subject: "ada" }));
 */
export async function exportSubject(
  runtime: Runtime,
  caller: Caller,
  query: SubjectQuery,
): Promise<AsyncIterable<Uint8Array>> {
  checkRight(caller, "export");
  const search = await SubjectSearch.open(runtime, caller, query);
  await recordAct(runtime, caller, { act: "export", reason: `The data of ${query.subject}` });
  return writeExport(sessionsOf(runtime, caller.tenant, search));
}

async function* sessionsOf(runtime: Runtime, tenant: string, search: SubjectSearch): AsyncGenerator<Exported> {
  const written = new Set<string>();
  for await (const { holdings, unreadable } of search.steps()) {
    for (const address of unreadable) yield { unreadable: address };
    for (const { agent, session } of holdings.filter((holding) => search.takes(holding))) {
      const top = await readStored(runtime, { tenant, agent, session });
      for await (const dump of top ? treeOf(runtime, top) : []) {
        if (!written.has(sessionKey(dump.address))) yield dump;
        written.add(sessionKey(dump.address));
      }
    }
  }
}
