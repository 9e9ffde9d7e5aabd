import { notFound } from "../machines/access.ts";
import { messageOf, Problem } from "../machines/problem.ts";
import type { SendRecord } from "../machines/records.ts";
import type { SessionDefinition } from "../machines/session.ts";
import type { SessionState } from "../machines/state.ts";
import { Inbox } from "./inbox.ts";
import { inboxOf, restoreState, sendsOf } from "./loading.ts";
import { ARCHIVED, RETURNED } from "./transfer.ts";
import { ASIDE, asideRows, type Parts, unarchive } from "./whole-session.ts";

/** A session that this node cannot carry on still has an inbox, so that no integration is held up by it. */
export type Woken = { readonly inbox: Inbox } & (
  | { readonly broken: Problem }
  | {
      readonly definition: SessionDefinition;
      /** Undefined for a session that does not exist yet. */
      readonly state: SessionState | undefined;
      readonly sends: readonly SendRecord[];
      readonly returnedAt: number;
    }
);

/** Loads a session's hot records, from the archive if need be. One that does not fit its definition is set aside. */
export async function wake(parts: Parts): Promise<Woken> {
  const { node, address, reader, line } = parts;
  const found = node.definition(address);
  const definition = found instanceof Promise ? await found : found;
  let hot = await reader.hot();
  line.position = hot.position;
  if (hot.records.has(ARCHIVED)) {
    await unarchive(parts);
    hot = await reader.hot();
  }
  const mail = [...hot.records].filter(([name]) => name.startsWith("q"));
  const inbox = new Inbox(address, line, mail.length > 0 ? inboxOf(await reader.parse(new Map(mail))) : []);
  try {
    if (!definition) throw hot.position > 0 ? new Error("Its agent is no longer defined.") : notFound("agent");
    const records = await reader.parse(hot.records);
    const state = restoreState(definition, address, records);
    if (hot.records.has(ASIDE)) markAside(parts, undefined);
    const returnedAt = (records.get(RETURNED) as { at: number } | undefined)?.at ?? 0;
    return { inbox, definition, state, sends: sendsOf(records), returnedAt };
  } catch (error) {
    if (error instanceof Problem && error.code !== "newer_version") throw error;
    if (error instanceof Problem) return { inbox, broken: error };
    if (!hot.records.has(ASIDE)) {
      node.logger.error({ ...address, err: error }, "A session was set aside");
      markAside(parts, messageOf(error));
    }
    return {
      inbox,
      broken: new Problem("set_aside", "This session cannot be loaded. It is intact, and set aside for an operator."),
    };
  }
}

function markAside({ line, address }: Parts, reason: string | undefined): void {
  line.writer.set(ASIDE, reason === undefined ? null : { reason });
  for (const [key, value] of Object.entries(asideRows(address)))
    line.writer.index(key, reason === undefined ? null : value);
  line.touch();
}
