import { z } from "zod";
import { listQuery, type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import { next, receipt } from "../../http/schemas.ts";
import { rateRun, ratingData, runRecords } from "./run-records.ts";

const AGENT = "/v1/agents/{agent}";

const runRecord = z.object({
  session: z.string(),
  run: z.string(),
  trigger: z.string(),
  triggerName: z.string().optional(),
  as: z.string(),
  outcome: z.string(),
  model: z.string(),
  version: z.int(),
  startedAt: z.number(),
  durationMs: z.number(),
  turns: z.int(),
  inputTokens: z.number(),
  outputTokens: z.number(),
  cost: z.number(),
  used: z.record(z.string(), z.unknown()).optional(),
  feedback: z.number().optional(),
});

export const runRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: `${AGENT}/run-records`,
    summary: "List the agent's runs, with their figures, feedback, lessons and skill versions.",
    access: ["operator"],
    query: listQuery,
    response: z.object({ runs: z.array(runRecord), next }),
    handle: ({ runtime, caller, params, query }) => runRecords(runtime, caller, params.agent, query),
  }),
  route({
    method: "POST",
    path: `${SESSION_PATH}/ratings`,
    summary: "Rate the run that wrote a message.",
    access: "token",
    body: ratingData,
    response: receipt,
    handle: ({ runtime, caller, params, body }) => rateRun(runtime, caller, sessionOf(params), body),
  }),
];
