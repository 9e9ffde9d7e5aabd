/** What every adapter does with a streamed reply before the runtime may act on it. */
import { randomUUID } from "node:crypto";
import { ModelError, type ModelReply, type ModelRequest, type ModelToolCall, type Usage } from "./model.ts";
import { type StoredOpaque, shortCallId, wireName } from "./portable-request.ts";

export interface DraftCall {
  id: string;
  name: string;
  arguments: string;
}

export type Ending = "complete" | "token_limit" | "window_full" | "filtered" | "failed" | "unknown";

/** A reply as it was streamed, before any check. */
export interface Draft {
  /** Absent when the stream ended without saying why. */
  readonly ending: Ending | undefined;
  /** The provider's own word for the ending. */
  readonly finishReason?: string;
  readonly text: string;
  readonly calls: readonly DraftCall[];
  readonly usage: Usage | undefined;
  readonly reasoning: string;
  readonly opaque: unknown;
}

/** Takes a provider's counts as they come. Those that are missing, zero or no number are left out. */
export function usageOf(counts: Partial<Record<keyof Usage, unknown>>): Usage {
  const known = Object.entries(counts).filter(([, count]) => typeof count === "number" && count > 0);
  return { inputTokens: 0, outputTokens: 0, ...Object.fromEntries(known) };
}

/** Whether the provider had set to work on the reply, and so may bill for it. */
export function hasBegun({ ending, usage, text, reasoning, calls }: Draft): boolean {
  return Boolean(ending || usage || text || reasoning || calls.length);
}

export function badReply(message: string, providerSaid?: string): ModelError {
  return new ModelError("transient", message, { reason: "bad_reply", cause: providerSaid && { providerSaid } });
}

/** Turns a draft into a reply, or fails the whole of it: no call of an incomplete reply may run. */
export function checkedReply(draft: Draft, request: ModelRequest, source: string, contextWindow?: number): ModelReply {
  checkEnding(draft, contextWindow);
  if (draft.calls.length === 0 && draft.text.trim() === "") throw badReply("The model's reply was empty.");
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

function checkEnding({ ending, finishReason, usage }: Draft, contextWindow = Number.POSITIVE_INFINITY): void {
  const providerSaid = finishReason && `Finish reason: ${finishReason.slice(0, 200)}`;
  const fillsWindow = usage && usage.inputTokens + usage.outputTokens >= contextWindow;
  switch (ending === "token_limit" && fillsWindow ? "window_full" : ending) {
    case undefined:
      throw new ModelError("transient", "The provider's stream ended before the reply was complete.");
    case "failed":
      throw new ModelError("transient", "The provider gave up in the middle of the reply.", {
        cause: { providerSaid },
      });
    case "unknown":
      throw badReply("The reply ended for a reason that does not say that it is complete.", providerSaid);
    case "filtered":
      throw new ModelError("rejected", "The provider's content filter stopped the reply.", {
        reason: "filtered",
        cause: { providerSaid },
      });
    case "window_full":
      throw new ModelError("too_long", "The reply was cut off because the context window is full.");
    case "token_limit":
      throw new ModelError("rejected", "The reply was cut off by the output token limit. Raise maxOutputTokens.", {
        reason: "output_limit",
      });
  }
}

function checkedCalls({ calls }: Draft, { tools, messages }: ModelRequest): ModelToolCall[] {
  const names = new Map(tools.map(({ name }) => [wireName(name), name]));
  const usedIds = new Set(messages.flatMap((message) => (message.role === "tool" ? [message.callId] : [])));
  return calls.map((call) => {
    if (call.name === "") throw badReply("The provider sent a tool call with no name.");
    // Some servers open a call with empty arguments, and then stream the real ones after them.
    const text = call.arguments.trim() === "" ? "{}" : call.arguments.replace(/^\s*\{\s*\}\s*(?=\{)/, "");
    if (endsEarly(text)) throw badReply("The arguments of a tool call were cut off.");
    // Some servers send no ids, or count from zero in every reply, and no server takes the same id back twice.
    const id = call.id === "" || usedIds.has(call.id) ? shortCallId(randomUUID()) : call.id;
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
