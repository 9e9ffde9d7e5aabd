/** What the agent has done is read from the session's records, so that no summary can make it act twice. */
import { z } from "zod";
import { defineItem, type LogRecord, stateName, writeJson } from "../../agent/engine.ts";
import { memory } from "../../agent/run.ts";
import type { SessionRecords } from "../../agent/session-records.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import type { Line } from "../../agent/transcript.ts";
import { shortened } from "./window.ts";

const MAX_DETAIL_CHARS = 400;
const MIN_DETAIL_CHARS = 80;
/** What a line needs beside its input and its outcome. */
const LINE_CHARS = 40;

const action = z.object({
  id: z.string(),
  tool: z.string(),
  state: z.string(),
  input: z.string(),
  outcome: z.string(),
});
export type Action = z.output<typeof action>;

const actionPage = z.object({
  /** The actions that one compaction took out of the conversation, oldest first. */
  actions: z.array(action),
  /** The item of the page before. Pages form a chain, so a compaction stores only what is new. */
  previous: z.string().optional(),
  /** How many actions this page and all before it hold. */
  total: z.number(),
});
export type ActionPage = z.output<typeof actionPage>;

export const actionPageItem = defineItem({ kind: "compactedActions", data: actionPage });

/** Where a session's compacted actions are. */
export interface Ledger {
  /** The item of the newest page. */
  readonly page?: string;
  /** The place up to which the pages cover the conversation. */
  readonly upTo: number;
  /** There are more actions than the model's context can list. */
  readonly overflowed?: boolean;
}

export const ledger = memory<Ledger | undefined>("compaction", undefined);

/** The calls that ran and may have changed something, and whose outcome the log gives between two places. */
export async function actionsBetween(
  log: readonly LogRecord[],
  { after, upTo }: { readonly after: number; readonly upTo: number },
  records: SessionRecords,
  isRead: (call: ToolCallData) => boolean,
): Promise<Action[]> {
  const places = new Map<string, number>();
  const latest = new Map<string, { place: number; text: string }>();
  for (const { seq, value } of log) {
    const line = value as Line;
    if (line.is === "reply") for (const { item } of line.calls ?? []) places.set(item, line.saw + 0.5);
    else if (line.is === "result") latest.set(line.call, { place: places.get(line.call) ?? 0, text: line.text });
    else if (line.is === "update" && line.about?.item) latest.set(line.about.item, { place: seq, text: line.text });
  }
  const actions: Action[] = [];
  for (const [id, said] of latest) {
    const item = said.place > after && said.place <= upTo ? await records.item(id) : undefined;
    if (item?.kind !== "toolCall" || item.open) continue;
    const call = item.data as ToolCallData;
    const state = stateName(item.value);
    if (isRead(call) || !(state === "succeeded" || call.started)) continue;
    // A call that returned an item, such as a delegation, ends with what the model was last told of that item.
    const outcome = (call.item === undefined ? undefined : latest.get(call.item)) ?? said;
    const input = writeJson(call.input);
    actions.push({ id, tool: call.tool, state, input: oneLine(input), outcome: oneLine(outcome.text) });
  }
  return actions;
}

export async function readPage(records: SessionRecords, id: string | undefined): Promise<ActionPage | undefined> {
  return id === undefined ? undefined : ((await records.item(id))?.data as ActionPage | undefined);
}

/** Every action of a chain of pages, newest first. */
export async function* actionsOf(records: SessionRecords, first: ActionPage | undefined): AsyncGenerator<Action> {
  for (let page = first; page; page = await readPage(records, page.previous)) yield* page.actions.toReversed();
}

/** One line for each action, oldest first. Details give way to `chars` first, and then the oldest actions do. */
export async function actionLines(
  records: SessionRecords,
  page: ActionPage,
  chars: number,
): Promise<{ lines: string[]; omitted: number }> {
  const detailChars = Math.max(MIN_DETAIL_CHARS, Math.floor((chars / page.total - LINE_CHARS) / 2));
  const lines: string[] = [];
  let room = chars;
  for await (const done of actionsOf(records, page)) {
    const line = lineOf(done, detailChars);
    room -= line.length;
    if (room < 0) break;
    lines.push(line);
  }
  return { lines: lines.reverse(), omitted: page.total - lines.length };
}

export function lineOf({ id, tool, state, input, outcome }: Action, chars = MAX_DETAIL_CHARS): string {
  return `- ${id}, ${tool} ${oneLine(input, chars)}, ${state}: ${oneLine(outcome, chars)}`;
}

function oneLine(text: string, chars = MAX_DETAIL_CHARS): string {
  return shortened(text, chars).replace(/\s+/g, " ");
}
