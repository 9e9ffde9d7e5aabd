import type { ModelCall, ModelFile, ModelMessage, Usage } from "./model.ts";
import { type Api, type Reader, wireFile } from "./openai-api.ts";
import { type CallFragment, ChatCalls } from "./openai-chat-calls.ts";
import type { Dialect } from "./openai-dialect.ts";
import { type Ending, usageOf } from "./reply.ts";

type Detail = Record<string, unknown>;

interface Chunk {
  readonly choices?: readonly { readonly delta?: Delta | null; readonly finish_reason?: string | null }[] | null;
  readonly usage?: {
    readonly prompt_tokens?: number;
    readonly completion_tokens?: number;
    readonly total_tokens?: number;
    readonly prompt_cache_hit_tokens?: number;
    readonly prompt_tokens_details?: { readonly cached_tokens?: number; readonly cache_write_tokens?: number } | null;
    readonly completion_tokens_details?: { readonly reasoning_tokens?: number } | null;
  } | null;
  /** Groq reports usage here. */
  readonly x_groq?: Pick<Chunk, "usage"> | null;
}

/** Mistral's models send their thinking as parts of the content. */
interface ContentPart {
  readonly text?: string;
  readonly thinking?: readonly { readonly text?: string }[];
}

interface Delta {
  readonly content?: string | readonly ContentPart[] | null;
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

/** The first match counts. A reason that matches none is not taken for a complete reply. */
const ENDINGS: readonly (readonly [RegExp, Ending])[] = [
  [/^(stop|stop_sequence|tool_calls?|tool_use|function_call|end_turn|end|eos|eos_token|complete)$/i, "complete"],
  [/^(length|max_tokens)$/i, "token_limit"],
  [/^(model_length|model_context_window_exceeded)$/i, "window_full"],
  [/^(content_filter|safety|recitation|refusal|sensitive|prohibited_content|blocklist)\b/i, "filtered"],
  [/^(error|abort|insufficient_system_resource)$/i, "failed"],
];

export const chatApi: Api = {
  path: "/chat/completions",
  body: ({ instructions, messages, tools, maxOutputTokens }, dialect) => ({
    messages: [
      ...(instructions ? [{ role: "system", content: instructions }] : []),
      ...messages.map((message) => chatMessage(message, dialect)),
    ],
    tools: tools.length > 0 ? tools.map((tool) => ({ type: "function", function: tool })) : undefined,
    [dialect.capField]: maxOutputTokens,
    stream_options: { include_usage: true },
    store: dialect.storesChats ? false : undefined,
  }),
  reader: chatReader,
};

function chatMessage(message: ModelMessage, { reasoningOnCalls }: Dialect): object {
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
  if (calls.length === 0) return { role, content: text, ...opaque?.message };
  const reasoning_content = reasoningOnCalls ? "" : undefined;
  return { role, content: text || null, tool_calls: calls, reasoning_content, ...opaque?.message };
}

function filePart(file: ModelFile): object {
  const { isImage, dataUrl } = wireFile(file);
  if (isImage) return { type: "image_url", image_url: { url: dataUrl } };
  return { type: "file", file: { filename: file.name, file_data: dataUrl } };
}

function chatReader({ onToken, onReasoning }: Omit<ModelCall, "signal">): Reader {
  const calls = new ChatCalls();
  const kept: ChatOpaque["message"] = {};
  let text = "";
  let reasoning = "";
  let ending: Ending | undefined;
  let finishReason: string | undefined;
  let usage: Usage | undefined;

  function readDelta(delta: Delta): void {
    const content = delta.content || delta.refusal;
    const token = typeof content === "string" ? content : joined(content);
    if (token) {
      text += token;
      onToken(token);
    }
    const parts = typeof content === "string" ? undefined : content?.flatMap((part) => part.thinking ?? []);
    const thought = delta.reasoning_content || delta.reasoning || joined(parts);
    if (thought) {
      reasoning += thought;
      onReasoning?.(thought);
    }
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
    read({ choices, x_groq, usage: used = x_groq?.usage }: Chunk) {
      const choice = choices?.[0];
      if (choice?.delta) readDelta(choice.delta);
      const reason = choice?.finish_reason;
      // A later "stop" does not make good an ending that was not complete.
      if (reason && (ending ?? "complete") === "complete") {
        finishReason = reason;
        ending = ENDINGS.find(([pattern]) => pattern.test(reason))?.[1] ?? "unknown";
      }
      if (used) usage = chatUsage(used);
      return false;
    },
    draft() {
      const all = calls.all();
      const opaque: ChatOpaque = { message: kept, calls: all.map((call) => call.extraContent ?? null) };
      const worthKeeping = Object.keys(kept).length > 0 || opaque.calls.some(Boolean);
      return { ending, finishReason, text, calls: all, usage, reasoning, opaque: worthKeeping ? opaque : undefined };
    },
  };
}

function joined(parts: readonly { readonly text?: string }[] | null | undefined): string | undefined {
  return parts?.map((part) => part.text ?? "").join("");
}

/** Gemini and xAI leave thinking out of `completion_tokens`, though they bill for it. It shows in the total. */
function chatUsage(used: NonNullable<Chunk["usage"]>): Usage {
  const { prompt_tokens: inputTokens, completion_tokens: completion, total_tokens: total } = used;
  const unlisted = inputTokens && total ? Math.max(0, total - inputTokens - (completion ?? 0)) : 0;
  return usageOf({
    inputTokens,
    outputTokens: (completion ?? 0) + unlisted,
    cachedTokens: used.prompt_tokens_details?.cached_tokens ?? used.prompt_cache_hit_tokens,
    cacheWriteTokens: used.prompt_tokens_details?.cache_write_tokens,
    reasoningTokens: used.completion_tokens_details?.reasoning_tokens || unlisted,
  });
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
