/** A caller's view as AG-UI's messages. */
import type { Message, ToolCall } from "@ag-ui/core";
import type { ApprovalData } from "../../agent/approval.ts";
import type { MessageData } from "../../agent/message.ts";
import type { ToolCallKind } from "../../agent/tool-call.ts";
import type { ItemView } from "../../engine.ts";

/** Marks the ids of the messages that came from the session, so that none is taken for new. */
export const OWN_ID = "troupe:";

type CallView = ToolCallKind["types"]["view"];

export function messageOf({ kind, view }: ItemView): MessageData | undefined {
  return kind === "message" && view ? (view as MessageData) : undefined;
}

/** Its arguments are shown to those who see them in the call, or in an approval of it. */
export function callOf({ id, kind, view }: ItemView, items: readonly ItemView[]): ToolCall | undefined {
  if (kind !== "toolCall" || !view) return undefined;
  const { tool: name, input } = view as CallView;
  const approval = items.findLast(
    (item) => item.kind === "approval" && (item.view as ApprovalData | null)?.call === id,
  );
  const shown = input ?? (approval?.view as ApprovalData | undefined)?.input ?? {};
  return { id, type: "function", function: { name, arguments: JSON.stringify(shown) } };
}

/** Undefined while the call is open. Those who may not see its result are told only how it ended. */
export function resultOf({ kind, state, view }: ItemView): string | undefined {
  if (kind !== "toolCall" || !view || !["succeeded", "failed", "cancelled"].includes(state)) return undefined;
  const { output, error } = view as CallView;
  if (state !== "succeeded" || output === undefined) return JSON.stringify({ state, error });
  return typeof output === "string" ? output : JSON.stringify(output);
}

export function transcriptOf(items: readonly ItemView[]): Message[] {
  return items.flatMap((item): Message[] => {
    const id = OWN_ID + item.id;
    const [message, call, result] = [messageOf(item), callOf(item, items), resultOf(item)];
    if (message) return [{ id, role: message.role, content: message.text, name: message.from }];
    if (!call) return [];
    const asked: Message = { id, role: "assistant", toolCalls: [call] };
    return result === undefined
      ? [asked]
      : [asked, { id: `${id}:result`, role: "tool", toolCallId: item.id, content: result }];
  });
}
