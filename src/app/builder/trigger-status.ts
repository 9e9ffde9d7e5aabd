/** What a builder needs to know of the live version's triggers. It holds times and outcomes, and no content. */
import { type Runtime, systemCaller } from "../../agent/engine.ts";
import { path } from "../../http/path.ts";
import { Schedules, scheduleId } from "../../triggers/schedules.ts";
import type { AgentDocument } from "./document.ts";
import type { TriggerStatus } from "./shapes.ts";

export function triggerStatuses(runtime: Runtime, tenant: string, document: AgentDocument): Promise<TriggerStatus[]> {
  const schedules = new Schedules(runtime, { ...systemCaller(tenant), roles: ["operator"] });
  const statuses = Object.entries(document.triggers ?? {}).map(async ([name, trigger]): Promise<TriggerStatus> => {
    if (trigger.type === "webhook")
      return { name, type: "webhook", path: path`/v1/webhooks/${document.name}/${name}?tenant=${tenant}` };
    const timeZone = trigger.cron === undefined ? undefined : (trigger.timeZone ?? "UTC");
    // A schedule is told of a new version through the outbox, so for a moment it may not exist.
    const found = await schedules
      .get(scheduleId(document.name, name), 1)
      .catch((error: { code?: string }) => (error.code === "not_found" ? undefined : Promise.reject(error)));
    const runs = found?.recent.map(({ scheduledFor, outcome }) => ({ scheduledFor, outcome }));
    return { name, type: "schedule", timeZone, state: found?.state, nextAt: found?.next[0], runs };
  });
  return Promise.all(statuses);
}
