import { z } from "zod";
import { type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import type { Duration } from "../../machines/duration.ts";
import { archiveSessions } from "./archive-sessions.ts";

const ofAgent = z.string().optional().describe("Only this agent's sessions.");

const archiveReport = z.object({ archived: z.int(), kept: z.int() });

export const archiveRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: `${SESSION_PATH}/archive`,
    summary: "Move a session to the archive, unless it has work in flight.",
    access: ["operator"],
    response: archiveReport,
    handle: ({ runtime, caller, params }) => archiveSessions(runtime, caller, sessionOf(params)),
  }),
  route({
    method: "POST",
    path: "/v1/archive",
    summary: "Move the tenant's idle sessions to the archive.",
    access: ["operator"],
    body: z.strictObject({
      agent: ofAgent,
      idleFor: z.string().describe("The least time since the last event, such as 30d."),
    }),
    response: archiveReport,
    handle: ({ runtime, caller, body }) =>
      archiveSessions(runtime, caller, { ...body, idleFor: body.idleFor as Duration }),
  }),
];
