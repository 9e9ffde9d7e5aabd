/** Finds in a model's request the messages and events that people sent. */
import type { ModelMessage } from "../../agent/models/model.ts";
import { type Request, type Turn, textOf } from "./history.ts";

/** What follows the model's last reply, and so what this turn answers. */
export function newMessages({ messages }: Turn): readonly ModelMessage[] {
  return messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
}

/** Whether a message is this request itself. A summary or a sub-agent's answer that quotes the request is not. */
export function conveys({ role, text }: ModelMessage, { event, by }: Request): boolean {
  if (role !== "user" || /^<(summary|update)\b/.test(text)) return false;
  const opening = text.slice(0, text.indexOf(">"));
  if (opening.includes(" from=") && !opening.includes(JSON.stringify(by.sub))) return false;
  if (event.type !== "message" && !opening.includes(JSON.stringify(event.type))) return false;
  return wordsIn(event.data).every((word) => text.includes(word));
}

/** The start of each value, which survives quoting, escaping and the shortening of long text. */
function wordsIn(data: unknown): string[] {
  if (typeof data === "object" && data !== null)
    return data instanceof Date ? [] : Object.values(data).flatMap(wordsIn);
  return /^[\w .,:?!-]{0,80}/.exec(typeof data === "string" ? data : textOf(data)) ?? [];
}
