/** What a `useChat` request asks of its session. The client resends its whole history, and only what is new is read. */
import { z } from "zod";
import { type EventInput, Problem, type SessionRef } from "../../agent/engine.ts";
import { type Prompt, voteOf } from "../conversation/prompts.ts";
import { type UserMessage, userMessage } from "../conversation/user-message.ts";
import { messageItemOf } from "./history.ts";

const MAX_NEW_MESSAGES = 16;

const sentPart = z.object({
  type: z.string(),
  text: z.string().optional(),
  url: z.string().optional(),
  mediaType: z.string().optional(),
  filename: z.string().optional(),
  toolCallId: z.string().optional(),
  state: z.string().optional(),
  output: z.unknown().optional(),
  errorText: z.string().optional(),
  providerExecuted: z.boolean().optional(),
  approval: z.object({ id: z.string(), approved: z.boolean().optional(), reason: z.string().optional() }).optional(),
});
const sentMessage = z.object({ id: z.string().min(1).max(200), role: z.string(), parts: z.array(sentPart) });

export const chatRequest = z.object({
  id: z.string().min(1).describe("The session's id."),
  messages: z.array(sentMessage).optional(),
  message: sentMessage.optional().describe("In place of `messages`: only the last one."),
  trigger: z.string().optional(),
  messageId: z.string().nullish(),
  input: z.unknown().optional().describe("It starts a session that needs one."),
});

export type ChatRequest = z.output<typeof chatRequest>;
export type SentMessage = z.output<typeof sentMessage>;
export type SentPart = z.output<typeof sentPart>;

/** The user's messages that end the list, less those that came from the stored history. */
export function newMessagesIn(messages: readonly SentMessage[]): SentMessage[] {
  const fresh = messages.slice(messages.findLastIndex(({ id, role }) => role !== "user" || messageItemOf(id)) + 1);
  if (fresh.length <= MAX_NEW_MESSAGES) return fresh;
  throw new Problem("too_large", `A request may bring ${MAX_NEW_MESSAGES} new messages.`);
}

export function textsOf({ parts }: SentMessage): string[] {
  return parts.flatMap(({ type, text }) => (type === "text" && text) || []);
}

/** A message's id is its key, so one that is sent again is stored once. */
export function userMessageOf(session: SessionRef, message: SentMessage): UserMessage {
  const files = message.parts
    .filter(({ type }) => type === "file")
    .map(({ url, mediaType, filename }) => ({ url, mediaType, name: filename }));
  return userMessage(session, `chat:${message.id}`, textsOf(message), files);
}

/** The event that settles a prompt, if the caller has answered it. Nothing else in a client's copy of a reply counts. */
export function answerTo({ id, kind }: Prompt, parts: readonly SentPart[]): EventInput | undefined {
  if (kind === "approval") {
    const { approved, reason } =
      parts.find(({ state, approval }) => state === "approval-responded" && approval?.id === id)?.approval ?? {};
    return approved === undefined ? undefined : voteOf(approved, reason);
  }
  const part = parts.findLast(({ toolCallId }) => toolCallId === id);
  if (part?.state === "output-error" && kind === "clientTool")
    return { type: "result", data: { error: part.errorText || "It failed." } };
  if (part?.state !== "output-available") return undefined;
  const { output } = part;
  return kind === "question" ? { type: "answer", data: { value: output } } : { type: "result", data: { output } };
}
