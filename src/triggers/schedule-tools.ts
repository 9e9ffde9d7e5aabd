/** Lets an agent put itself on a timetable for the person that it is talking to. */

import { z } from "zod";
import { adminService, checkOptions, optionsOf, Problem, toMs } from "../agent/engine.ts";
import type { Feature } from "../agent/feature.ts";
import { actingAs, authorityOf } from "../agent/run.ts";
import { type ToolContext, ToolError, tool } from "../agent/tool.ts";
import { type ScheduleRules, Schedules, scheduleId, scheduleName, timingFields } from "./schedules.ts";

async function forCaller<T>({ runtime, caller }: ToolContext, work: (schedules: Schedules) => Promise<T>): Promise<T> {
  try {
    // An operator's reach over other people's schedules is not the agent's to use.
    const own = { ...caller, system: undefined, roles: caller.roles.filter((role) => role !== "operator") };
    return await work(new Schedules(runtime, own));
  } catch (error) {
    throw error instanceof Problem && !error.retryable ? new ToolError(error.message) : error;
  }
}

const OPTIONS = optionsOf<ScheduleRules>({ minInterval: true, approval: true });

export function scheduleTools(rules: ScheduleRules): Feature {
  checkOptions("An agent's `schedules`", rules, OPTIONS);
  const { approval, minInterval } = rules;
  if (minInterval !== undefined) toMs(minInterval, "`schedules.minInterval`");
  const tools = {
    create_schedule: tool({
      description:
        "Run an instruction later or repeatedly, in a new session each time. Give one of cron, every and at. " +
        "If the result has `lapsesAt`, tell the person that it stops then unless they renew it.",
      input: z.object({
        name: scheduleName.describe("A schedule of the same name is replaced."),
        instruction: z
          .string()
          .min(1)
          .max(16_000)
          .describe("All that the run needs. It does not see this conversation."),
        ...timingFields,
      }),
      effect: "idempotent",
      approval,
      run: (request, context) =>
        forCaller(context, async (schedules) => {
          const { agent } = context.address;
          const input = (await context.runtime.require(adminService).peek(context.address))?.input;
          const { name, next, lapsesAt } = await schedules.create(
            { ...request, agent, input },
            { approved: true, parsed: true },
          );
          return { name, next, lapsesAt };
        }),
    }),
    list_schedules: tool({
      description: "List this person's schedules, with their instructions, next occurrences and latest runs.",
      input: z.object({}),
      effect: "read",
      run: (_, context) =>
        forCaller(context, async (schedules) => {
          const own = (await schedules.list()).schedules.filter(({ agent }) => agent === context.address.agent);
          return Promise.all(own.map(({ id }) => schedules.get(id, 3)));
        }),
    }),
    change_schedule: tool({
      description: "Pause, resume, run now, renew or delete one of this person's schedules.",
      input: z.object({ name: scheduleName, action: z.enum(["pause", "resume", "runNow", "renew", "delete"]) }),
      effect: "idempotent",
      run: ({ name, action }, context) =>
        forCaller(context, (schedules) =>
          schedules.act(scheduleId(context.address.agent, name, context.caller.sub), action, context.idempotencyKey),
        ),
    }),
  };
  return {
    name: "schedules",
    tools,
    // Otherwise a payload that talked the model into it could give itself a timetable.
    offers: (step, name) =>
      !Object.hasOwn(tools, name) || (authorityOf(step).trigger.type === "person" && !actingAs(step).via),
  };
}
