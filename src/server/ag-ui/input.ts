/** What an AG-UI run asks of its session. */
import { z } from "zod";
import { describeIssues, type EventInput, Problem, parseBriefly, type SessionRef } from "../../agent/engine.ts";
import { payloadOf } from "../../http/webhook-signatures.ts";
import { type Prompt, voteOf } from "../conversation/prompts.ts";
import { fromBase64, type UserMessage, userMessage } from "../conversation/user-message.ts";
import { OWN_ID } from "./messages.ts";

const MAX_NEW_MESSAGES = 16;

const id = z.string().min(1).max(200);

/** The part of `RunAgentInput` that is read. A client's own context, state and history never reach the model. */
export const runInput = z.object({
  threadId: z.string().min(1).describe("The session's id."),
  runId: id,
  messages: z.array(
    z.object({
      id: z.string(),
      role: z.string(),
      content: z.unknown().optional(),
      toolCallId: z.string().optional(),
      error: z.string().nullish(),
    }),
  ),
  resume: z
    .array(
      z.object({
        interruptId: z.string().min(1).max(1_000),
        status: z.enum(["resolved", "cancelled"]),
        payload: z.unknown().optional(),
      }),
    )
    .max(256)
    .nullish(),
  tools: z.array(z.unknown()).nullish().describe("Read only by an agent with `frontEndTools`."),
  forwardedProps: z.unknown().optional().describe("Its `input` starts a session that needs one."),
});

export type RunInput = z.output<typeof runInput>;

export const decision = z.object({
  approved: z.boolean(),
  reason: z.string().optional().describe("Why it is rejected."),
  editedArgs: z.record(z.string(), z.unknown()).optional().describe("Other input, which asks for approval anew."),
});

export const answer = z.object({ value: z.union([z.string(), z.number(), z.boolean()]) });

const textPart = z.object({ type: z.literal("text"), text: z.string() });
const mediaPart = z.object({
  type: z.enum(["image", "audio", "video", "document"]),
  source: z.object({ type: z.enum(["data", "url"]), value: z.string(), mimeType: z.string().optional() }),
  metadata: z.object({ filename: z.string().optional() }).optional().catch(undefined),
});
const content = z.union([
  z.string().transform((text) => [{ type: "text" as const, text }]),
  z.array(z.union([textPart, mediaPart])),
]);

/** The user's messages that end the list. Each one's id is its key, so one that is sent again is stored once. */
export function messagesIn(session: SessionRef, { messages }: RunInput): UserMessage[] {
  const fresh = messages.slice(messages.findLastIndex(({ id, role }) => role !== "user" || id.startsWith(OWN_ID)) + 1);
  if (fresh.length > MAX_NEW_MESSAGES)
    throw new Problem("too_large", `A run may bring ${MAX_NEW_MESSAGES} new messages.`);
  return fresh.map((message) => {
    const { data: parts } = parseBriefly(content, message.content);
    if (!parts) throw new Problem("invalid_request", "A user's message must be text, or parts with text and files.");
    const files = parts
      .flatMap((part) => (part.type === "text" ? [] : part))
      .map(({ source: { type, value, mimeType }, metadata }) => ({
        ...(type === "data" ? { bytes: fromBase64(value) } : { url: value }),
        mediaType: mimeType,
        name: metadata?.filename,
      }));
    const texts = parts.flatMap((part) => (part.type === "text" ? part.text : []));
    return userMessage(session, `ag-ui:message:${message.id}`, texts, files);
  });
}

/** The event for an interrupt's payload. `kind` is that of its item. */
export function answerOf(kind: string | undefined, payload: unknown): EventInput {
  return kind === "question" ? { type: "answer", data: parsed(answer, payload) } : vote(parsed(decision, payload));
}

/** A tool message holds only text. These are its readings, to try in order: as JSON, and as the text itself. */
export function toolResultsFor({ id, kind }: Prompt, { messages }: RunInput): EventInput[] {
  const message = messages.findLast(({ role, toolCallId }) => role === "tool" && toolCallId === id);
  if (kind !== "clientTool" || !message) return [];
  if (message.error) return [{ type: "result", data: { error: message.error } }];
  const parts = parseBriefly(content, message.content).data ?? [];
  const text = parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  return [...new Set([payloadOf(Buffer.from(text)), text])].map((output) => ({ type: "result", data: { output } }));
}

function vote({ approved, reason, editedArgs }: z.output<typeof decision>): EventInput {
  return approved && editedArgs ? { type: "edit", data: { input: editedArgs } } : voteOf(approved, reason);
}

function parsed<T>(schema: z.ZodType<T>, payload: unknown): T {
  const result = parseBriefly(schema, payload);
  if (result.success) return result.data;
  throw new Problem(
    "invalid_request",
    `A payload does not fit its interrupt's \`responseSchema\`: ${describeIssues(result.error)}`,
  );
}
