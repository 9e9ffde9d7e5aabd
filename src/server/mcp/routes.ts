import { type Route, route } from "../../http/route.ts";
import { rpcAnswer } from "../../http/schemas.ts";

const AGENT = "/v1/agents/{agent}";

export const mcpRoutes: readonly Route[] = [
  ...(["POST", "GET"] as const).map((method) =>
    route({
      method,
      path: `${AGENT}/mcp`,
      newWork: true,
      summary:
        method === "POST" ? "Call the agent as an MCP tool." : "Tell an MCP client that there is no standing stream.",
      access: "token",
      body: method === "POST" ? "raw" : undefined,
      response: rpcAnswer,
      handle: async ({ runtime, caller, params, request }) =>
        (await import("./serving.ts")).serveAgent(runtime, caller, params.agent, request()),
    }),
  ),
];
