import { runtimeKey } from "../../actors/commands.ts";
import { DEAD_LETTERS } from "../../actors/inbox.ts";
import type { SessionDump } from "../../actors/transfer.ts";
import { addressFor, type SessionRef } from "../../machines/address.ts";
import { Problem } from "../../machines/problem.ts";
import type { Caller } from "../../machines/records.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { checkRight, erasureOf, recordAct, wasErased } from "./acts.ts";
import { latestItems } from "./dump-rules.ts";
import { FORKED } from "./fork.ts";
import { existing, originOf, readStored, unless } from "./stored.ts";

/**
 * Removes a session from the store, the lists and the archive, with its forks and the sessions that it delegated to.
 * The session itself goes last, so that an erasure which was interrupted can be repeated.
 */
export async function eraseSession(
  runtime: Runtime,
  caller: Caller,
  of: SessionRef,
  options: { readonly reason?: string } = {},
): Promise<{ erased: SessionRef[] }> {
  checkRight(caller, "erase");
  const address = addressFor(caller, of);
  if (of.agent.startsWith("_") && of.agent !== DEAD_LETTERS)
    throw new Problem("forbidden", "The runtime's own sessions cannot be erased.");
  const erased: SessionRef[] = [];
  const seen = new Set<string>();

  async function erase(dump: SessionDump): Promise<void> {
    const { tenant, agent, session } = dump.address;
    const { uid } = originOf(dump);
    if (seen.has(uid)) return;
    seen.add(uid);
    const id = (await wasErased(runtime, tenant, uid)) ? undefined : erasureOf(uid);
    await recordAct(runtime, caller, { act: "erase", agent, session, reason: options.reason }, id).catch(
      unless("not_possible"),
    );
    for await (const offspring of offspringOf(runtime, dump)) await erase(offspring);
    await runtime.admin.erase(dump.address).catch(async (error: unknown) => {
      // A request whose answer was lost is sent again, and then finds nothing.
      if (await runtime.admin.reader(dump.address).outline()) throw error;
    });
    erased.push({ agent, session });
  }

  await erase(await existing(runtime, address));
  return { erased };
}

/** A name in the journal is only a lead. The other session must itself show that it came from this one. */
async function* offspringOf(runtime: Runtime, dump: SessionDump): AsyncGenerator<SessionDump> {
  const { address, journal } = dump;
  const forks = journal.flatMap(({ event }) =>
    event.type === FORKED ? { ...address, session: (event.data as SessionRef).session } : [],
  );
  for (const fork of forks) {
    // A fork's journal also names the earlier forks of its source, which need not be read whole.
    if ((await runtime.admin.reader(fork).outline())?.origin.fork?.session !== address.session) continue;
    const found = await readStored(runtime, fork);
    if (found) yield found;
  }
  const bornOfIt = runtimeKey(`${originOf(dump).uid}.`);
  for (const { data } of latestItems(journal).values()) {
    const { agent, session } = (data as { child?: Partial<SessionRef> | null } | null)?.child ?? {};
    if (typeof agent !== "string" || typeof session !== "string") continue;
    const found = await readStored(runtime, { tenant: address.tenant, agent, session });
    if (found?.journal[0]?.key?.startsWith(bornOfIt) && !originOf(found).fork) yield found;
  }
}
