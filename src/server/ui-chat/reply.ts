/** One `useChat` request: it stores what is new, and streams the reply until the agent rests or needs somebody. */
import { type ItemView, itemNumber, Problem } from "../../agent/engine.ts";
import type { EventSink } from "../../http/event-stream.ts";
import { type Conversation, problemFor } from "../conversation/conversation.ts";
import { failureOf, type Prompt } from "../conversation/prompts.ts";
import { type FileUrl, messageOf } from "../conversation/user-message.ts";
import { ChunkWriter } from "./chunk-writer.ts";
import { messageItemOf, NO_MESSAGE, replyId, resultParts } from "./history.ts";
import { isUserMessage, type KeyedPart, replyParts } from "./parts.ts";
import { answerTo, type ChatRequest, newMessagesIn, type SentMessage, textsOf, userMessageOf } from "./request.ts";

const TOO_LATE = "It was already over, so this answer changed nothing. The action may have been taken.";

/** Which reply a stream carries. */
export interface Reply {
  /** The item of the user's message that it follows. */
  readonly after: string;
  /** For a reply that is long over and is only shown again: the caller's next message. */
  readonly before?: string;
  /** For a reply that goes on: the client's copy of it, and the client's later messages. */
  readonly known: readonly SentMessage[];
  /** The prompts whose answers this request has stored. */
  readonly answered?: readonly string[];
}

function notEditable(): Problem {
  return new Problem(
    "key_conflict",
    "A stored message cannot be changed, since the agent may have acted on it. Send a new one.",
  );
}

/** Opens the conversation and stores the request's answers and messages. A refusal here is a plain HTTP error. */
export async function submit(conversation: Conversation, request: ChatRequest): Promise<Reply> {
  const { session, caller } = conversation.participant;
  const messages = request.messages ?? (request.message ? [request.message] : []);
  const fresh = newMessagesIn(messages);
  const latest = fresh.slice(-1).map((message) => userMessageOf(session, message));
  await conversation.open(latest.length > 0 || request.input !== undefined ? { input: request.input } : undefined);
  const { items: earlier, state } = conversation.view;

  const parts = messages.flatMap((message) => (message.role === "assistant" ? message.parts : []));
  const answered: string[] = [];
  for (const prompt of (await conversation.standing()).prompts) {
    const answer = answerTo(prompt, parts);
    if (answer && (await conversation.answer(prompt, answer)) === undefined) answered.push(prompt.id);
  }
  // A client keeps a message that was refused, and that one must not keep its later messages from being heard.
  for (const message of fresh.slice(0, -1)) {
    try {
      await conversation.say(userMessageOf(session, message));
    } catch (error) {
      if (!(error instanceof Problem && error.status < 500 && !error.retryable)) throw error;
    }
  }
  const last = messages.at(-1);
  let after = last && messageItemOf(last.id);
  for (const message of latest) {
    ({ item: after } = await conversation.say(message).catch((error: unknown) => {
      throw error instanceof Problem && error.code === "key_conflict" ? notEditable() : error;
    }));
  }
  await conversation.caughtUp();

  if (last?.role === "assistant") {
    const named = messages.findIndex(({ id, role }) => id === request.messageId && role === "assistant");
    const known = messages.slice(named);
    after = messageItemOf(known[0]?.id ?? "") ?? (await latestMessage(conversation));
    await conversation.loadBackTo(after);
    return { after, known, answered };
  }
  after ??= await latestMessage(conversation);
  await conversation.loadBackTo(after);
  const stored = conversation.view.items.find(({ id }) => id === after);
  if (last && latest.length === 0 && stored && messageOf(stored)?.text !== textsOf(last).join("\n"))
    throw notEditable();
  const isCallers = (item: ItemView): boolean => isUserMessage(item) && messageOf(item)?.from === caller.sub;
  const before = earlier.find((item) => itemNumber(item.id) > itemNumber(after) && isCallers(item))?.id;
  // The client's "retry" takes a failed run up again. A reply that ended well is shown again, and nothing acts twice.
  const isRetry = request.trigger === "regenerate-message" && state === "failed" && before === undefined;
  if (isRetry && conversation.view.state === "failed") await conversation.send({ type: "resume" });
  return { after, before, known: [] };
}

export async function latestMessage(conversation: Conversation): Promise<string> {
  const find = (): string | undefined =>
    conversation.view.items.findLast((item) => isUserMessage(item) && item.state !== "queued")?.id;
  if (find() === undefined) await conversation.loadBackTo(undefined);
  return find() ?? NO_MESSAGE;
}

/** Never rejects. */
export async function streamReply(
  conversation: Conversation,
  { after, before, known, answered = [] }: Reply,
  urlOf: FileUrl,
  sink: EventSink,
): Promise<void> {
  const writer = new ChunkWriter((chunk) => ("delta" in chunk ? sink.sendToken(chunk) : sink.send(chunk)), known);
  const [from, to] = [itemNumber(after), before === undefined ? Number.POSITIVE_INFINITY : itemNumber(before)];
  const stored = (prompts: readonly Prompt[]): KeyedPart[] => {
    const items = conversation.view.items.filter(({ id }) => itemNumber(id) > from && itemNumber(id) < to);
    return replyParts(items, prompts, urlOf);
  };
  sink.send({ type: "start", messageId: known[0]?.id ?? replyId(after) });
  let failure: string | undefined;
  try {
    writer.update(stored([]));
    if (before === undefined) {
      writer.update(answeredBelow(known, answered, (await conversation.standing()).prompts));
      conversation.onFrame = (frame) => {
        if ("seq" in frame) writer.update(stored([]));
        writer.think(conversation.reasoning);
        writer.draft(conversation.draft);
      };
      writer.update(stored([]));
      conversation.onFrame({ type: "reset" });
      const { prompts } = await conversation.rest();
      writer.update([...stored(prompts), ...resultParts(conversation.view)]);
      failure = failureOf(conversation.view)?.message;
    }
  } catch (error) {
    failure = problemFor(conversation.participant, error).message;
  }
  conversation.onFrame = () => {};
  writer.finish();
  sink.send(failure === undefined ? { type: "finish" } : { type: "error", errorText: failure });
  sink.sendLine("[DONE]");
  sink.end();
}

/** Closes the client's parts for a sub-agent's prompts that are over. Their outcome is in the sub-agent's own session. */
function answeredBelow(
  known: readonly SentMessage[],
  answered: readonly string[],
  open: readonly Prompt[],
): KeyedPart[] {
  return (known[0]?.parts ?? []).flatMap(
    ({ type, toolCallId = "", state, approval, output, providerExecuted }): KeyedPart[] => {
      if (!toolCallId.includes("/") || open.some(({ id }) => id === toolCallId)) return [];
      if (providerExecuted && state?.startsWith("output-")) return [];
      const call = {
        type: `tool-${type.slice("tool-".length)}`,
        toolCallId,
        input: {},
        providerExecuted: true,
      } as const;
      if (!answered.includes(toolCallId))
        return [[toolCallId, { ...call, state: "output-error", errorText: TOO_LATE }]];
      const isDenied = approval?.approved === false;
      return [
        [toolCallId, { ...call, state: isDenied ? "output-denied" : "output-available", output: output ?? null }],
      ];
    },
  );
}
