/** A request in the form of the AI SDK's language model specifications, v2 to v4. */
import { jsonForm, readJson } from "../engine.ts";
import type { ModelFile, ModelMessage, ModelRequest, ModelToolCall } from "./model.ts";

export type Specification = "v2" | "v3" | "v4";
/** By provider: what arrives as `providerMetadata`, and goes back as `providerOptions`. */
export type ProviderData = Record<string, Record<string, unknown>>;

/** A reply's parts in their order. Text and calls are only pointed at, since the message already stores them. */
export type Slot = { providerOptions?: ProviderData } & (
  | { readonly type: "reasoning"; text: string }
  | { readonly type: "text"; length: number }
  | { readonly type: "call" }
  /** What only the provider understands, such as a search that it ran itself. */
  | { readonly type: "verbatim"; readonly part: object }
);

interface Message {
  readonly role: "system" | "user" | "assistant" | "tool";
  readonly content: string | object[];
  providerOptions?: ProviderData;
}

/** Claude caches only up to marked messages. Each provider that serves it reads the mark under its own name. */
const CACHE_MARK: ProviderData = {
  anthropic: { cacheControl: { type: "ephemeral" } },
  bedrock: { cachePoint: { type: "default" } },
};

export function promptOf({ instructions, messages }: ModelRequest, version: Specification, cache: boolean): Message[] {
  const prompt: Message[] = instructions ? [{ role: "system", content: instructions }] : [];
  const toolNames = new Map<string, string>();
  for (const message of messages) {
    if (message.role === "user") {
      const files = (message.files ?? []).map((file) => filePart(file, version));
      prompt.push({ role: "user", content: [...textParts(message.text), ...files] });
    } else if (message.role === "assistant") {
      for (const { id, name } of message.toolCalls) toolNames.set(id, name);
      prompt.push({ role: "assistant", content: assistantParts(message) });
    } else {
      const { callId: toolCallId, text: value } = message;
      const part = {
        type: "tool-result",
        toolCallId,
        toolName: toolNames.get(toolCallId),
        output: { type: "text", value },
      };
      const last = prompt.at(-1);
      // Gemini wants the results of one reply's calls in one message.
      if (last?.role === "tool" && Array.isArray(last.content)) last.content.push(part);
      else prompt.push({ role: "tool", content: [part] });
    }
  }
  if (cache) markForCache(prompt);
  return prompt;
}

/** Three of the four marks that are allowed: the instructions, the end of the request before, and the end of this one. */
function markForCache(prompt: Message[]): void {
  const lastReply = prompt.findLastIndex(({ role }) => role === "assistant");
  const system = prompt[0]?.role === "system" ? prompt[0] : undefined;
  for (const message of [system, prompt[lastReply - 1], prompt.at(-1)])
    if (message) message.providerOptions = CACHE_MARK;
}

function filePart({ name, mediaType, base64 }: ModelFile, version: Specification): object {
  return { type: "file", filename: name, mediaType, data: version === "v4" ? { type: "data", data: base64 } : base64 };
}

/** Claude refuses a part that is only white space. */
function textParts(text: string, providerOptions?: ProviderData): object[] {
  return text.trim() === "" ? [] : [{ type: "text", text, providerOptions }];
}

function assistantParts({ text, toolCalls, opaque }: Extract<ModelMessage, { role: "assistant" }>): object[] {
  const slots = (Array.isArray(opaque) ? opaque : []) as readonly Slot[];
  const lastText = slots.findLast(({ type }) => type === "text");
  const calls = [...toolCalls];
  const parts: object[] = [];
  let rest = text;
  const takeText = (length: number, providerOptions?: ProviderData): void => {
    parts.push(...textParts(rest.slice(0, length), providerOptions));
    rest = rest.slice(length);
  };
  for (const slot of slots) {
    const { providerOptions } = slot;
    if (slot.type === "reasoning") parts.push({ type: "reasoning", text: slot.text, providerOptions });
    else if (slot.type === "verbatim") parts.push({ ...slot.part, providerOptions });
    // The last takes whatever is left, in case the text has been shortened or rewritten since.
    else if (slot.type === "text") takeText(slot === lastText ? rest.length : slot.length, providerOptions);
    else parts.push(...calls.splice(0, 1).map((call) => callPart(call, providerOptions)));
  }
  takeText(rest.length);
  return [...parts, ...calls.map((call) => callPart(call))];
}

function callPart({ id, name, arguments: text }: ModelToolCall, providerOptions?: ProviderData): object {
  return { type: "tool-call", toolCallId: id, toolName: name, input: inputOf(text), providerOptions };
}

/** Providers' packages write the input with `JSON.stringify`, so a number that it would round goes as its digits. */
function inputOf(text: string): unknown {
  try {
    return jsonForm(readJson(text, { inexact: "text" }));
  } catch {
    return { malformed: text };
  }
}
