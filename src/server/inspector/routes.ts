import { z } from "zod";
import { EventStream } from "../../http/event-stream.ts";
import { type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import { checkName } from "../../machines/address.ts";
import { inspect } from "./feed.ts";
import { machinesOf } from "./machines.ts";

export const inspectorRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: `${SESSION_PATH}/inspect`,
    summary: "Follow a session's actors, events and snapshots, as the Stately inspector takes them.",
    access: ["operator"],
    query: z.object({
      data: z
        .enum(["true", "false"])
        .optional()
        .describe("With the data of items and events. For auditors, on record."),
    }),
    response: "text/event-stream",
    handle: ({ runtime, caller, params, query }) =>
      new EventStream((sink) => inspect(runtime, caller, sessionOf(params), query.data === "true", sink)),
  }),
  route({
    method: "GET",
    path: "/v1/agents/{agent}/machines",
    summary: "Export an agent's statecharts as XState configs, by item kind.",
    access: ["operator", "auditor"],
    response: z.object({ machines: z.record(z.string(), z.record(z.string(), z.unknown())) }),
    handle: async ({ runtime, caller: { tenant }, params }) => ({
      machines: machinesOf(
        await runtime.definitionOf({ tenant, agent: checkName("agent", params.agent), session: "" }),
      ),
    }),
  }),
];
