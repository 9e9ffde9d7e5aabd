import { z } from "zod";
import type { AgentView } from "../../agent/agent-config.ts";
import type { ItemView, SessionView } from "../../agent/engine.ts";
import type { Prompt } from "../conversation/prompts.ts";
import { type FileUrl, messageOf } from "../conversation/user-message.ts";
import { filePartOf, isUserMessage, type KeyedPart, type Part, replyParts, startsStep, uiPart } from "./parts.ts";

export const uiMessage = z.object({
  id: z.string(),
  role: z.enum(["user", "assistant"]),
  metadata: z.object({ from: z.string().optional() }).optional().describe("Who wrote a user's message."),
  parts: z.array(uiPart),
});

type UiMessage = z.output<typeof uiMessage>;

/** Stands for the user's message before a reply that nobody asked for, as in a session that a trigger started. */
export const NO_MESSAGE = "i0";
const OWN_ID = /^troupe:(i\d{1,15})(:reply)?$/;

/** A reply is named after the user's message that it follows, so the stream and the history agree on its id. */
export function replyId(messageItem: string): string {
  return `troupe:${messageItem}:reply`;
}

/** The item of the user's message that an id from this API names, or that the reply with this id follows. */
export function messageItemOf(id: string): string | undefined {
  return OWN_ID.exec(id)?.[1];
}

/** A task agent's result, which belongs to its latest reply. */
export function resultParts({ view }: SessionView): KeyedPart[] {
  const { result } = (view ?? {}) as AgentView;
  return result === undefined ? [] : [["result", { type: "data-result", id: "result", data: result }]];
}

/** `prompts` and the result go to the last reply, unless this is an older page. */
export function historyOf(view: SessionView, prompts: readonly Prompt[] | undefined, urlOf: FileUrl): UiMessage[] {
  const byId = new Map(view.items.map((item) => [item.id, item]));
  const exchanges: { message?: ItemView; reply: ItemView[] }[] = [{ reply: [] }];
  for (const item of view.items) {
    if (isUserMessage(item)) exchanges.push({ message: item, reply: [] });
    else exchanges.at(-1)?.reply.push(item);
  }
  return exchanges.flatMap(({ message, reply }, at): UiMessage[] => {
    const isLatest = prompts !== undefined && at === exchanges.length - 1;
    const parts = [...replyParts(reply, isLatest ? prompts : [], urlOf), ...(isLatest ? resultParts(view) : [])];
    const id = replyId(message?.id ?? (view.next ? (reply[0]?.id ?? NO_MESSAGE) : NO_MESSAGE));
    const answer: UiMessage[] = parts.length > 0 ? [{ id, role: "assistant", parts: inSteps(parts) }] : [];
    if (!message) return answer;
    const { text = "", from, files = [] } = messageOf(message) ?? {};
    const attached = files.flatMap((file) => filePartOf(byId.get(file), urlOf));
    const said: Part[] = [...attached, { type: "text", text }];
    return [{ id: `troupe:${message.id}`, role: "user", metadata: { from }, parts: said }, ...answer];
  });
}

function inSteps(parts: readonly KeyedPart[]): UiMessage["parts"] {
  const steps: Part[][] = [];
  for (const [, part] of parts) {
    if (startsStep(steps.at(-1), part)) steps.push([]);
    steps.at(-1)?.push(part);
  }
  return steps.flatMap((step) => [{ type: "step-start" as const }, ...step]);
}
