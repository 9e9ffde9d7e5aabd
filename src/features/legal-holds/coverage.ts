import type { SessionDump } from "../../actors/transfer.ts";
import { LIMITS, Problem, type Runtime, sessionKey, systemCaller } from "../../agent/engine.ts";
import { parentOf, participantsOf, treeOf } from "../checkpoints/session-tree.ts";
import type { LegalHold } from "./hold.ts";
import { listHolds } from "./holds.ts";

/** A hold that forbids erasing this session: one that covers it, a session that came from it or one that it came from. */
export async function holdOn(runtime: Runtime, top: SessionDump): Promise<LegalHold | undefined> {
  const holds = await holdsInForce(runtime, top.address.tenant);
  if (holds.length === 0) return undefined;
  for await (const dump of relativesOf(runtime, top)) {
    const { agent, session } = dump.address;
    const participants = participantsOf(dump).all;
    const found = holds.find(({ on }) => {
      if ("agent" in on) return on.agent === agent && (on.session ?? session) === session;
      return "subject" in on ? participants.has(on.subject) : true;
    });
    if (found) return found;
  }
  return undefined;
}

export async function checkNotHeld(runtime: Runtime, top: SessionDump): Promise<void> {
  const hold = await holdOn(runtime, top);
  if (hold) throw new Problem("not_possible", `The legal hold ${hold.id} keeps this session: ${hold.reason}`);
}

/** Whether a hold covers everything of this person, wherever it is. */
export async function isSubjectHeld(runtime: Runtime, tenant: string, subject: string): Promise<boolean> {
  const holds = await holdsInForce(runtime, tenant);
  return holds.some(({ on }) => "tenant" in on || ("subject" in on && on.subject === subject));
}

async function holdsInForce(runtime: Runtime, tenant: string): Promise<LegalHold[]> {
  const all: LegalHold[] = [];
  let cursor: string | undefined;
  do {
    const { holds, next } = await listHolds(runtime, systemCaller(tenant), { cursor, limit: LIMITS.pageMax });
    all.push(...holds);
    cursor = next;
  } while (cursor !== undefined);
  return all;
}

async function* relativesOf(runtime: Runtime, top: SessionDump): AsyncGenerator<SessionDump> {
  yield* treeOf(runtime, top);
  // Ids can be used again after an erasure, so two forks could name each other as their source.
  const seen = new Set([sessionKey(top.address)]);
  for (let above = await parentOf(runtime, top); above; above = await parentOf(runtime, above)) {
    if (seen.has(sessionKey(above.address))) return;
    seen.add(sessionKey(above.address));
    yield above;
  }
}
