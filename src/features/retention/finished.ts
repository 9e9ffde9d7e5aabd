import type { SessionDump } from "../../actors/transfer.ts";
import { isAgent } from "../../agent/agent-config.ts";
import { type SessionDefinition, stateName } from "../../agent/engine.ts";
import type { AgentState } from "../../agent/loop-chart.ts";
import { ROOT } from "../../machines/records.ts";
import { latestItems } from "../checkpoints/dump-rules.ts";
import { isBookkeeping } from "../checkpoints/session-tree.ts";
import { originOf } from "../checkpoints/stored.ts";

/** An agent's chart has no final state, since a conversation can always go on. In these it has nothing left to do. */
const AT_REST: readonly string[] = ["idle", "done", "failed"] satisfies AgentState[];

/** The time of a finished session's last event. Undefined for a session that waits for anything or anyone. */
export function finishedAt(definition: SessionDefinition, dump: SessionDump): number | undefined {
  const { head, journal, effects, faults, sends, inbox } = dump;
  if (effects.length + faults.length + sends.length + inbox.length > 0 || originOf(dump).held) return undefined;
  const atRest = isAgent(definition) ? AT_REST.includes(stateName(head.root.value)) : !head.root.open;
  if (!atRest || Object.keys(head.root.timers ?? {}).length > 0) return undefined;
  for (const { id, open } of latestItems(journal).values()) if (open && id !== ROOT) return undefined;
  return Math.max(originOf(dump).at, journal.findLast((entry) => !isBookkeeping(entry))?.at ?? 0);
}
