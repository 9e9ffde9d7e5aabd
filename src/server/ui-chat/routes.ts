import { z } from "zod";
import { addressFor, LIMITS, type Problem, type SessionRef } from "../../agent/engine.ts";
import { EventStream } from "../../http/event-stream.ts";
import { type Route, route, sessionOf } from "../../http/route.ts";
import { Conversation, isMissing } from "../conversation/conversation.ts";
import { standingOf } from "../conversation/prompts.ts";
import { artifactPath, CONVERSATION_BYTES, type FileUrl } from "../conversation/user-message.ts";
import { historyOf, uiMessage } from "./history.ts";
import { latestMessage, type Reply, streamReply, submit } from "./reply.ts";
import { chatRequest } from "./request.ts";

const CHAT = "/v1/agents/{agent}/chat";

const FORMAT = {
  headers: { "x-vercel-ai-ui-message-stream": "v1" },
  errorEvent: ({ message }: Problem) => ({ type: "error", errorText: message }),
};

export const uiChatRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: CHAT,
    summary: "Chat through the AI SDK's `useChat`. The chat's id is the session's, and a repeated request acts once.",
    access: "token",
    newWork: true,
    body: chatRequest,
    maxBodyBytes: CONVERSATION_BYTES,
    response: "text/event-stream",
    handle({ runtime, caller, params: { agent }, body, sending: { trace }, baseUrl }) {
      const conversation = new Conversation({ runtime, caller, session: { agent, session: body.id }, trace });
      return replyStream(conversation, baseUrl, () => submit(conversation, body));
    },
  }),
  route({
    method: "GET",
    path: `${CHAT}/{id}/stream`,
    summary: "Stream the reply in progress from its start. With none, the answer is 204.",
    access: "token",
    response: "text/event-stream",
    async handle({ runtime, caller, params, baseUrl }) {
      const session = sessionOf(params);
      await runtime.definitionOf(addressFor(caller, session));
      // A page asks this as it opens, also for a chat that has no session yet.
      const view = await runtime.view(caller, session).catch((error: unknown) => {
        if (!isMissing(error)) throw error;
      });
      if (!view) return undefined;
      const { working, prompts } = await standingOf(runtime, caller, session, view);
      if (!working && !prompts.some(({ kind }) => kind === "clientTool")) return undefined;
      const conversation = new Conversation({ runtime, caller, session });
      return replyStream(conversation, baseUrl, async () => {
        await conversation.open();
        return { after: await latestMessage(conversation), known: [] };
      });
    },
  }),
  route({
    method: "GET",
    path: `${CHAT}/{id}`,
    summary: "Read the caller's view of a session as the AI SDK's UI messages, up to its last 1,000 items.",
    access: "token",
    query: z.object({ before: z.string().optional().describe("The id of the oldest message that the caller has.") }),
    response: z.array(uiMessage),
    async handle({ runtime, caller, params, query, baseUrl }) {
      const session = sessionOf(params);
      const before = query.before?.split(":")[1] ?? query.before;
      const page = await runtime.view(caller, session, { before, limit: LIMITS.pageMax });
      const standing = before === undefined ? await standingOf(runtime, caller, session, page) : undefined;
      return historyOf(page, standing?.prompts, fileUrls(baseUrl, session));
    },
  }),
];

function fileUrls(baseUrl: string, session: SessionRef): FileUrl {
  return (id) => baseUrl + artifactPath(session, id);
}

function replyStream(conversation: Conversation, baseUrl: string, begin: () => Promise<Reply>): EventStream {
  return new EventStream(async (sink) => {
    const reply = await conversation.closeOnError(begin());
    void streamReply(conversation, reply, fileUrls(baseUrl, conversation.participant.session), sink);
    return () => conversation.close();
  }, FORMAT);
}
