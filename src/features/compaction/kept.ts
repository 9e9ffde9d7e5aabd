/** What follows a summary. It comes from the session's records, so it holds whatever the summary says. */
import type { Turn } from "../../agent/feature.ts";
import { SessionRecords } from "../../agent/session-records.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import type { Block } from "../../agent/transcript.ts";
import { type ActionPage, actionLines, actionsBetween, type Ledger, readPage } from "./completed-actions.ts";
import { EARLIER_ACTIONS } from "./earlier-actions.ts";
import { openItems } from "./open-items.ts";
import { factLines } from "./unseen.ts";

/** The shares of the free room that each list may take. */
const SHARES = { actions: 0.3, open: 0.2, facts: 0.2 };
const MAX_ARTIFACTS = 20;

/** One compaction, as it is journalled with the reply that follows it. */
export interface Compacted {
  readonly upTo: number;
  /** What the model reads in place of every block up to that place. */
  readonly text: string;
  /** Absent in a reply that release 0.1.0 made. */
  readonly page?: ActionPage;
  readonly overflowed?: boolean;
}

interface Cut {
  readonly summary: string;
  readonly upTo: number;
  readonly unseen: ReadonlySet<Block>;
  readonly freeChars: number;
  isRead(call: ToolCallData): boolean;
}

export async function withRecords(turn: Turn, { summary, upTo, unseen, freeChars, isRead }: Cut): Promise<Compacted> {
  const { context, carried } = turn;
  const records = await SessionRecords.open(context.runtime, context.address);
  // With no ledger the whole log is read, which also covers a session that release 0.1.0 compacted.
  const { page: previous, upTo: after = 0 } = (carried.compaction ?? {}) as Partial<Ledger>;
  const actions = await actionsBetween(await context.log(Math.floor(after) + 1), { after, upTo }, records, isRead);
  const page = { actions, previous, total: actions.length + ((await readPage(records, previous))?.total ?? 0) };
  const { lines, omitted } = await actionLines(records, page, freeChars * SHARES.actions);
  const search =
    omitted > 0 ? [`${omitted} earlier ones are not listed. Look with ${EARLIER_ACTIONS} before you act.`] : [];

  const gone = turn.blocks.filter(({ place }) => place <= upTo);
  const unread = gone.filter((block) => unseen.has(block));
  const artifacts = new Set([
    ...((carried.largeResults as string[] | undefined) ?? []),
    ...gone.flatMap(({ files = [] }) => files).slice(-MAX_ARTIFACTS),
  ]);
  const text = [
    summary,
    section("Already done, from the session's records. Do not repeat these", [...search, ...lines]),
    section(
      "Open when this was written, from the session's records",
      await openItems(context, freeChars * SHARES.open),
    ),
    section("These arrived after your last turn, and are new to you", factLines(unread, freeChars * SHARES.facts)),
    artifacts.size > 0 && `Artifacts: ${[...artifacts].join(", ")}`,
  ];
  return { upTo, text: text.filter(Boolean).join("\n\n"), page, overflowed: omitted > 0 || undefined };
}

function section(title: string, lines: readonly string[]): string | undefined {
  return lines.length > 0 ? `${title}:\n${lines.join("\n")}` : undefined;
}
