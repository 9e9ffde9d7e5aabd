import { randomUUID } from "node:crypto";
import { type PlayedReply, tokensOf } from "./script.ts";
import { seal } from "./strict-provider-requests.ts";

/** A reply's stream in three parts, so that a script can slow or stop it at a given token. */
export interface ReplyEvents {
  readonly opening: readonly object[];
  readonly tokens: readonly object[];
  readonly closing: readonly (object | string)[];
}

export interface RequestBody {
  readonly [field: string]: unknown;
  readonly model?: string;
  readonly include?: readonly string[];
  readonly stream_options?: { readonly include_usage?: boolean };
}

export function chatEvents(reply: PlayedReply, body: RequestBody, hitLimit: boolean): ReplyEvents {
  const { text, toolCalls, usage, reasoning, opaque } = reply;
  const head = { id: `chatcmpl-${randomUUID()}`, object: "chat.completion.chunk", created: 0, model: body.model };
  const chunk = (delta: object, reason: string | null = null): object => ({
    ...head,
    choices: [{ index: 0, delta, finish_reason: reason }],
  });
  const used = {
    prompt_tokens: usage.inputTokens,
    completion_tokens: usage.outputTokens,
    total_tokens: usage.inputTokens + usage.outputTokens,
    prompt_tokens_details: { cached_tokens: usage.cachedTokens ?? 0 },
  };
  const details = opaque === undefined ? undefined : [{ type: "reasoning.encrypted", index: 0, data: seal(opaque) }];
  return {
    opening: [chunk({ role: "assistant", content: "", reasoning, reasoning_details: details })],
    tokens: tokensOf(text).map((content) => chunk({ content })),
    closing: [
      ...toolCalls.flatMap(({ id, name, arguments: json }, index) => [
        chunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] }),
        ...halves(json).map((half) => chunk({ tool_calls: [{ index, function: { arguments: half } }] })),
      ]),
      chunk({}, hitLimit ? "length" : toolCalls.length > 0 ? "tool_calls" : "stop"),
      ...(body.stream_options?.include_usage ? [{ ...head, choices: [], usage: used }] : []),
      "data: [DONE]\n\n",
    ],
  };
}

export function responsesEvents(reply: PlayedReply, body: RequestBody, hitLimit: boolean): ReplyEvents {
  const { text, toolCalls, usage, reasoning, opaque } = reply;
  const response = { id: `resp_${randomUUID()}`, object: "response", created_at: 0, model: body.model };
  const opening: object[] = [
    { type: "response.created", response: { ...response, status: "in_progress", output: [] } },
  ];
  const tokens: object[] = [];
  const closing: object[] = [];
  const output: object[] = [];
  /** Adds the events that begin and end an item, and has `between` write those in the middle. */
  const emit = (item: object, empty: object, into: object[][], between?: (where: object) => void): void => {
    const id = `item_${randomUUID()}`;
    const output_index = output.push({ id, ...item }) - 1;
    into[0]?.push({ type: "response.output_item.added", output_index, item: { id, ...item, ...empty } });
    between?.({ item_id: id, output_index });
    into.at(-1)?.push({ type: "response.output_item.done", output_index, item: { id, ...item } });
  };

  if (reasoning !== undefined || opaque !== undefined) {
    const summary = reasoning === undefined ? [] : [{ type: "summary_text", text: reasoning }];
    const encrypted_content = body.include?.includes("reasoning.encrypted_content") ? seal(opaque) : null;
    emit({ type: "reasoning", summary, encrypted_content }, { summary: [] }, [opening]);
  }
  if (text !== "") {
    const part = { type: "output_text", text, annotations: [] };
    const message = { type: "message", role: "assistant", status: "completed", content: [part] };
    emit(message, { status: "in_progress", content: [] }, [opening, closing], (where) => {
      const at = { ...where, content_index: 0 };
      opening.push({ type: "response.content_part.added", ...at, part: { ...part, text: "" } });
      for (const delta of tokensOf(text)) tokens.push({ type: "response.output_text.delta", ...at, delta });
    });
  }
  for (const { id, ...call } of toolCalls) {
    const item = { type: "function_call", status: "completed", call_id: id, ...call };
    emit(item, { status: "in_progress", arguments: "" }, [closing], (where) => {
      const type = "response.function_call_arguments.delta";
      for (const delta of halves(call.arguments)) closing.push({ type, ...where, delta });
    });
  }
  const status = hitLimit ? "incomplete" : "completed";
  const used = {
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    total_tokens: usage.inputTokens + usage.outputTokens,
    input_tokens_details: { cached_tokens: usage.cachedTokens ?? 0 },
  };
  const incomplete_details = hitLimit ? { reason: "max_output_tokens" } : null;
  closing.push({
    type: `response.${status}`,
    response: { ...response, status, incomplete_details, output, usage: used },
  });
  return { opening, tokens, closing };
}

function halves(text: string): string[] {
  return [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];
}
