/**
 * A store that was restored from a backup has forgotten what happened after the backup was taken. A run that was under
 * way then may have gone on to act, so each action that it is about to start may be a repeat.
 */
import type { EffectRecord, JournalEntry } from "../machines/records.ts";
import type { SessionState } from "../machines/state.ts";
import type { Reader } from "../store/reader.ts";

const PAGE = 64;

/** Whether the effect is an action of a session that existed before the restore. It costs no read. */
export function predatesRestore(state: SessionState, effect: EffectRecord, restoredAt: number): boolean {
  return state.origin.at < restoredAt && effect.mode !== "read" && !effect.background;
}

/**
 * Whether the action's run or item began before the restore. Once such an action is found not to have happened, the
 * forgotten history cannot have gone further than that, and the rest of the run is not in doubt.
 */
export async function mayHaveRun(
  reader: Reader,
  upTo: number,
  effect: EffectRecord,
  itemSeq: number,
  restoredAt: number,
): Promise<boolean> {
  const belongs = ({ seq, run }: JournalEntry): boolean => seq >= itemSeq || (run !== undefined && run === effect.run);
  const entries: JournalEntry[] = [];
  for (let end = upTo; end > 0; end -= PAGE) {
    const page = (await reader.range(Math.max(0, end - PAGE), end)).filter(belongs);
    if (page.length === 0) break;
    entries.unshift(...page);
  }
  const doubted = new Set<string | undefined>();
  for (const { event } of entries) {
    const { restored, absent, outcome } = (event.data ?? {}) as Record<string, unknown>;
    if (event.type === "effect.lost" && restored) doubted.add(event.item);
    const notDone = event.type === "resolve" ? outcome === "failed" : event.type === "effect.checked" && absent;
    if (notDone && doubted.has(event.item)) return false;
  }
  return entries.some(({ at }) => at < restoredAt);
}
