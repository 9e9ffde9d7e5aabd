import { z } from "zod";
import { publishedAgents } from "../../app/builder/definition-store.ts";
import { type Route, route } from "../../http/route.ts";
import { type AgentDescription, agentDescription, callerView, jsonSchema } from "../../http/schemas.ts";
import { holdsAny, mayStart, notFound } from "../../machines/access.ts";
import { checkName } from "../../machines/address.ts";
import type { EventDefinition } from "../../machines/events.ts";
import type { Problem } from "../../machines/problem.ts";
import { type Caller, ROOT } from "../../machines/records.ts";
import { BUILT_IN_ROLES, type SessionDefinition } from "../../machines/session.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { approvalSchemaRoute } from "./approval-schema.ts";

export const agentRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/v1/me",
    summary: "Say who the token's holder is.",
    access: "token",
    response: callerView,
    handle: ({ caller }) => caller,
  }),
  route({
    method: "GET",
    path: "/v1/agents",
    summary: "Describe the agents that the caller may use.",
    access: "token",
    response: z.object({ agents: z.array(agentDescription) }),
    handle: async ({ runtime, caller }) => ({
      agents: [...runtime.app.agents, ...(await publishedAgents(runtime, caller.tenant))]
        .filter(({ name }) => !name.startsWith("_"))
        .flatMap((definition) => describeAgent(definition, caller) ?? []),
    }),
  }),
  route({
    method: "GET",
    path: "/v1/agents/{agent}",
    summary: "Describe what the caller may do with an agent.",
    access: "token",
    query: z.object({
      session: z.string().optional().describe("Describe the version that this session runs on, which may be older."),
    }),
    response: agentDescription,
    async handle({ runtime, caller, params, query }) {
      const agent = checkName("agent", params.agent);
      const address = {
        tenant: caller.tenant,
        agent,
        session: await sessionIfReached(runtime, caller, agent, query.session),
      };
      const description = describeAgent(await runtime.definitionOf(address), caller);
      if (!description) throw notFound("agent");
      return description;
    },
  }),
  approvalSchemaRoute,
];

/** A session that the caller cannot see is treated like one that has not started, so that its version does not show. */
async function sessionIfReached(runtime: Runtime, caller: Caller, agent: string, session = ""): Promise<string> {
  if (session === "" || holdsAny(caller, BUILT_IN_ROLES)) return session;
  return runtime.view(caller, { agent, session }, { limit: 0 }).then(
    () => session,
    (error: Problem) => (error.code === "not_found" ? "" : Promise.reject(error)),
  );
}

/** Undefined for a caller who has no role in it. */
function describeAgent(definition: SessionDefinition, caller: Caller): AgentDescription | undefined {
  const roles = caller.roles.filter((role) => definition.roles.has(role) || BUILT_IN_ROLES.includes(role));
  if (roles.length === 0) return undefined;
  const viewer = { sub: caller.sub, roles };
  const sendable = (events: ReadonlyMap<string, EventDefinition>): AgentDescription["events"] =>
    Object.fromEntries(
      [...events]
        .filter(([, { from }]) => holdsAny(viewer, from))
        .map(([type, { description, data }]) => [type, { description, data: data && jsonSchema(data) }]),
    );
  const items = [...definition.kinds.values()]
    .filter(
      ({ kind, views }) => kind !== ROOT && (views.has("*") || holdsAny(viewer, [...views.keys(), ...BUILT_IN_ROLES])),
    )
    .map(({ kind, events }) => [kind, { events: sendable(events) }]);
  const canStart = mayStart(definition, caller);
  return {
    name: definition.name,
    description: definition.description,
    roles,
    canStart,
    input: canStart && definition.input ? jsonSchema(definition.input) : undefined,
    events: sendable(definition.events),
    items: Object.fromEntries(items),
  };
}
