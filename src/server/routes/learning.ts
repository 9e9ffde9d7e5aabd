import { z } from "zod";
import { capabilitiesOf } from "../../features/capabilities/api.ts";
import { lessonsOf } from "../../features/lessons/api.ts";
import { lessonText } from "../../features/lessons/lesson.ts";
import { rateRun, ratingData, runRecords } from "../../features/runs/run-records.ts";
import { count, listQuery, pageLimit, type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import { LIMITS } from "../../machines/limits.ts";

const AGENT = "/v1/agents/{agent}";
const written = z.object({ text: lessonText });

export const learningRoutes: readonly Route[] = [
  ...(["POST", "GET"] as const).map((method) =>
    route({
      method,
      path: `${AGENT}/mcp`,
      summary:
        method === "POST" ? "Call the agent as an MCP tool." : "Tell an MCP client that there is no standing stream.",
      access: "token",
      body: method === "POST" ? "raw" : undefined,
      handle: async ({ runtime, caller, params, request }) =>
        (await import("../mcp/serving.ts")).serveAgent(runtime, caller, params.agent, request()),
    }),
  ),
  route({
    method: "GET",
    path: `${AGENT}/capabilities`,
    summary: "List the agent's capabilities, each on or off.",
    access: "token",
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
    handle: ({ runtime, caller, params, body }) =>
      capabilitiesOf(runtime, caller, params.agent).set(params.name, body.on),
  }),
  route({
    method: "GET",
    path: `${AGENT}/lessons`,
    summary: "List the caller's lessons, or the shared ones.",
    access: "token",
    query: z.object({ scope: z.enum(["person", "shared"]).optional(), cursor: count.optional(), limit: pageLimit }),
    async handle({ runtime, caller, params, query: { scope, cursor = 0, limit = LIMITS.pageDefault } }) {
      const all = await lessonsOf(runtime, caller, params.agent).list(scope);
      const end = cursor + limit;
      return { lessons: all.slice(cursor, end), next: end < all.length ? String(end) : undefined };
    },
  }),
  route({
    method: "POST",
    path: `${AGENT}/lessons`,
    summary: "Teach the agent a lesson of the caller's own.",
    access: "token",
    body: written,
    handle: ({ runtime, caller, params, body }) => lessonsOf(runtime, caller, params.agent).add(body.text),
  }),
  route({
    method: "DELETE",
    path: `${AGENT}/lessons`,
    summary: "Erase all of a person's lessons and their history.",
    access: "token",
    query: z.object({
      sub: z.string().min(1).optional().describe("For operators: whose. The default is the caller's."),
    }),
    handle: ({ runtime, caller, params, query }) => lessonsOf(runtime, caller, params.agent).erase(query.sub),
  }),
  route({
    method: "PUT",
    path: `${AGENT}/lessons/{lesson}`,
    summary: "Edit a lesson.",
    access: "token",
    body: written,
    handle: ({ runtime, caller, params, body }) =>
      lessonsOf(runtime, caller, params.agent).edit(params.lesson, body.text),
  }),
  route({
    method: "DELETE",
    path: `${AGENT}/lessons/{lesson}`,
    summary: "Remove a lesson.",
    access: "token",
    handle: ({ runtime, caller, params }) => lessonsOf(runtime, caller, params.agent).remove(params.lesson),
  }),
  route({
    method: "POST",
    path: `${AGENT}/lessons/{lesson}/share`,
    summary: "Ask the reviewers to let the agent use a lesson for everyone.",
    access: "token",
    handle: ({ runtime, caller, params }) => lessonsOf(runtime, caller, params.agent).share(params.lesson),
  }),
  route({
    method: "GET",
    path: `${AGENT}/run-records`,
    summary: "List the agent's runs, with their figures, feedback, lessons and skill versions.",
    access: ["operator"],
    query: listQuery,
    handle: ({ runtime, caller, params, query }) => runRecords(runtime, caller, params.agent, query),
  }),
  route({
    method: "POST",
    path: `${SESSION_PATH}/ratings`,
    summary: "Rate the run that wrote a message.",
    access: "token",
    body: ratingData,
    handle: ({ runtime, caller, params, body }) => rateRun(runtime, caller, sessionOf(params), body),
  }),
];
