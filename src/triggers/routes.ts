import { z } from "zod";
import { count, listQuery, type Route, route } from "../http/route.ts";
import { next } from "../http/schemas.ts";
import { receiveWebhook } from "./outside.ts";
import { newSchedule, type ScheduleAction, Schedules } from "./schedules.ts";
import { triggersOf } from "./trigger.ts";

/** A trigger's `map` may keep little of a payload, so it may be larger than an event. */
const WEBHOOK_BYTES = 5 * 1024 * 1024;

const ACTIONS: readonly [path: string, action: ScheduleAction, summary: string][] = [
  ["pause", "pause", "Pause a schedule."],
  ["resume", "resume", "Resume a schedule from its next occurrence."],
  ["run", "runNow", "Run a schedule once now, under its overlap policy."],
  ["renew", "renew", "Confirm the caller's own schedule with their current roles, so that it does not lapse."],
];

const text = z.string().optional();
const delivery = z.object({ session: text, topic: text, ignored: z.boolean().optional(), challenge: text });
const trigger = z.object({ agent: z.string(), name: z.string(), type: z.string(), runAs: text });
const scheduleSummary = z.object({
  id: z.string(),
  agent: z.string(),
  name: z.string(),
  state: z.string(),
  cron: text,
  timeZone: text,
  everyMs: z.number().optional(),
  at: text,
  missed: z.enum(["all", "latest", "skip"]),
  overlap: z.enum(["allow", "queue", "replace", "skip"]),
  runAs: text,
  declared: z.boolean(),
  nextAt: text,
  lastSuccess: text,
  lapsesAt: text,
});
const occurrence = z.object({ scheduledFor: z.string(), session: text });
const scheduleDetails = scheduleSummary.extend({
  instruction: text,
  next: z.array(z.string()),
  running: z.array(occurrence),
  queued: z.int(),
  recent: z.array(occurrence.extend({ outcome: z.string(), reason: text })),
});

export const triggerRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/webhooks/{agent}/{trigger}",
    summary: "Deliver a signed webhook. It is answered once it is stored, and a redelivery does nothing.",
    access: "public",
    query: z.object({
      tenant: z.string().min(1).max(256).optional().describe("For an agent that was published at run time."),
    }),
    body: "raw",
    maxBodyBytes: WEBHOOK_BYTES,
    response: delivery,
    handle({ runtime, params, query, body, headers: given }) {
      const headers = new Headers(
        Object.entries(given).map(([name, value]): [string, string] => [name, String(value)]),
      );
      return receiveWebhook(runtime, { ...params, tenant: query.tenant, headers, body });
    },
  }),
  route({
    method: "GET",
    path: "/v1/triggers",
    summary: "List the triggers that the app's code declares for this tenant.",
    access: ["operator"],
    response: z.object({ triggers: z.array(trigger) }),
    handle: ({ runtime, caller }) => ({
      triggers: runtime.app.agents.flatMap((agent) =>
        Object.entries(triggersOf(agent))
          .filter(([, { tenant = "default" }]) => tenant === caller.tenant)
          .map(([name, { type, runAs }]) => ({ agent: agent.name, name, type, runAs: runAs?.sub })),
      ),
    }),
  }),
  route({
    method: "GET",
    path: "/v1/schedules",
    summary: "List the caller's schedules; for an operator, all of the tenant's.",
    access: "token",
    query: listQuery,
    response: z.object({ schedules: z.array(scheduleSummary), next }),
    handle: ({ runtime, caller, query }) => new Schedules(runtime, caller).list(query),
  }),
  route({
    method: "POST",
    path: "/v1/schedules",
    summary: "Make a schedule whose runs act for the caller. It replaces one of theirs with the same agent and name.",
    access: "token",
    body: newSchedule,
    response: scheduleDetails,
    handle: ({ runtime, caller, body }) => new Schedules(runtime, caller).create(body),
  }),
  route({
    method: "GET",
    path: "/v1/schedules/{schedule}",
    summary: "Read a schedule, with its next occurrences and its latest runs.",
    access: "token",
    query: z.object({ next: count.max(100).optional().describe("How many occurrences. The default is 5.") }),
    response: scheduleDetails,
    handle: ({ runtime, caller, params, query }) => new Schedules(runtime, caller).get(params.schedule, query.next),
  }),
  ...ACTIONS.map(([path, action, summary]) =>
    route({
      method: "POST",
      path: `/v1/schedules/{schedule}/${path}`,
      summary,
      access: "token",
      status: 204,
      handle: ({ runtime, caller, params, sending }) =>
        new Schedules(runtime, caller).act(params.schedule, action, sending.key),
    }),
  ),
  route({
    method: "DELETE",
    path: "/v1/schedules/{schedule}",
    summary: "Delete a schedule that was made at run time. Runs under way go on.",
    access: "token",
    status: 204,
    handle: ({ runtime, caller, params }) => new Schedules(runtime, caller).act(params.schedule, "delete"),
  }),
];
