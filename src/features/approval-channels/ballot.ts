/** One person's view of one approval, and their vote. Both go through the session's own access rules. */
import type { ApprovalData } from "../../agent/approval.ts";
import { type Caller, type Gateway, Problem, writeJson } from "../../agent/engine.ts";
import { itemIn } from "../../agent/item-view.ts";
import { callerFrom } from "../../http/identity.ts";
import { type ApprovalRef, type Approver, OUTCOME_WORDS, type Outcome } from "./channel.ts";

/** An approval that this person can decide now. */
export interface Ballot {
  readonly caller: Caller;
  readonly tool: string;
  /** The whole input, as indented JSON, and what the tool's schema made it from if that differs. */
  readonly input: string;
  readonly requestedBy: readonly string[];
  readonly votesNeeded: number;
  readonly expiresAt: number | undefined;
}

/** Control characters and those that reorder text could make an input read as another. */
const MISLEADING = /[\u007f-\u009f\u200b-\u200f\u2028-\u202e\u2066-\u2069]/g;

/** Throws a `Problem` whose words are for that person if they cannot decide it. */
export async function ballotOf(
  gateway: Gateway,
  approver: Approver | null | undefined,
  ref: ApprovalRef,
): Promise<Ballot> {
  const caller = approver ? callerFrom("`identify`", approver) : undefined;
  const session = { agent: ref.agent, session: ref.session };
  const item = caller?.tenant === ref.tenant ? await itemIn(gateway, caller, session, ref.item) : undefined;
  const view = item?.kind === "approval" && item.at === ref.at ? (item.view as ApprovalData | null) : undefined;
  // An operator sees that an approval exists, and not who may decide it.
  if (!caller || !item || !view?.from) throw new Problem("forbidden", "You are not one of those who can decide this.");
  if (item.state !== "pending")
    throw new Problem("not_possible", `It is over. ${OUTCOME_WORDS[item.state as Outcome]}`);
  if (view.votes.some(({ by }) => by === caller.sub))
    throw new Problem("not_possible", "You have already approved this. It needs another person's vote.");
  if (!item.can.includes("approve"))
    throw new Problem(
      "forbidden",
      "You cannot approve this. Whoever asked for an action may be barred from deciding it.",
    );
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const origin = view.written === undefined ? "" : `\n\nMade from:\n${writeJson(view.written, 2)}`;
  const input = `${writeJson(view.input, 2)}${origin}`.replace(MISLEADING, escaped);
  const { tool, requestedBy, expiresAt } = view;
  return { caller, tool, input, requestedBy, expiresAt, votesNeeded: view.quorum - view.votes.length };
}

/** Like `ballotOf`, but with nothing for a person who should not be asked. */
export function ballotIfAny(...args: Parameters<typeof ballotOf>): Promise<Ballot | undefined> {
  return ballotOf(...args).catch((error: unknown) => {
    if (error instanceof Problem && ["forbidden", "not_possible"].includes(error.code)) return undefined;
    throw error;
  });
}

/** Resolves, once the vote is stored, with a sentence for the voter. */
export async function vote(
  gateway: Gateway,
  { caller, votesNeeded }: Ballot,
  { agent, session, item }: ApprovalRef,
  { approved, reason }: { readonly approved: boolean; readonly reason?: string },
): Promise<string> {
  const event = approved ? { type: "approve", item } : { type: "reject", item, data: { reason } };
  // One key for both decisions: of two requests that race, the second changes nothing.
  await gateway.send(caller, { agent, session }, event, { key: `approval-channel:${item}` });
  if (!approved) return "You have rejected it.";
  return votesNeeded > 1 ? "You have approved it. It needs another person's vote too." : "You have approved it.";
}

export function factsOf({ requestedBy, votesNeeded, expiresAt }: Ballot): string[] {
  return [
    ...(requestedBy.length > 0 ? [`Asked for by ${requestedBy.join(", ")}.`] : []),
    ...(votesNeeded > 1 ? [`It needs ${votesNeeded} more people to approve.`] : []),
    ...(expiresAt === undefined ? [] : [`It expires on ${new Date(expiresAt).toUTCString()}.`]),
  ];
}
