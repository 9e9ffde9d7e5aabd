/** What an A2A message asks of its session. */
import type { Message } from "@a2a-js/sdk";
import { z } from "zod";
import { type EventInput, Problem, type SessionRef } from "../../agent/engine.ts";
import { readJson, writeExactJson } from "../../machines/json.ts";
import { type Prompt, voteOf } from "../conversation/prompts.ts";
import { type SentFile, type UserMessage, userMessage } from "../conversation/user-message.ts";

const answer = z.object({
  id: z.string().optional(),
  approved: z.boolean().optional(),
  reason: z.string().optional(),
  value: z.unknown().optional(),
  output: z.unknown().optional(),
  error: z.string().optional(),
});

export interface Content {
  readonly texts: readonly string[];
  readonly data: readonly unknown[];
  readonly files: readonly SentFile[];
}

export function contentOf({ parts }: Message): Content {
  const content = { texts: [] as string[], data: [] as unknown[], files: [] as SentFile[] };
  for (const { content: part, filename: name, mediaType } of parts) {
    if (part?.$case === "text") content.texts.push(part.value);
    else if (part?.$case === "data") content.data.push(part.value);
    else if (part)
      content.files.push({ name, mediaType, ...(part.$case === "raw" ? { bytes: part.value } : { url: part.value }) });
  }
  return content;
}

/** Data that is neither an input nor an answer is shown to the model as JSON. */
export function userMessageOf(session: SessionRef, messageId: string, { texts, data, files }: Content): UserMessage {
  return userMessage(session, `a2a:${messageId}`, [...texts, ...data.map(writeExactJson)], files);
}

/** Words can answer a question, but only `{ approved }` decides an approval: "yes, but..." must not pay. */
export function answersIn({ texts, data, files }: Content, prompts: readonly Prompt[]): [Prompt, EventInput][] {
  const answers = data.flatMap((part): [Prompt, EventInput][] => {
    const { id, approved, reason, value, output, error } = answer.safeParse(part).data ?? {};
    const events = {
      approval: approved === undefined ? undefined : voteOf(approved, reason),
      question: value === undefined ? undefined : { type: "answer", data: { value } },
      clientTool:
        (output ?? error) === undefined ? undefined : { type: "result", data: error ? { error } : { output } },
    };
    const fitting = prompts.filter((prompt) => events[prompt.kind] && (id ?? prompt.id) === prompt.id);
    if (fitting.length > 1) throw new Problem("invalid_request", "Several things wait for you. Name one with `id`.");
    // What waits now may have replaced what the caller was shown.
    if (id === undefined && fitting.some(({ kind }) => kind === "clientTool" || (kind === "approval" && approved)))
      throw new Problem("invalid_request", "Name what you approve or answer, with the `id` that you were shown.");
    if (fitting.length === 0 && approved !== undefined)
      throw new Problem("not_possible", "No such approval waits for you in this task.");
    return fitting.map((prompt) => [prompt, events[prompt.kind] as EventInput]);
  });
  const question = prompts.find(({ kind }) => kind === "question");
  if (answers.length > 0 || !question || texts.length === 0 || files.length > 0) return answers;
  const value = answerValueOf(texts.join("\n").trim(), question);
  return value === undefined ? [] : [[question, { type: "answer", data: { value } }]];
}

/** Undefined for words that are not the kind of answer asked for. They then go to the agent as a message. */
function answerValueOf(text: string, { details: { answer: type, choices = [] } }: Prompt): unknown {
  if (type === "choice") return choices.includes(text) ? text : undefined;
  if (type === "boolean") return /^(true|yes|false|no)$/i.test(text) ? /^[ty]/i.test(text) : undefined;
  if (type === "number") return /^-?(0|[1-9]\d*)(\.\d+)?$/.test(text) ? readJson(text) : undefined;
  return text || undefined;
}
