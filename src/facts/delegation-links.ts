/** Where the chain crosses from one session into another. */
import type { ItemRecord, SessionRef } from "../engine.ts";
import type { Trigger } from "../sdk/run.ts";
import type { ToolCallData } from "../sdk/tool-call.ts";
import { factId, reasoningId } from "./fact-id.ts";
import type { Trail } from "./trail.ts";

/** The parent's item that asked for a run. */
export async function parentOfRun(trail: Trail, { type, parent }: Trigger): Promise<string[]> {
  if (type !== "delegation") return [];
  const { call, run, ...ref } = parent as SessionRef & { call: string; run?: string };
  const above = await trail.other(ref);
  const asker = await above?.records.item(call);
  if (above && !asker) return run === undefined ? [] : [above.id(run)];
  return [factId(ref, (asker?.kind === "toolCall" && (asker.data as ToolCallData).item) || call)];
}

/** The run that a delegation began. A child's first step begins its first run. */
export async function childWork(trail: Trail, item: ItemRecord | undefined): Promise<string[]> {
  const child = childOf(item);
  if (!child) return [];
  const below = await trail.other(child);
  if (!below) return [factId(child, "")];
  const run = (await below.loopAt(1)).run?.id ?? (await below.born(1)).find((born) => born.run)?.run;
  return run === undefined ? [] : [below.id(run)];
}

/** What a child's answer came from: its last reasoning before the parent heard, or with no model its last call. */
export async function childAnswer(trail: Trail, id: string, heardAtSeq: number): Promise<string[]> {
  const item = await trail.records.item(id);
  const child = childOf(item);
  const below = child && !item?.open && item?.changed === heardAtSeq ? await trail.other(child) : undefined;
  if (!below) return [];
  let answered = false;
  for await (const [seq, sends] of below.scan("sends", below.records.head.seq, 1)) {
    answered ||= sends?.some(({ event }) => event.type === "work.ended" && event.item === id) ?? false;
    if (!answered) continue;
    const reply = await below.replyAt(seq);
    const last = reply ? reasoningId(reply.turn) : (await below.born(seq)).findLast(isWork)?.id;
    if (last) return [below.id(last)];
  }
  return [];
}

export function isWork({ kind }: ItemRecord): boolean {
  return kind === "toolCall" || kind === "delegation";
}

function childOf(item: ItemRecord | undefined): SessionRef | undefined {
  return item?.kind === "delegation" ? (item.data as { child: SessionRef }).child : undefined;
}
