import { EventStream } from "../../http/event-stream.ts";
import { type Route, route } from "../../http/route.ts";
import { Conversation } from "../conversation/conversation.ts";
import { CONVERSATION_BYTES } from "../conversation/user-message.ts";
import { runInput } from "./input.ts";
import { Run } from "./run.ts";

export const agUiRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/agents/{agent}/ag-ui",
    summary: "Run the agent for an AG-UI client. The thread is a session, and approvals are interrupts.",
    access: "token",
    body: runInput,
    maxBodyBytes: CONVERSATION_BYTES,
    newWork: true,
    response: "text/event-stream",
    handle({ runtime, caller, params: { agent }, body: input, sending: { trace }, baseUrl }) {
      const conversation = new Conversation({ runtime, caller, session: { agent, session: input.threadId }, trace });
      return new EventStream((sink) => new Run(conversation, input, baseUrl, sink).begin(), {
        errorEvent: ({ code, message }) => ({ type: "RUN_ERROR", code, message }),
      });
    },
  }),
];
