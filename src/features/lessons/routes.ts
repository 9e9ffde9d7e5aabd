import { z } from "zod";
import { count, pageLimit, type Route, route } from "../../http/route.ts";
import { next } from "../../http/schemas.ts";
import { LIMITS } from "../../machines/limits.ts";
import { lessonsOf } from "./api.ts";
import { lessonText } from "./lesson.ts";

const AGENT = "/v1/agents/{agent}";

const written = z.object({ text: lessonText });

const source = z.object({ by: z.string(), session: z.string().optional(), run: z.string().optional() });
const lesson = z.object({
  id: z.string(),
  scope: z.enum(["person", "shared"]),
  text: z.string(),
  status: z.enum(["active", "pending", "rejected", "removed", "superseded", "retired"]),
  source,
  latest: source.optional(),
  revision: z.int(),
  times: z.int(),
  replaces: z.string().optional(),
  reviewedBy: z.string().optional(),
  at: z.number(),
});

export const lessonRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: `${AGENT}/lessons`,
    summary: "List the caller's lessons, or the shared ones.",
    access: "token",
    query: z.object({ scope: z.enum(["person", "shared"]).optional(), cursor: count.optional(), limit: pageLimit }),
    response: z.object({ lessons: z.array(lesson), next }),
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
    response: lesson,
    handle: ({ runtime, caller, params, body, sending }) =>
      lessonsOf(runtime, caller, params.agent).add(body.text, { key: sending.key }),
  }),
  route({
    method: "DELETE",
    path: `${AGENT}/lessons`,
    summary: "Erase all of a person's lessons and their history.",
    access: "token",
    query: z.object({
      sub: z.string().min(1).optional().describe("For operators: whose. The default is the caller's."),
    }),
    status: 204,
    handle: ({ runtime, caller, params, query }) => lessonsOf(runtime, caller, params.agent).erase(query.sub),
  }),
  route({
    method: "PUT",
    path: `${AGENT}/lessons/{lesson}`,
    summary: "Edit a lesson.",
    access: "token",
    body: written,
    response: lesson,
    handle: ({ runtime, caller, params, body }) =>
      lessonsOf(runtime, caller, params.agent).edit(params.lesson, body.text),
  }),
  route({
    method: "DELETE",
    path: `${AGENT}/lessons/{lesson}`,
    summary: "Remove a lesson.",
    access: "token",
    status: 204,
    handle: ({ runtime, caller, params }) => lessonsOf(runtime, caller, params.agent).remove(params.lesson),
  }),
  route({
    method: "POST",
    path: `${AGENT}/lessons/{lesson}/share`,
    summary: "Ask the reviewers to let the agent use a lesson for everyone.",
    access: "token",
    response: lesson,
    handle: ({ runtime, caller, params, sending }) =>
      lessonsOf(runtime, caller, params.agent).share(params.lesson, { key: sending.key }),
  }),
];
