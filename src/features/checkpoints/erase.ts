import { DEAD_LETTERS } from "../../actors/inbox.ts";
import { detach } from "../../agent/assignments/detach.ts";
import { shortDigest } from "../../agent/engine.ts";
import { type Address, addressFor, type SessionRef } from "../../machines/address.ts";
import { Problem } from "../../machines/problem.ts";
import type { Caller } from "../../machines/records.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { checkNotHeld } from "../legal-holds/coverage.ts";
import { ACTS, type Act, checkRight, erasureOf, recordAct, wasErased } from "./acts.ts";
import { treeOf } from "./session-tree.ts";
import { existing, originOf, readStored, unless } from "./stored.ts";

export interface EraseOptions {
  /** Kept on record. */
  readonly reason?: string;
  /** Lists what would be erased, and changes nothing. */
  readonly dryRun?: boolean;
}

/**
 * Removes a session from the store, the lists, the blob store and the archive, with its forks and the sessions that it
 * delegated to. It is refused while a legal hold covers any of them.
 *
 * @example
 * await eraseSession(runtime, operator, { agent: "refunds", session: "order-7" }, { reason: "Sent by mistake" });
 */
export async function eraseSession(
  runtime: Runtime,
  caller: Caller,
  of: SessionRef,
  { key, ...options }: EraseOptions & { readonly key?: string } = {},
): Promise<{ erased: SessionRef[] }> {
  checkRight(caller, "erase");
  const address = addressFor(caller, of);
  if (of.agent.startsWith("_") && of.agent !== DEAD_LETTERS)
    throw new Problem("forbidden", "The runtime's own sessions cannot be erased.");
  if (key !== undefined && !options.dryRun && (await isDone(runtime, caller, address, key)))
    return { erased: [{ agent: of.agent, session: of.session }] };
  return { erased: await eraseTree(runtime, caller, address, options) };
}

/** Ties a key to the session that has the id now, so that a repeat never erases a new session which has taken that id. */
async function isDone(runtime: Runtime, caller: Caller, address: Address, key: string): Promise<boolean> {
  const { tenant, agent, session } = address;
  const id = `request.${shortDigest(JSON.stringify([caller.sub, agent, session, key]), 32)}`;
  const first = (await runtime.admin.peek({ tenant, agent: ACTS, session: id }))?.input as Act | undefined;
  if (first) {
    const current = await readStored(runtime, address);
    return !current || originOf(current).uid !== first.uid;
  }
  const { uid } = originOf(await existing(runtime, address));
  await recordAct(runtime, caller, { act: "erase", agent, session, uid }, id).catch(unless("not_possible"));
  return false;
}

/** Checks no rights. The top session goes last, so that an erasure which was interrupted can be repeated. */
export async function eraseTree(
  runtime: Runtime,
  caller: Caller,
  top: Address,
  { reason, dryRun }: EraseOptions,
): Promise<SessionRef[]> {
  await checkNotHeld(runtime, await existing(runtime, top));
  if (!dryRun) await detach(runtime, top);
  const erased: SessionRef[] = [];
  for await (const dump of treeOf(runtime, await existing(runtime, top))) {
    const { tenant, agent, session } = dump.address;
    erased.push({ agent, session });
    if (dryRun) continue;
    const { uid } = originOf(dump);
    const id = (await wasErased(runtime, tenant, uid)) ? undefined : erasureOf(uid);
    await recordAct(runtime, caller, { act: "erase", agent, session, reason }, id).catch(unless("not_possible"));
    await eraseStored(runtime, dump.address);
  }
  return erased;
}

/** Erases one session, and succeeds also if it is gone already. With `seq`, the session must not have moved past it. */
export async function eraseStored(runtime: Runtime, address: Address, seq?: number): Promise<void> {
  await runtime.admin.erase(address, seq).catch(async (error: unknown) => {
    // A request whose answer was lost is sent again, and then finds nothing.
    if (await runtime.admin.reader(address).outline()) throw error;
  });
}
