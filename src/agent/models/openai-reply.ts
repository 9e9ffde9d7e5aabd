import { randomBytes } from "node:crypto";
import { ModelError, type ModelReply, type ModelRequest, type ModelToolCall } from "./model.ts";
import type { Draft } from "./openai-api.ts";
import { type StoredOpaque, wireName } from "./openai-request.ts";

/** Turns a draft into a reply, or fails the whole of it: no call of an incomplete reply may run. */
export function checkedReply(draft: Draft, request: ModelRequest, source: string, contextWindow?: number): ModelReply {
  checkEnding(draft, contextWindow);
  const toolCalls = draft.calls.length > 0 ? checkedCalls(draft, request) : [];
  const opaque: StoredOpaque = { format: 1, source, data: draft.opaque };
  return {
    text: draft.text,
    toolCalls,
    ...(draft.usage && { usage: draft.usage }),
    ...(draft.reasoning !== "" && { reasoning: draft.reasoning }),
    ...(draft.opaque !== undefined && { opaque }),
  };
}

function checkEnding({ ending, usage }: Draft, contextWindow = Number.POSITIVE_INFINITY): void {
  switch (ending) {
    case undefined:
      throw new ModelError("transient", "The provider's stream ended before the reply was complete.");
    case "failed":
      throw new ModelError("transient", "The provider gave up in the middle of the reply.");
    case "filtered":
      throw new ModelError("rejected", "The provider's content filter stopped the reply.");
    case "token_limit":
      throw usage && usage.inputTokens + usage.outputTokens >= contextWindow
        ? new ModelError("too_long", "The reply was cut off because the context window is full.")
        : new ModelError("rejected", "The reply was cut off by the output token limit. Raise maxOutputTokens.");
  }
}

function checkedCalls({ calls }: Draft, { tools, messages }: ModelRequest): ModelToolCall[] {
  const names = new Map(tools.map(({ name }) => [wireName(name), name]));
  const usedIds = new Set(messages.flatMap((message) => (message.role === "tool" ? [message.callId] : [])));
  return calls.map((call) => {
    if (call.name === "") throw new ModelError("transient", "The provider sent a tool call with no name.");
    const text = call.arguments.trim() === "" ? "{}" : call.arguments;
    if (endsEarly(text)) throw new ModelError("transient", "The arguments of a tool call were cut off.");
    // Some servers send no ids, or count from zero in every reply, and no server takes the same id back twice.
    const id = call.id === "" || usedIds.has(call.id) ? `call_${randomBytes(12).toString("hex")}` : call.id;
    usedIds.add(id);
    return { id, name: names.get(call.name) ?? call.name, arguments: text };
  });
}

/** True for the beginning of valid JSON. Other malformed text is the model's own mistake, which it is told about. */
function endsEarly(text: string): boolean {
  try {
    JSON.parse(text);
    return false;
  } catch (error) {
    const { message } = error as SyntaxError;
    const position = /at position (\d+)/.exec(message)?.[1];
    return message.startsWith("Unexpected end") || Number(position) === text.length;
  }
}
