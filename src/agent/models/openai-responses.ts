import type { ModelCall, ModelFile, ModelMessage, ModelToolCall } from "./model.ts";
import { type Api, argumentsText, type Reader, wireFile } from "./openai-api.ts";
import { type Ending, usageOf } from "./reply.ts";

type Parts = readonly { readonly text?: string; readonly refusal?: string }[] | null;

interface Item {
  readonly type: string;
  readonly id?: string;
  readonly status?: string;
  readonly phase?: string | null;
  readonly content?: Parts;
  readonly summary?: Parts;
  readonly encrypted_content?: string | null;
  readonly call_id?: string;
  readonly name?: string;
  readonly arguments?: unknown;
}

interface StreamEvent {
  readonly type?: string;
  readonly delta?: string;
  readonly item?: Item;
  readonly output_index?: number;
  readonly response?: {
    readonly status?: string;
    readonly output?: readonly Item[] | null;
    readonly incomplete_details?: { readonly reason?: string } | null;
    readonly usage?: {
      readonly input_tokens?: number;
      readonly output_tokens?: number;
      readonly input_tokens_details?: { readonly cached_tokens?: number; readonly cache_write_tokens?: number } | null;
      readonly output_tokens_details?: { readonly reasoning_tokens?: number } | null;
    } | null;
  };
}

/** A reply's items in their order. Text and calls are only pointed at, since the message already stores them. */
type Slot =
  | { readonly type: "reasoning"; readonly item: Item }
  | { readonly type: "message"; readonly id?: string; readonly phase?: string; readonly length: number }
  | { readonly type: "function_call"; readonly id?: string };

/** OpenAI refuses a smaller cap on a reply. */
const SMALLEST_CAP = 16;

export const responsesApi: Api = {
  path: "/responses",
  body: ({ instructions, messages, tools, maxOutputTokens }) => ({
    instructions: instructions || undefined,
    input: messages.flatMap(inputItems),
    // Strict is this API's default, and it has no optional fields or records.
    tools: tools.length > 0 ? tools.map((tool) => ({ type: "function", ...tool, strict: false })) : undefined,
    max_output_tokens: maxOutputTokens && Math.max(maxOutputTokens, SMALLEST_CAP),
    store: false,
    include: ["reasoning.encrypted_content"],
  }),
  reader: responsesReader,
};

function inputItems(message: ModelMessage): object[] {
  const { role, text } = message;
  if (role === "tool") return [{ type: "function_call_output", call_id: message.callId, output: text }];
  if (role === "user") {
    if (!message.files?.length) return [{ role, content: text }];
    return [{ role, content: [...(text ? [{ type: "input_text", text }] : []), ...message.files.map(filePart)] }];
  }
  const restored = Array.isArray(message.opaque) && restoredItems(message.opaque, text, message.toolCalls);
  // llama.cpp reads an assistant's item only with its `type`.
  return restored || [...(text ? [{ type: "message", role, content: text }] : []), ...message.toolCalls.map(callItem)];
}

/** Gives nothing if the message no longer has the shape of the reply: a reasoning item needs the item that followed it. */
function restoredItems(slots: readonly Slot[], text: string, calls: readonly ModelToolCall[]): object[] | undefined {
  const items: object[] = [];
  let offset = 0;
  let position = 0;
  for (const slot of slots) {
    if (slot.type === "reasoning") {
      items.push(slot.item);
    } else if (slot.type === "message") {
      const { length, ...item } = slot;
      const content = [{ type: "output_text", text: text.slice(offset, offset + length), annotations: [] }];
      items.push({ ...item, role: "assistant", status: "completed", content });
      offset += length;
    } else {
      const call = calls[position++];
      if (call) items.push({ ...slot, ...callItem(call) });
    }
  }
  return offset === text.length && position === calls.length ? items : undefined;
}

function callItem({ id, ...call }: ModelToolCall): object {
  return { type: "function_call", call_id: id, ...call };
}

function filePart(file: ModelFile): object {
  const { isImage, dataUrl } = wireFile(file);
  if (isImage) return { type: "input_image", image_url: dataUrl, detail: "auto" };
  return { type: "input_file", filename: file.name, file_data: dataUrl };
}

