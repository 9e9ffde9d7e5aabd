/**
 * A session hears from several people and systems at once, but many chat templates insist on strict turns: a user
 * first and last, never one role twice, and an assistant's words between a tool's result and the next user.
 */
import type { ModelMessage } from "./model.ts";

const ACKNOWLEDGEMENT: ModelMessage = { role: "assistant", text: "Noted.", toolCalls: [] };
const GO_ON: ModelMessage = { role: "user", text: "Go on." };

/** The same conversation in turns that alternate. What it does to a message depends only on the one before. */
export function alternating(messages: readonly ModelMessage[]): ModelMessage[] {
  const turns: ModelMessage[] = [];
  for (const message of messages) {
    const last = turns.at(-1);
    if (message.role === "user" && last?.role === "user") {
      const files = last.files || message.files ? [...(last.files ?? []), ...(message.files ?? [])] : undefined;
      turns[turns.length - 1] = { role: "user", text: [last.text, message.text].filter(Boolean).join("\n\n"), files };
      continue;
    }
    if (message.role === "user" && last?.role === "tool") turns.push(ACKNOWLEDGEMENT);
    if (message.role === "assistant" && (!last || last.role === "assistant")) turns.push(GO_ON);
    turns.push(message);
  }
  if (turns.at(-1)?.role === "assistant") turns.push(GO_ON);
  return turns;
}
