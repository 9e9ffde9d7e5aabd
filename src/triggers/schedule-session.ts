/** One schedule is one session. While it waits it is a stored timer and nothing else. */

import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { type Assignment, idOf, reportEvent } from "../agent/assignments/assignment.ts";
import {
  ATTENTION,
  adminService,
  type Caller,
  defineEffect,
  defineSession,
  EffectError,
  Problem,
} from "../agent/engine.ts";
import type { Notifier } from "../agent/notifications/notifier.ts";
import { checkMayRun, currentIdentity, ownIdentity } from "./identity.ts";
import { announceLapse, hasLapsed, setLapse } from "./lapse.ts";
import {
  admit,
  arm,
  type Clearance,
  cleared,
  dropWaiting,
  end,
  launchQueued,
  noticeHoldUp,
  refused,
  wait,
  wake,
} from "./occurrences.ts";
import {
  detailsOf,
  outlineOf,
  SCHEDULE,
  SCHEDULES,
  type ScheduleState,
  type ScheduleStep,
  type ScheduleTerms,
  scheduleState,
  termsOf,
} from "./schedule-state.ts";
import { findTrigger } from "./trigger.ts";

/** The list of the schedules that someone made at run time. */
export const ownedBy = (sub: string): string => `schedules:${idOf(sub)}`;

const clearing = z.object({
  id: z.string(),
  agent: z.string(),
  name: z.string(),
  input: z.unknown(),
  parsed: z.boolean().optional(),
  runAs: z.custom<Caller>().optional(),
  declared: z.boolean(),
});

/** Runs on a worker before each occurrence, and returns whom it acts for. */
const clear = defineEffect({
  effect: "read",
  attempts: 8,
  timeout: "30s",
  input: clearing,
  async run({ agent, name, input, parsed, runAs, declared }, { runtime, address, idempotencyKey }): Promise<Clearance> {
    const salt = idOf(idempotencyKey).slice(0, 12);
    if (
      declared &&
      (await findTrigger(runtime.require(adminService), address.tenant, agent, name))?.type !== "schedule"
    )
      throw new EffectError("The app's code no longer declares it.", { code: "undeclared", retry: { afterMs: 250 } });
    if (!runAs) return { as: ownIdentity(address.tenant, agent, name), salt };
    try {
      const as = await currentIdentity(runtime, runAs);
      await checkMayRun(runtime, as, agent, { input, parsed });
      return { as, salt };
    } catch (error) {
      throw error instanceof Problem && !error.retryable ? new EffectError(error.message, { code: error.code }) : error;
    }
  },
});

/** Finds the runs whose sessions were erased. They will never report, and must not hold up the rest. */
const look = defineEffect({
  effect: "read",
  input: z.custom<ScheduleState["running"]>(),
  async run(running, { runtime, address }): Promise<string[]> {
    const own = (await runtime.require(adminService).peek(address))?.state as ScheduleState;
    const gone: string[] = [];
    for (const { id, session, assigned } of running) {
      // One that was assigned a moment ago may still be on its way.
      if (!assigned || !session || runtime.clock.now() - assigned < 60_000) continue;
      if (!(await runtime.require(adminService).peek({ ...address, agent: own.terms?.agent as string, session })))
        gone.push(id);
    }
    return gone;
  },
});

function define(step: ScheduleStep, terms: ScheduleTerms, rechecked: boolean): void {
  const old = step.state.terms;
  const revived = step.chartState === "new" || step.chartState === "deleted";
  // A node with older code must not undo what a newer one declared.
  if ((old?.declaredIn ?? 0) > (terms.declaredIn ?? 0) && !revived) return;
  step.setState({ terms, undeclaredSince: undefined, confirmedAt: step.now, reminded: undefined });
  setLapse(step, rechecked);
  launchQueued(step);
  const retimed = revived || !isDeepStrictEqual(old?.timing, terms.timing);
  if (retimed) step.setState({ anchor: step.now });
  if (step.chartState === "paused") return;
  if (retimed) arm(step, step.now);
  else wait(step);
}

/** Its runs act with the roles that the owner has now, and what fell due during a lapse counts as missed. */
function renew(step: ScheduleStep, rechecked: boolean): void {
  const { sub, roles, tenant, claims } = step.caller as Caller;
  define(step, { ...termsOf(step), runAs: { sub, roles, tenant, claims } }, rechecked);
}

