import { type Route, route } from "../../http/route.ts";
import { searchQuery, visibleAttributes } from "./query.ts";
import { searchSessions } from "./search.ts";

export const searchRoutes: readonly Route[] = [
  route({
    // A query may hold personal values, which a URL would put in every proxy's log.
    method: "POST",
    path: "/v1/agents/{agent}/search",
    summary: "Find the sessions that the caller may see by their attributes.",
    access: "token",
    body: searchQuery,
    handle: ({ runtime, caller, params, body }) => searchSessions(runtime, caller, params.agent, body),
  }),
  route({
    method: "GET",
    path: "/v1/agents/{agent}/attributes",
    summary: "List the attributes that the caller may search the agent's sessions by.",
    access: "token",
    async handle({ runtime, caller, params: { agent } }) {
      const definition = await runtime.definitionOf({ tenant: caller.tenant, agent, session: "" });
      const attributes = [...visibleAttributes(definition, caller)].map(([name, type]) => ({ name, type }));
      return { attributes, sortable: definition.attributes !== undefined };
    },
  }),
];
