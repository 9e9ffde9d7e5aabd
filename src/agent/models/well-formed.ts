/** Half of a surrogate pair, as left by cutting text in the middle of an emoji, makes providers refuse a whole request. */
import { wellFormed } from "../engine.ts";
import type { ModelMessage, ModelRequest } from "./model.ts";

/** In JSON text: an escaped backslash, an escaped pair, or half of one. */
const ESCAPES = /\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)/gi;

/** A request that is already well formed, as nearly all are, is returned as it is. */
export function wellFormedRequest(request: ModelRequest): ModelRequest {
  const { instructions, messages, tools } = request;
  const broken =
    hasHalfPair(instructions) || messages.some(isBroken) || tools.some(({ description }) => hasHalfPair(description));
  if (!broken) return request;
  return {
    ...request,
    instructions: wellFormed(instructions),
    messages: messages.map(mended),
    tools: tools.map((tool) => ({ ...tool, description: wellFormed(tool.description) })),
  };
}

function hasHalfPair(text: string): boolean {
  return wellFormed(text) !== text;
}

function isBroken(message: ModelMessage): boolean {
  if (hasHalfPair(message.text)) return true;
  return (
    message.role === "assistant" && message.toolCalls.some((call) => mendedJson(call.arguments) !== call.arguments)
  );
}

function mended(message: ModelMessage): ModelMessage {
  const text = wellFormed(message.text);
  if (message.role !== "assistant") return { ...message, text };
  const toolCalls = message.toolCalls.map((call) => ({ ...call, arguments: mendedJson(call.arguments) }));
  return { ...message, text, toolCalls };
}

/** Servers parse the arguments of past calls, so an escaped half does the same harm there. */
function mendedJson(text: string): string {
  return wellFormed(text.includes("\\u") ? text.replace(ESCAPES, (whole, half) => (half ? "\\ufffd" : whole)) : text);
}
