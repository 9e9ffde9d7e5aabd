/** What an AG-UI run asks of its session. */
import { z } from "zod";
import { describeIssues, type EventInput, type ItemView, Problem, parseBriefly } from "../../engine.ts";
import { OWN_ID } from "./messages.ts";

const MAX_NEW_MESSAGES = 16;

const id = z.string().min(1).max(200);

/** The part of `RunAgentInput` that is read. A client's own tools, context, state and history never reach the model. */
export const runInput = z.object({
  threadId: z.string().min(1).describe("The session's id."),
  runId: id,
  messages: z.array(z.object({ id: z.string(), role: z.string(), content: z.unknown().optional() })),
  resume: z
    .array(z.object({ interruptId: id, status: z.enum(["resolved", "cancelled"]), payload: z.unknown().optional() }))
    .max(256)
    .nullish(),
  forwardedProps: z.unknown().optional().describe("Its `input` starts a session that needs one."),
});

export type RunInput = z.output<typeof runInput>;

export const decision = z.object({
  approved: z.boolean(),
  reason: z.string().optional().describe("Why it is rejected."),
  editedArgs: z.record(z.string(), z.unknown()).optional().describe("Other input, which asks for approval anew."),
});

export const answer = z.object({ value: z.union([z.string(), z.number(), z.boolean()]) });

export interface Sending {
  readonly event: EventInput;
  readonly key: string;
}

const content = z.union([z.string(), z.array(z.object({ type: z.literal("text"), text: z.string() }))]);

/** The user's messages that end the list. Each one's id is its key, so one that is sent again is stored once. */
export function messagesIn({ messages }: RunInput): Sending[] {
  const fresh = messages.slice(messages.findLastIndex(({ id, role }) => role !== "user" || id.startsWith(OWN_ID)) + 1);
  if (fresh.length > MAX_NEW_MESSAGES)
    throw new Problem("too_large", `A run may bring ${MAX_NEW_MESSAGES} new messages.`);
  return fresh.map((message) => {
    const { data } = parseBriefly(content, message.content);
    const text = typeof data === "object" ? data.map((part) => part.text).join("\n") : data;
    if (!text) throw new Problem("invalid_request", "A user's message must be text, and not empty.");
    return { event: { type: "message", data: { text } }, key: `ag-ui:message:${message.id}` };
  });
}

/** A cancelled interrupt decides nothing: its item stays pending. */
export function answersIn({ resume, runId }: RunInput, items: readonly ItemView[]): Sending[] {
  return (resume ?? [])
    .filter(({ status }) => status === "resolved")
    .map(({ interruptId: item, payload }) => {
      const isQuestion = items.find(({ id }) => id === item)?.kind === "question";
      const event = isQuestion ? { type: "answer", data: parsed(answer, payload) } : vote(parsed(decision, payload));
      return { event: { ...event, item }, key: `ag-ui:resume:${runId}:${item}` };
    });
}

function vote({ approved, reason, editedArgs }: z.output<typeof decision>): EventInput {
  if (!approved) return { type: "reject", data: { reason } };
  return editedArgs ? { type: "edit", data: { input: editedArgs } } : { type: "approve" };
}

function parsed<T>(schema: z.ZodType<T>, payload: unknown): T {
  const result = parseBriefly(schema, payload);
  if (result.success) return result.data;
  throw new Problem(
    "invalid_request",
    `A payload does not fit its interrupt's \`responseSchema\`: ${describeIssues(result.error)}`,
  );
}