/** Why a schedule that should be starting runs is not. */
function needOf(state: string, { running, heldUpBy, refusal }: ScheduleState): object | undefined {
  if (state === "lapsed") return { need: "lapsedSchedule" };
  if (state !== "active") return undefined;
  const blocker = running.find(({ id }) => id === heldUpBy);
  if (blocker) return { need: "heldUpSchedule", run: blocker.session };
  return refusal === undefined ? undefined : { need: "refusedSchedule", reason: refusal };
}

/** `rechecked`: the app has `identify`. */
export function scheduleSession(notifier: Notifier, rechecked: boolean) {
  const operator = ["operator"] as const;
  const internal = { from: [] };
  return defineSession({
    name: SCHEDULE,
    description: "A timetable on which an agent or a workflow runs.",
    roles: {},
    // With an input, only `define` can start one: a late report to a schedule that was erased cannot.
    input: z.object({}),
    state: scheduleState,
    events: {
      define: { from: [], data: z.custom<ScheduleTerms>() },
      pause: { from: operator, description: "Let no occurrence come due until resumed." },
      resume: { from: operator, description: "Carry on from the next occurrence." },
      runNow: { from: operator, description: "Run once now, under the overlap policy." },
      delete: { from: operator, description: "End the schedule. Runs under way go on." },
      renew: internal,
      lapse: internal,
      arm: internal,
      finish: internal,
      retire: internal,
      "work.ended": reportEvent,
    },
    effects: { clear, look, ...notifier.effects },
    on: {
      define: (step, { data }) => define(step as ScheduleStep, data, rechecked),
      renew: (step) => renew(step as ScheduleStep, rechecked),
      runNow(loose) {
        const step = loose as ScheduleStep;
        setLapse(step, rechecked);
        if (hasLapsed(step)) step.refuse("This schedule has lapsed. Its owner can renew it.");
        admit(step, step.now, step.mint("n"));
      },
      "work.ended": (step, { data }) => end(step as ScheduleStep, data.id, data.outcome),
      "send.refused"(step, { data: { event, problem } }) {
        if (event.type === "work.assigned")
          refused(step as ScheduleStep, notifier, (event.data as Assignment).id, problem);
      },
      "effect.settled"(loose, { data: { name, input, output, error } }) {
        const step = loose as ScheduleStep;
        if (name === "look") for (const id of (output ?? []) as string[]) end(step, id, "cancelled", "It was erased.");
        if (name !== "clear") return;
        const { id } = input as z.output<typeof clearing>;
        if (error) refused(step, notifier, id, error);
        else cleared(step, id, output as Clearance);
      },
    },
    actions: {
      wake({ step }) {
        setLapse(step as ScheduleStep, rechecked);
        announceLapse(step as ScheduleStep, notifier);
        wake(step as ScheduleStep);
        noticeHoldUp(step as ScheduleStep, notifier);
      },
      resume: ({ step }) => arm(step as ScheduleStep, step.now),
      dropWaiting: ({ step }) => dropWaiting(step as ScheduleStep),
    },
    machine: (chart) =>
      chart(
        {
          initial: "new",
          on: { arm: ".active", finish: ".finished", retire: ".deleted", delete: ".deleted" },
          states: {
            new: {},
            active: { after: { due: { actions: "wake" } }, on: { pause: "paused", lapse: "lapsed" } },
            lapsed: { on: { pause: "paused" } },
            paused: { on: { resume: { actions: "resume" } } },
            finished: {},
            deleted: { entry: "dropWaiting" },
          },
        },
        { delays: { due: ({ context }) => context.waitMs ?? 0 } },
      ),
    refuse({ state, data, type }) {
      if (state === "deleted" && ["runNow", "renew", "delete"].includes(type)) return "This schedule was deleted.";
      if (type === "delete" && data.terms?.declaredIn !== undefined)
        return "This schedule is declared in code. Pause it, or take it out of the code.";
      return undefined;
    },
    views: { operator: ({ state, data }) => detailsOf(state, data) },
    index({ state, data }) {
      if (!data.terms || state === "deleted") return [];
      const { agent, name, runAs, declaredIn } = data.terms;
      const summary = outlineOf(state, data);
      const owned = runAs && declaredIn === undefined ? [{ list: ownedBy(runAs.sub), audience: [], summary }] : [];
      const need = needOf(state, data);
      const about = { agent, name, owner: runAs?.sub };
      const attention = need ? [{ list: ATTENTION, audience: operator, summary: { ...need, ...about } }] : [];
      return [{ list: SCHEDULES, audience: operator, summary }, ...owned, ...attention];
    },
  });
}
