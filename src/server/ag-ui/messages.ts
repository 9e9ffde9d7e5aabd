/** A caller's view as AG-UI's messages. */
import type { ContentPart, Message, ToolCall } from "@ag-ui/core";
import type { ApprovalData } from "../../agent/approval.ts";
import type { ItemView } from "../../agent/engine.ts";
import type { ToolCallKind } from "../../agent/tool-call.ts";
import { type FileUrl, fileOf, messageOf } from "../conversation/user-message.ts";

/** Marks the ids of the messages that came from the session, so that none is taken for new. */
export const OWN_ID = "troupe:";

type CallView = ToolCallKind["types"]["view"];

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

function mediaOf(item: ItemView | undefined, urlOf: FileUrl): ContentPart[] {
  const file = item && fileOf(item);
  if (!file) return [];
  const type = (["image", "audio", "video"] as const).find((kind) => file.mediaType.startsWith(`${kind}/`));
  const source = { type: "url", value: urlOf(file.id), mimeType: file.mediaType } as const;
  return [{ type: type ?? "document", source, metadata: { filename: file.name } }];
}

export function transcriptOf(items: readonly ItemView[], urlOf: FileUrl): Message[] {
  return items.flatMap((item): Message[] => {
    const id = OWN_ID + item.id;
    const [message, call, result] = [messageOf(item), callOf(item, items), resultOf(item)];
    if (message?.files?.length) {
      const media = message.files.flatMap((file) =>
        mediaOf(
          items.find((other) => other.id === file),
          urlOf,
        ),
      );
      return [{ id, role: "user", content: [{ type: "text", text: message.text }, ...media], name: message.from }];
    }
    if (message) return [{ id, role: message.role, content: message.text, name: message.from }];
    if (!call) return [];
    const asked: Message = { id, role: "assistant", toolCalls: [call] };
    return result === undefined
      ? [asked]
      : [asked, { id: `${id}:result`, role: "tool", toolCallId: item.id, content: result }];
  });
}
