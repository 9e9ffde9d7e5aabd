/**
 * A run that waits for a budget. The wait is an item in the run's own session, so it costs the same however many others
 * wait, and it has its own timer, so it ends even where the session was imported without its budget.
 */
import { assign } from "xstate";
import { z } from "zod";
import { asSession } from "../../agent/assignments/assignment.ts";
import {
  type Backoff,
  backoffMs,
  defineEffect,
  defineItem,
  type ItemOf,
  Problem,
  type SessionRef,
  type Step,
  systemCaller,
} from "../../agent/engine.ts";
import { pauseRun, resumeRun } from "../../agent/pause.ts";
import { amounts, terms } from "./draws.ts";
import { BUDGET, START } from "./limits.ts";

/** From a turn to its own session, and from a budget to the sessions that wait for it. */
export const EXHAUSTED = "budget.exhausted";
export const RAISED = "budget.raised";

/** The code of the failure that pauses a run. */
export const PAUSED = "paused";
/** How often a run makes sure that the budget of a run, which no midnight resets, still knows of it. */
const REMINDERS: Backoff = { firstMs: 600_000, maxMs: 86_400_000 };
const WOKEN_AT_ONCE = 64;

/** Why a call was refused. */
export const shortage = terms.extend({ budget: z.string(), short: z.string(), round: z.number(), spent: amounts });
export type Shortage = z.output<typeof shortage>;

export const wait = shortage.extend({ by: z.custom<SessionRef>(), again: z.literal(true).optional() });
export type Wait = z.output<typeof wait>;

export const raised = z.object({ budget: z.string(), round: z.number() }).optional();

const waitersOf = (budget: string): string => `budget:${budget}`;

export const budgetWait = defineItem({
  kind: "budgetWait",
  data: z.object({ shortage, resetsInMs: z.number().optional(), reminders: z.number().default(0) }),
  events: { end: { from: [] } },
  actions: {
    resume: ({ step }) => resumeAfterBudget(step),
    remind({ step, data: { shortage } }) {
      const event = { type: "wait", data: { ...shortage, by: refOf(step), again: true } };
      step.send({ agent: BUDGET, session: shortage.budget }, event, { as: asSession(step), start: START });
    },
  },
  machine: (chart) =>
    chart(
      {
        initial: "waiting",
        states: {
          waiting: {
            on: { end: "ended" },
            after: {
              next: [
                { guard: ({ context }) => context.resetsInMs !== undefined, target: "ended", actions: "resume" },
                {
                  target: "waiting",
                  reenter: true,
                  actions: [assign({ reminders: ({ context }) => context.reminders + 1 }), "remind"],
                },
              ],
            },
          },
          ended: { type: "final" },
        },
      },
      {
        delays: {
          next: ({ context }) =>
            context.resetsInMs ?? backoffMs(context.reminders + 1, REMINDERS, context.shortage.budget),
        },
      },
    ),
  index: ({ state, data }) => (state === "waiting" ? [{ list: waitersOf(data.shortage.budget), audience: [] }] : []),
});

/** Returns the id of the wait. A run that is resumed and refused again in the same round keeps the one that it has. */
export function beginWait(step: Step, given: Shortage): string {
  const isSame = ({ data }: ItemOf<typeof budgetWait>): boolean =>
    data.shortage.budget === given.budget && data.shortage.round === given.round;
  const same = step.open(budgetWait).find(isSame);
  if (same) return same.id;
  leaveWaits(step);
  const resetsInMs = given.resetsAt === undefined ? undefined : Math.max(0, given.resetsAt - step.now);
  return step.add(budgetWait.create({ shortage: given, resetsInMs }));
}

/** The run needs its budget no longer. Returns whether it was waiting. */
export function leaveWaits(step: Step): boolean {
  const waits = step.open(budgetWait);
  for (const { id, data } of waits) {
    step.tell(budgetWait, id, { type: "end" });
    leave(step, data.shortage.budget, data.shortage.round);
  }
  return waits.length > 0;
}

export function leave(step: Step, budget: string, round?: number): void {
  const event = { type: "leave", data: { ...refOf(step), round } };
  step.send({ agent: BUDGET, session: budget }, event, { as: asSession(step) });
}

/** A budget that wakes a run which paused under release 0.1.0 sends no data, and that run has no wait. */
export function onRaised(step: Step, news: z.output<typeof raised>): void {
  const waits = step
    .open(budgetWait)
    .filter(({ data: { shortage } }) => !news || (shortage.budget === news.budget && shortage.round !== news.round));
  for (const { id } of waits) step.tell(budgetWait, id, { type: "end" });
  if (!news || waits.length > 0) resumeAfterBudget(step);
}

function resumeAfterBudget(step: Step): void {
  if (step.chartState === "thinking") {
    // The top-up has overtaken the report of the call that was refused, so the turn is made again.
    pauseRun(step, { code: PAUSED, message: "Its budget has changed." });
  }
  resumeRun(step, PAUSED);
}

function refOf({ address: { agent, session } }: Step): SessionRef {
  return { agent, session };
}

/** An effect of a budget: tells the runs that wait for it of a new round, a few at a time. */
export const wakeWaiters = defineEffect({
  input: z.number(),
  effect: "read",
  background: true,
  timeout: "1h",
  attempts: 20,
  async run(round, { runtime, address: { tenant, session: budget }, signal }) {
    const caller = systemCaller(tenant);
    const tell = ({ agent, session }: SessionRef): Promise<unknown> =>
      runtime.send(caller, { agent, session }, { type: RAISED, data: { budget, round } }).catch((error: unknown) => {
        // A session that is gone or broken must not keep the others waiting.
        if (!(error instanceof Problem) || error.retryable) throw error;
      });
    let cursor: string | undefined;
    do {
      signal.throwIfAborted();
      const page = await runtime.list(caller, waitersOf(budget), { cursor, limit: WOKEN_AT_ONCE });
      await Promise.all(page.entries.map(tell));
      cursor = page.next;
    } while (cursor !== undefined);
  },
});
