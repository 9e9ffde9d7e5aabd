import { z } from "zod";
import { type Route, route } from "../../http/route.ts";
import { next } from "../../http/schemas.ts";
import { searchQuery, visibleAttributes } from "./query.ts";
import { searchSessions } from "./search.ts";

const found = z.object({
  id: z.string(),
  state: z.string(),
  attributes: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
});

export const searchRoutes: readonly Route[] = [
  route({
    // A query may hold personal values, which a URL would put in every proxy's log.
    method: "POST",
    path: "/v1/agents/{agent}/search",
    summary: "Find the sessions that the caller may see by their attributes.",
    access: "token",
    body: searchQuery,
    response: z.object({
      sessions: z.array(found),
      next,
      partial: z.boolean().optional(),
      indexing: z.boolean().optional(),
    }),
    handle: ({ runtime, caller, params, body }) => searchSessions(runtime, caller, params.agent, body),
  }),
  route({
    method: "GET",
    path: "/v1/agents/{agent}/attributes",
    summary: "List the attributes that the caller may search the agent's sessions by.",
    access: "token",
    response: z.object({
      attributes: z.array(z.object({ name: z.string(), type: z.string() })),
      sortable: z.boolean(),
    }),
    async handle({ runtime, caller, params: { agent } }) {
      const definition = await runtime.definitionOf({ tenant: caller.tenant, agent, session: "" });
      const attributes = [...visibleAttributes(definition, caller)].map(([name, type]) => ({ name, type }));
      return { attributes, sortable: definition.attributes !== undefined };
    },
  }),
];
