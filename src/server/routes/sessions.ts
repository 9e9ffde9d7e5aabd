import { z } from "zod";
import { EventStream } from "../../http/event-stream.ts";
import { count, listQuery, pageLimit, type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import { entryList, eventBody, journalPage, receipt, sessionList, sessionView } from "../../http/schemas.ts";
import { Problem } from "../../machines/problem.ts";

const SENDING = {
  "Idempotency-Key": "A retry with the same key and body gets the first answer.",
  traceparent: "The W3C trace context to record with the event.",
};

export const sessionRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: `${SESSION_PATH}/events`,
    summary: "Send an event. It starts the session if its agent needs no input.",
    access: "token",
    newWork: true,
    query: z.object({
      wait: z.literal("settled").optional().describe("Answer with the view, once no model or tool call is in flight."),
      limit: pageLimit,
    }),
    headers: SENDING,
    body: eventBody,
    cloudEvents: true,
    response: z.union([sessionView, receipt]),
    handle: ({ runtime, caller, params, query, body, sending }) =>
      query.wait
        ? runtime.ask(caller, sessionOf(params), body, { ...sending, limit: query.limit })
        : runtime.send(caller, sessionOf(params), body, sending),
  }),
  route({
    method: "PUT",
    path: SESSION_PATH,
    summary: "Start a session. Repeating it with the same input changes nothing.",
    access: "token",
    newWork: true,
    body: z.strictObject({ input: z.unknown().optional() }),
    response: receipt,
    handle: ({ runtime, caller, params, body }) => runtime.start(caller, sessionOf(params), body.input),
  }),
  route({
    method: "GET",
    path: SESSION_PATH,
    summary: "Read the caller's view of a session.",
    access: "token",
    query: z.object({
      before: z.string().optional().describe("The `next` of a newer page."),
      limit: pageLimit,
      as: z.string().optional().describe("For auditors: the view of this role, or of `model`."),
      at: count.optional().describe("For auditors and operators: the session as it stood at this position."),
    }),
    response: sessionView,
    handle: ({ runtime, caller, params, query }) => runtime.view(caller, sessionOf(params), query),
  }),
  route({
    method: "GET",
    path: `${SESSION_PATH}/stream`,
    summary: "Follow the caller's view of a session.",
    access: "token",
    headers: { "Last-Event-ID": "Resume after this position." },
    response: "text/event-stream",
    handle: ({ runtime, caller, params, headers }) =>
      new EventStream((sink) =>
        runtime.watch(
          caller,
          sessionOf(params),
          {
            frame: (frame) =>
              frame.type === "token"
                ? sink.sendToken(frame, frame.type)
                : sink.send(frame, { event: frame.type, id: "seq" in frame ? frame.seq : undefined }),
            end: (problem) => sink.end(problem),
          },
          { after: position(headers["last-event-id"]) },
        ),
      ),
  }),
  route({
    method: "GET",
    path: `${SESSION_PATH}/journal`,
    summary: "Read a session's journal. Operators get no content.",
    access: ["operator", "auditor"],
    query: z.object({ after: count.optional().describe("Only entries after this position."), limit: pageLimit }),
    response: journalPage,
    handle: async ({ runtime, caller, params, query }) => ({
      entries: await runtime.journal(caller, sessionOf(params), query),
    }),
  }),
  route({
    method: "GET",
    path: "/v1/agents/{agent}/sessions",
    summary: "List the sessions that the caller may see, newest first.",
    access: "token",
    query: listQuery.extend({
      state: z.string().optional().describe("Only sessions in this state."),
      prefix: z.string().optional().describe("Only ids that start with this."),
    }),
    response: sessionList,
    handle: ({ runtime, caller, params, query }) => runtime.sessions(caller, params.agent, query),
  }),
  route({
    method: "POST",
    path: "/v1/topics/{topic}/events",
    newWork: true,
    summary: "Send an event to every live subscriber of a business key.",
    access: "token",
    headers: SENDING,
    body: eventBody.omit({ item: true }),
    cloudEvents: true,
    response: z.object({ delivered: z.int() }),
    handle: ({ runtime, caller, params, body, sending }) => runtime.publish(caller, params.topic, body, sending),
  }),
  route({
    method: "GET",
    path: "/v1/lists/{list}",
    summary: "Read the caller's entries in a list: `inbox`, `attention`, `runs:{agent}` or one of the app's.",
    access: "token",
    query: listQuery,
    response: entryList,
    handle: ({ runtime, caller, params, query }) => runtime.list(caller, params.list, query),
  }),
];

function position(header: string | string[] | undefined): number | undefined {
  if (!header) return undefined;
  if (/^\d{1,15}$/.test(String(header))) return Number(header);
  throw new Problem("invalid_request", "Last-Event-ID must be the id of a frame of this stream.");
}
