import { listQuery, type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import { rateRun, ratingData, runRecords } from "./run-records.ts";

const AGENT = "/v1/agents/{agent}";

export const runRoutes: readonly Route[] = [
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
