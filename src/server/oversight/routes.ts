import { type Route, route } from "../../http/route.ts";
import { checkName } from "../../machines/address.ts";
import { nodesReport, reportNodes } from "./nodes.ts";
import { agentOutline, outlineAgent } from "./outline.ts";

export const oversightRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/v1/agents/{agent}/outline",
    summary: "Describe an agent's version, roles, tools and statecharts.",
    access: ["operator", "auditor"],
    response: agentOutline,
    handle: async ({ runtime, caller: { tenant }, params }) =>
      outlineAgent(await runtime.definitionOf({ tenant, agent: checkName("agent", params.agent), session: "" })),
  }),
  route({
    method: "GET",
    path: "/v1/nodes",
    summary: "List the nodes, their shards and the queues.",
    access: ["operator"],
    response: nodesReport,
    handle: ({ runtime }) => reportNodes(runtime),
  }),
];
