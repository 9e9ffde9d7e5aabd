/** Slack's blocks. Every text is `plain_text`, so nothing that a user or a model wrote can mention, link or format. */
import { type Ballot, factsOf } from "./ballot.ts";
import { type ApprovalRef, type ApprovalRequest, OUTCOME_WORDS, type Outcome } from "./channel.ts";

export const ACTIONS = { review: "troupe.review", approve: "troupe.approve", reject: "troupe.reject" } as const;

const SECTION_TEXT = /[\s\S]{1,1400}/gu;
const MAX_SECTIONS = 20;

export interface SlackMessage {
  readonly text: string;
  readonly blocks: { readonly type: string }[];
}

const plain = (text: string) => ({ type: "plain_text", text, emoji: false });
const section = (text: string) => ({ type: "section", text: plain(text) });

function button(
  action: keyof typeof ACTIONS,
  label: string,
  { tenant, agent, session, item, at }: ApprovalRef,
): object {
  const style = { approve: "primary", reject: "danger", review: undefined }[action];
  const value = JSON.stringify({ tenant, agent, session, item, at });
  return { type: "button", action_id: ACTIONS[action], text: plain(label), style, value };
}

export function textMessage(text: string, ...more: { readonly type: string }[]): SlackMessage {
  const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return { text: escaped, blocks: [section(text), ...more] };
}

/** For a channel, whose readers have not been identified: it names the tool and no more. */
export function announcement(request: ApprovalRequest): SlackMessage {
  const actions = { type: "actions", elements: [button("review", "Review", request)] };
  return textMessage(`${request.agent}: ${request.tool} waits for approval.`, actions);
}

/** For one person who may decide. An input that cannot be shown whole cannot be approved from here. */
export function ballotMessage(ballot: Ballot, ref: ApprovalRef): SlackMessage {
  const pieces = ballot.input.match(SECTION_TEXT) ?? [];
  const isWhole = pieces.length <= MAX_SECTIONS;
  const buttons = [...(isWhole ? [button("approve", "Approve", ref)] : []), button("reject", "Reject", ref)];
  const actions = { type: "actions", elements: buttons };
  return textMessage(
    `${ref.agent}: ${ballot.tool} waits for your approval.`,
    ...(isWhole ? pieces : ["Its input is too long for Slack. Approve it in the console."]).map(section),
    section([`Session: ${ref.session}.`, ...factsOf(ballot)].join(" ")),
    actions,
  );
}

export function outcomeMessage({ agent, tool }: ApprovalRequest, outcome: Outcome): SlackMessage {
  return textMessage(`${agent}: ${tool}. ${OUTCOME_WORDS[outcome]}`);
}
