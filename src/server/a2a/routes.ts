import { path } from "../../http/path.ts";
import { type Route, route } from "../../http/route.ts";
import { rpcAnswer } from "../../http/schemas.ts";
import { CONVERSATION_BYTES } from "../conversation/user-message.ts";
import { agentCard, cardOf, servedAgent } from "./card.ts";

export const a2aRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/v1/agents/{agent}/.well-known/agent-card.json",
    summary: "Give the agent's A2A card. Without a token it says only where and how to call.",
    access: "anyone",
    response: agentCard,
    handle: async ({ runtime, caller, params: { agent }, baseUrl, mountedAt }) =>
      cardOf(
        { name: agent, endpoint: baseUrl + path`/v1/agents/${agent}/a2a`, usesTokens: mountedAt === undefined },
        caller && (await servedAgent(runtime, caller, agent)),
      ),
  }),
  route({
    method: "POST",
    path: "/v1/agents/{agent}/a2a",
    newWork: true,
    summary: "Call the agent over A2A 1.0, in JSON-RPC. A `contextId` is a session.",
    access: "token",
    headers: { "A2A-Version": "1.0" },
    body: "raw",
    maxBodyBytes: CONVERSATION_BYTES,
    response: rpcAnswer,
    handle: async (call) => (await import("./json-rpc.ts")).answerRpc(call, call.params.agent),
  }),
];
