import { z } from "zod";
import { type Route, route } from "../../http/route.ts";
import { receipt } from "../../http/schemas.ts";
import { capabilitiesOf } from "./api.ts";

const AGENT = "/v1/agents/{agent}";

export const capabilityRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: `${AGENT}/capabilities`,
    summary: "List the agent's capabilities, each on or off.",
    access: "token",
    response: z.object({ capabilities: z.array(z.object({ name: z.string(), on: z.boolean() })) }),
    handle: async ({ runtime, caller, params }) => ({
      capabilities: await capabilitiesOf(runtime, caller, params.agent).list(),
    }),
  }),
  route({
    method: "PUT",
    path: `${AGENT}/capabilities/{name}`,
    summary: "Add a capability to the whole agent, or remove it.",
    access: "token",
    body: z.object({ on: z.boolean() }),
    response: receipt,
    handle: ({ runtime, caller, params, body }) =>
      capabilitiesOf(runtime, caller, params.agent).set(params.name, body.on),
  }),
];
