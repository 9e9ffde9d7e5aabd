import type { ModelFile, ModelMessage, Usage } from "./model.ts";
import { type Api, type Draft, type Reader, usageOf } from "./openai-api.ts";
import { type CallFragment, ChatCalls } from "./openai-chat-calls.ts";
import { wireFile } from "./openai-request.ts";

type Detail = Record<string, unknown>;

interface Chunk {
  readonly choices?: readonly { readonly delta?: Delta | null; readonly finish_reason?: string | null }[] | null;
  readonly usage?: {
    readonly prompt_tokens?: number;
    readonly completion_tokens?: number;
    readonly prompt_tokens_details?: { readonly cached_tokens?: number } | null;
  } | null;
}

interface Delta {
  readonly content?: string | readonly { readonly text?: string }[] | null;
  readonly refusal?: string | null;
  readonly reasoning?: string | null;
  readonly reasoning_content?: string | null;
  readonly reasoning_details?: readonly Detail[] | null;
  readonly extra_content?: unknown;
  readonly tool_calls?: readonly CallFragment[] | null;
}

/** What compatible servers want back: fields of the message, and each call's `extra_content` by position. */
interface ChatOpaque {
  readonly message: { reasoning_content?: string; reasoning_details?: Detail[]; extra_content?: unknown };
  readonly calls: readonly unknown[];
}

const ENDINGS = new Map<string, Draft["ending"]>([
  ["length", "token_limit"],
  ["max_tokens", "token_limit"],
  ["model_length", "token_limit"],
  ["content_filter", "filtered"],
  ["error", "failed"],
  ["abort", "failed"],
  ["insufficient_system_resource", "failed"],
]);

export const chatApi: Api = {
  path: "/chat/completions",
  body: ({ instructions, messages, tools, maxOutputTokens }) => ({
    messages: [...(instructions ? [{ role: "system", content: instructions }] : []), ...messages.map(chatMessage)],
    tools: tools.length > 0 ? tools.map((tool) => ({ type: "function", function: tool })) : undefined,
    max_completion_tokens: maxOutputTokens,
    stream_options: { include_usage: true },
  }),
  reader: chatReader,
};

function chatMessage(message: ModelMessage): object {
  const { role, text } = message;
  if (role === "tool") return { role, tool_call_id: message.callId, content: text };
  if (role === "user") {
    if (!message.files?.length) return { role, content: text };
    return { role, content: [...(text ? [{ type: "text", text }] : []), ...message.files.map(filePart)] };
  }
  const opaque = message.opaque as ChatOpaque | undefined;
  const calls = message.toolCalls.map(({ id, ...call }, position) => ({
    id,
    type: "function",
    function: call,
    extra_content: opaque?.calls[position] ?? undefined,
  }));
  return { role, content: text || null, tool_calls: calls.length > 0 ? calls : undefined, ...opaque?.message };
}

function filePart(file: ModelFile): object {
  const { isImage, dataUrl } = wireFile(file);
  if (isImage) return { type: "image_url", image_url: { url: dataUrl } };
  return { type: "file", file: { filename: file.name, file_data: dataUrl } };
}

function chatReader(onToken: (text: string) => void): Reader {
  const calls = new ChatCalls();
  const kept: ChatOpaque["message"] = {};
  let text = "";
  let reasoning = "";
  let ending: Draft["ending"];
  let usage: Usage | undefined;

  function readDelta(delta: Delta): void {
    const content = delta.content || delta.refusal;
    const token = typeof content === "string" ? content : content?.map((part) => part.text ?? "").join("");
    if (token) {
      text += token;
      onToken(token);
    }
    reasoning += delta.reasoning_content || delta.reasoning || "";
    if (typeof delta.reasoning_content === "string") {
      kept.reasoning_content = (kept.reasoning_content ?? "") + delta.reasoning_content;
    }
    if (delta.reasoning_details?.length) {
      kept.reasoning_details ??= [];
      for (const detail of delta.reasoning_details) addDetail(kept.reasoning_details, detail);
    }
    if (delta.extra_content) kept.extra_content = delta.extra_content;
    if (delta.tool_calls) for (const fragment of delta.tool_calls) calls.add(fragment);
  }

  return {
    read({ choices, usage: used }: Chunk) {
      const choice = choices?.[0];
      if (choice?.delta) readDelta(choice.delta);
      if (choice?.finish_reason) ending = ENDINGS.get(choice.finish_reason.toLowerCase()) ?? ending ?? "complete";
      if (used) usage = usageOf(used.prompt_tokens, used.completion_tokens, used.prompt_tokens_details?.cached_tokens);
      return false;
    },
    draft() {
      const all = calls.all();
      const opaque: ChatOpaque = { message: kept, calls: all.map((call) => call.extraContent ?? null) };
      const worthKeeping = Object.keys(kept).length > 0 || opaque.calls.some(Boolean);
      return { ending, text, calls: all, usage, reasoning, opaque: worthKeeping ? opaque : undefined };
    },
  };
}

/** A readable block arrives in pieces, and its signature, which comes last, holds only for the whole. */
function addDetail(details: Detail[], piece: Detail): void {
  const last = details.at(-1);
  const field = piece.type === "reasoning.text" ? "text" : piece.type === "reasoning.summary" ? "summary" : undefined;
  if (!field || !last || last.type !== piece.type || last.index !== piece.index || last.signature) {
    details.push({ ...piece });
    return;
  }
  const whole = `${last[field] ?? ""}${piece[field] ?? ""}`;
  for (const [name, value] of Object.entries(piece)) if (value) last[name] = value;
  last[field] = whole;
}
