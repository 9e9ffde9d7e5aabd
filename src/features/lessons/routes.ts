import { z } from "zod";
import { count, pageLimit, type Route, route } from "../../http/route.ts";
import { LIMITS } from "../../machines/limits.ts";
import { lessonsOf } from "./api.ts";
import { lessonText } from "./lesson.ts";

const AGENT = "/v1/agents/{agent}";

const written = z.object({ text: lessonText });

export const lessonRoutes: readonly Route[] = [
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
];
