/** A caller's view as the parts of the AI SDK's UI messages. The history and the stream are both made from these. */
import { z } from "zod";
import type { ApprovalData } from "../../agent/approval.ts";
import type { ItemView } from "../../agent/engine.ts";
import type { MessageData } from "../../agent/message.ts";
import { ASK, type QuestionData } from "../../agent/questions/question.ts";
import type { ToolCallKind } from "../../agent/tool-call.ts";
import { type Prompt, promptKindOf } from "../conversation/prompts.ts";
import { type FileUrl, fileOf, messageOf } from "../conversation/user-message.ts";

const textPart = z.object({ type: z.literal("text"), text: z.string(), state: z.literal("done").optional() });
const filePart = z.object({ type: z.literal("file"), url: z.string(), mediaType: z.string(), filename: z.string() });
const dataPart = z.object({ type: z.templateLiteral(["data-", z.string()]), id: z.string(), data: z.unknown() });
const toolPart = z.object({
  type: z.templateLiteral(["tool-", z.string()]),
  toolCallId: z.string(),
  state: z.enum(["input-available", "approval-requested", "output-available", "output-error", "output-denied"]),
  input: z.unknown(),
  output: z.unknown().optional(),
  errorText: z.string().optional(),
  providerExecuted: z.boolean().describe("False while the front end must give its output."),
  approval: z.object({ id: z.string(), approved: z.boolean().optional(), reason: z.string().optional() }).optional(),
  toolMetadata: z
    .object({ state: z.string().optional(), written: z.any().optional() })
    .optional()
    .describe("The state of an open call, or for an approver what the tool's schema made `input` from."),
});

export const uiPart = z.union([textPart, filePart, toolPart, dataPart, z.object({ type: z.literal("step-start") })]);

export type ToolPart = z.output<typeof toolPart>;
export type Part = ToolPart | z.output<typeof textPart | typeof filePart | typeof dataPart>;

/** A part, under a key that stays the same while the part changes. */
export type KeyedPart = readonly [key: string, part: Part];

export function isToolPart(part: { readonly type: string }): part is ToolPart {
  return part.type.startsWith("tool-");
}

export function isUserMessage(item: ItemView): boolean {
  return messageOf(item)?.role === "user";
}

export function filePartOf(item: ItemView | undefined, urlOf: FileUrl): Part[] {
  const file = item && fileOf(item);
  return file ? [{ type: "file", url: urlOf(file.id), mediaType: file.mediaType, filename: file.name }] : [];
}

/** What the agent said and did in these items. What waits for the caller comes last, in a step of its own if need be. */
export function replyParts(items: readonly ItemView[], below: readonly Prompt[], urlOf: FileUrl): KeyedPart[] {
  const approvals = new Map(
    items.flatMap((item) => (item.kind === "approval" && item.view ? [[(item.view as ApprovalData).call, item]] : [])),
  );
  const parts = [
    ...items.flatMap((item) => partsOfItem(item, approvals.get(item.id), urlOf)),
    ...below.filter(({ id, item }) => id !== item).flatMap(partsOfSubAgentPrompt),
  ];
  return [...parts.filter(([, part]) => !waitsForCaller(part)), ...parts.filter(([, part]) => waitsForCaller(part))];
}

/**
 * Whether `next` must open a new step. A client sends its answers once every call in the last step has one, so a call
 * that waits for the caller must not share its step with one that waits for somebody else.
 */
export function startsStep(step: readonly Part[] | undefined, next: Part): boolean {
  if (!step) return true;
  if (next.type === "text") return step.some(isToolPart);
  const isElsewhere = (part: Part): boolean =>
    isToolPart(part) && part.state === "input-available" && part.providerExecuted;
  return waitsForCaller(next) && step.some(isElsewhere);
}

function waitsForCaller(part: Part): boolean {
  return isToolPart(part) && (part.state === "approval-requested" || !part.providerExecuted);
}

function partsOfItem(item: ItemView, approval: ItemView | undefined, urlOf: FileUrl): KeyedPart[] {
  const { id, kind, state, view, can } = item;
  if (!view || kind === "approval") return [];
  if (kind === "message") return isUserMessage(item) ? [] : [[id, said((view as MessageData).text)]];
  if (kind === "artifact") return fileOf(item)?.uploadedBy ? [] : filePartOf(item, urlOf).map((part) => [id, part]);
  if (kind === "question") return questionParts(id, view as QuestionData, state, promptKindOf(item) !== undefined);
  if (kind !== "toolCall") return [[id, { type: `data-${kind}`, id, data: { state, view, can } }]];
  return (view as { tool: string }).tool === ASK ? [] : [[id, callPart(item, approval)]];
}

/** Its input is shown to those who see it in the call, or in an approval of it. */
function callPart(item: ItemView, approval: ItemView | undefined): ToolPart {
  const { id: toolCallId, state } = item;
  const { tool, input, output, error } = item.view as ToolCallKind["types"]["view"];
  const asked = approval?.view as ApprovalData | undefined;
  const call = {
    type: `tool-${tool}`,
    toolCallId,
    input: input ?? asked?.input ?? {},
    providerExecuted: true,
  } as const;
  if (state === "succeeded") return { ...call, state: "output-available", output: output ?? null };
  if (approval?.state === "rejected")
    return { ...call, state: "output-denied", approval: { id: approval.id, approved: false, reason: asked?.reason } };
  if (state === "failed" || state === "cancelled")
    return {
      ...call,
      state: "output-error",
      errorText: error ?? (state === "failed" ? "It failed." : "It was not done."),
    };
  if (approval && promptKindOf(approval))
    return { ...call, state: "approval-requested", approval: { id: approval.id }, ...writtenOf(asked) };
  return { ...call, state: "input-available", providerExecuted: !promptKindOf(item), toolMetadata: { state } };
}

/** An input that holds an instance of a class may show little of itself. */
function writtenOf({ written }: { readonly written?: unknown } = {}): Pick<ToolPart, "toolMetadata"> {
  return written === undefined ? {} : { toolMetadata: { written } };
}

/** A question is also text, so that a page that shows only text asks it too. */
function questionParts(id: string, asked: Partial<QuestionData>, state: string, isCallers: boolean): KeyedPart[] {
  const { question = "", answer, choices, value } = asked;
  const call = { type: `tool-${ASK}`, toolCallId: id, input: { question, answer, choices } } as const;
  const part: ToolPart =
    state === "pending"
      ? { ...call, state: "input-available", providerExecuted: !isCallers }
      : { ...call, state: "output-available", output: value ?? null, providerExecuted: true };
  return [
    [`${id}:text`, said(question)],
    [id, part],
  ];
}

function partsOfSubAgentPrompt({ id, kind, details }: Prompt): KeyedPart[] {
  if (kind === "question") return questionParts(id, details as Partial<QuestionData>, "pending", true);
  const call = {
    type: `tool-${details.tool}`,
    toolCallId: id,
    input: details.input ?? {},
    ...writtenOf(details),
  } as const;
  return [[id, { ...call, state: "approval-requested", approval: { id }, providerExecuted: true }]];
}

function said(text: string): Part {
  return { type: "text", text, state: "done" };
}
