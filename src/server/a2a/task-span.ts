/**
 * A task is one run of a session: from the journal position of the message that asked for it, to the first end of a run
 * after the agent took that message. Its id holds the session and that position, so any node can find it again and
 * nothing else has to be stored.
 */
import { addressFor, type ItemRecord, itemNumber, notFound, ROOT, stateName } from "../../agent/engine.ts";
import type { Participant } from "../conversation/conversation.ts";

const ENTRIES_PER_READ = 200;

export interface TaskSpan {
  /** The number of its first item, and of its last so far. */
  readonly firstItem: number;
  readonly lastItem: number;
  readonly changedAt: number;
  /** Left out until it has ended. */
  readonly outcome?: string;
  /** The session's own record when it ended. Show it only through the caller's view. */
  readonly root?: ItemRecord;
}

export function taskId(session: string, seq: number): string {
  return `${session}:${seq}`;
}

export function parseTaskId(id: string): { session: string; seq: number } {
  const [, session, seq] = /^(.+):([1-9]\d{0,14})$/s.exec(id) ?? [];
  if (session === undefined) throw notFound("task");
  return { session, seq: Number(seq) };
}

/** It checks no access: the caller must just have been given a view of the session, at the position `upTo`. */
export async function spanOf({ runtime, caller, session }: Participant, seq: number, upTo: number): Promise<TaskSpan> {
  if (seq > upTo) throw notFound("task");
  const reader = runtime.admin.reader(addressFor(caller, session));
  let [firstItem, lastItem, changedAt] = [1, 0, 0];
  let asking: ItemRecord | undefined;
  let root: ItemRecord | undefined;
  for (let after = seq - 1; after < upTo; after += ENTRIES_PER_READ) {
    for (const { items = [], ...entry } of await reader.range(after, Math.min(upTo, after + ENTRIES_PER_READ))) {
      // The entry in which the agent takes a message may also end the run before it.
      const wasTaken = entry.seq === seq ? seq === 1 : !asking || stateName(asking.value) !== "queued";
      if (entry.seq === seq) {
        asking = items.findLast(
          (item) => item.kind === "message" && item.seq === seq && entry.event.type === "message",
        );
        if (!asking && seq !== 1) throw notFound("task");
        firstItem = asking ? itemNumber(asking.id) : 1;
      }
      asking = items.find(({ id }) => id === asking?.id) ?? asking;
      root = items.find(({ id }) => id === ROOT) ?? root;
      lastItem = Math.max(lastItem, ...items.map(({ id }) => itemNumber(id) || 0));
      changedAt = entry.at;
      const run = wasTaken ? items.find(({ kind }) => kind === "run") : undefined;
      const wasDropped = asking && stateName(asking.value) === "cancelled";
      const outcome = wasDropped ? "cancelled" : (run?.data as { outcome: string } | undefined)?.outcome;
      if (outcome) return { firstItem, lastItem, changedAt, outcome, root };
    }
  }
  return { firstItem, lastItem, changedAt };
}