function responsesReader({ onToken, onReasoning }: Omit<ModelCall, "signal">, maxOutputTokens?: number): Reader {
  const done: { index: number; item: Item }[] = [];
  let callsBegun = 0;
  let streamed = "";
  let last: StreamEvent | undefined;
  return {
    read(event: StreamEvent) {
      switch (event.type) {
        case "response.output_text.delta":
        case "response.refusal.delta":
          if (!event.delta) break;
          streamed += event.delta;
          onToken(event.delta);
          break;
        case "response.reasoning_text.delta":
        case "response.reasoning_summary_text.delta":
          if (event.delta) onReasoning?.(event.delta);
          break;
        case "response.output_item.added":
          if (event.item?.type === "function_call") callsBegun++;
          break;
        case "response.output_item.done":
          if (event.item) done.push({ index: event.output_index ?? done.length, item: event.item });
          break;
        case "response.completed":
        case "response.incomplete":
        case "response.failed":
          last = event;
      }
      return last !== undefined;
    },
    draft() {
      // Servers give whole items one by one, or in the last event, or both.
      const listed = last?.response?.output ?? [];
      const items = listed.length >= done.length ? listed : done.sort((a, b) => a.index - b.index).map((d) => d.item);
      const ofType = (type: string): Item[] => items.filter((item) => item.type === type);
      const calls = ofType("function_call");
      const used = last?.response?.usage ?? undefined;
      // llama.cpp calls a reply complete even when the cap has cut it off.
      const capped = maxOutputTokens !== undefined && used?.output_tokens === Math.max(maxOutputTokens, SMALLEST_CAP);
      const ending = last && endingOf(last, items, calls.length < callsBegun);
      return {
        ending: capped && ending === "complete" ? "token_limit" : ending,
        finishReason: last?.response?.incomplete_details?.reason,
        text: textOf(ofType("message").flatMap((item) => item.content ?? [])) || streamed,
        calls: calls.map((c) => ({ id: c.call_id ?? "", name: c.name ?? "", arguments: argumentsText(c.arguments) })),
        usage:
          used &&
          usageOf({
            inputTokens: used.input_tokens,
            outputTokens: used.output_tokens,
            cachedTokens: used.input_tokens_details?.cached_tokens,
            cacheWriteTokens: used.input_tokens_details?.cache_write_tokens,
            reasoningTokens: used.output_tokens_details?.reasoning_tokens,
          }),
        reasoning: ofType("reasoning")
          .flatMap((item) => (item.summary?.length ? item.summary : (item.content ?? [])))
          .map((part) => part.text)
          .join("\n\n"),
        opaque: slotsOf(items),
      };
    },
  };
}

function endingOf({ type, response }: StreamEvent, items: readonly Item[], callMissing: boolean): Ending {
  if (type === "response.failed" || response?.status === "failed") return "failed";
  if (type === "response.incomplete" || [response, ...items].some((part) => part?.status === "incomplete")) {
    return response?.incomplete_details?.reason === "content_filter" ? "filtered" : "token_limit";
  }
  if (response?.status && response.status !== "completed") return "unknown";
  return callMissing ? "failed" : "complete";
}

function textOf(parts: Parts | undefined): string {
  return parts?.map((part) => part.text ?? part.refusal ?? "").join("") ?? "";
}

function slotsOf(items: readonly Item[]): Slot[] | undefined {
  const slots = items.flatMap((item): Slot[] => {
    const { type, id, phase } = item;
    const ids = id ? { id } : {};
    if (type === "reasoning") return [{ type, item }];
    if (type === "message") return [{ type, ...ids, ...(phase && { phase }), length: textOf(item.content).length }];
    return type === "function_call" ? [{ type, ...ids }] : [];
  });
  while (slots.at(-1)?.type === "reasoning") slots.pop();
  // A reasoning item with no content refers to something that the provider was asked not to keep.
  const dangling = slots.some((s) => s.type === "reasoning" && !s.item.encrypted_content && !s.item.content?.length);
  return !dangling && slots.some((slot) => slot.type === "reasoning" || "phase" in slot) ? slots : undefined;
}
