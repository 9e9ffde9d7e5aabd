import { EventStream } from "../../http/event-stream.ts";
import { type Route, route } from "../../http/route.ts";
import { runInput } from "./input.ts";
import { Run } from "./run.ts";

export const agUiRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/agents/{agent}/ag-ui",
    summary: "Run the agent for an AG-UI client. The thread is a session, and approvals are interrupts.",
    access: "token",
    body: runInput,
    // A client sends the whole conversation every time.
    maxBodyBytes: 8 * 1024 * 1024,
    response: "text/event-stream",
    handle: ({ runtime, caller, params: { agent }, body: input, sending: { trace } }) =>
      new EventStream((sink) => new Run({ runtime, caller, agent, input, trace }, sink).begin()),
  }),
];
