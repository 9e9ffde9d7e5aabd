/** Where the chain crosses from one session into another, and how a workflow's steps follow each other. */

import { type ItemRecord, itemNumber, type SessionRef } from "../../agent/engine.ts";
import type { Trigger } from "../../agent/run.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import { factId, knowledgeId, reasoningId } from "./fact-id.ts";
import { subjectOf, type Trail } from "./trail.ts";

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

/** The other way: what the parent made of the answer that this session sent within these positions. */
export async function parentHeard(trail: Trail, from: number, to: number): Promise<string[]> {
  for await (const [, sends] of trail.scan("sends", from, to)) {
    const answer = sends?.find(({ event }) => event.type === "work.ended");
    if (!answer || "topic" in answer.to) continue;
    const above = await trail.other(answer.to);
    const item = await above?.records.item(answer.event.item ?? "");
    if (!above || !item || item.open) return [];
    const heardAt = item.changed ?? item.seq;
    const about = [item.id, (item.data as { call: string }).call];
    const told = (await above.lines(heardAt)).flatMap((line, index) =>
      about.includes(subjectOf(line) ?? "") ? [above.id(knowledgeId(heardAt, index))] : [],
    );
    return [...told, ...(await workAfter(above, item))];
  }
  return [];
}

/** A workflow has no reasoning. Each of its steps can use the results of all that ended before it began. */
export async function workBefore(trail: Trail, item: ItemRecord): Promise<string[]> {
  const earlier: string[] = [];
  if (item.turn || !isWork(item)) return earlier;
  for await (const [, items = []] of trail.scan("items", item.seq, 1)) {
    for (const other of items.filter((work) => isWork(work) && !work.open && itemNumber(work.id) < itemNumber(item.id)))
      earlier.push(trail.id(other.id), ...(await childAnswer(trail, other.id, other.changed ?? other.seq)));
  }
  return earlier;
}

export async function workAfter(trail: Trail, item: ItemRecord): Promise<string[]> {
  const later: string[] = [];
  if (item.turn || item.open || !isWork(item)) return later;
  const [ended, { seq: last }] = [item.changed ?? item.seq, trail.records.head];
  for await (const [seq] of trail.scan("items", ended, last)) {
    const begun = (await trail.born(seq)).filter((work) => isWork(work) && itemNumber(work.id) > itemNumber(item.id));
    later.push(...begun.map(({ id }) => trail.id(id)));
  }
  return later.length > 0 ? later : parentHeard(trail, ended, last);
}

export function isWork({ kind }: ItemRecord): boolean {
  return kind === "toolCall" || kind === "delegation";
}

function childOf(item: ItemRecord | undefined): SessionRef | undefined {
  return item?.kind === "delegation" ? (item.data as { child: SessionRef }).child : undefined;
}
