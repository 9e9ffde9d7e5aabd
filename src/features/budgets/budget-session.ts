/** One budget. Every model call that draws on it reserves its worst case here first, so parallel calls cannot overspend. */
import { z } from "zod";
import { asSession } from "../../agent/assignments/assignment.ts";
import type { Notifier } from "../../agent/notifications/notifier.ts";
import { ATTENTION, defineSession, type SessionRef, type Step } from "../../engine.ts";
import { type Amounts, type Limits, limits, MEASURES, NOTHING, sum } from "./limits.ts";

export const BUDGET = "_budget";
/** The list of budgets, which operators read. */
export const BUDGETS = "budgets";

/** Longer than a model call can last. A reservation that old lost its worker, and counts as spent. */
const HOLD_MS = 16 * 60_000;
const MAX_WAITERS = 10_000;
/** Money is a sum of floats. */
const TOLERANCE = 1e-9;

const amounts = z.custom<Amounts>();
const reserve = z.object({
  /** The model call, and its attempt. */
  call: z.string(),
  attempt: z.number(),
  amount: amounts,
  of: z.string(),
  limits,
  resetsAt: z.number().optional(),
  by: z.custom<SessionRef>(),
});

export type Reserve = z.output<typeof reserve>;

const state = z.object({
  of: z.string().default(""),
  limits: limits.default({}),
  added: amounts.default(NOTHING),
  spent: amounts.default(NOTHING),
  held: z.record(z.string(), z.object({ attempt: z.number(), amount: amounts, until: z.number() })).default({}),
  /** The sessions that are paused for want of it. */
  waiters: z.array(z.custom<SessionRef>()).default([]),
  short: z.string().optional(),
  resetsAt: z.number().optional(),
  resetsInMs: z.number().optional(),
});

type State = z.output<typeof state>;
type BudgetStep = Step<State>;

function shortOf({ limits: given, added }: State, wanted: Amounts): keyof Limits | undefined {
  return MEASURES.find((measure) => wanted[measure] > (given[measure] ?? Infinity) + added[measure] + TOLERANCE);
}

function waitersBut({ waiters }: State, one: SessionRef): SessionRef[] {
  return waiters.filter(({ agent, session }) => agent !== one.agent || session !== one.session);
}

function onReserve(step: BudgetStep, { call, attempt, amount, of, limits: given, resetsAt, by }: Reserve): void {
  const earlier = step.state.held[call];
  if (earlier && earlier.attempt > attempt) step.refuse("A later attempt has taken this call over.", "forbidden");
  if (earlier?.attempt === attempt) return;
  const all = Object.entries(step.state.held);
  const live = all.filter(([other, { until }]) => other !== call && until > step.now);
  const lost = all.filter((entry) => !live.includes(entry));
  const spent = sum(step.state.spent, ...lost.map(([, hold]) => hold.amount));
  step.setState({ of, limits: given, resetsAt, spent, held: Object.fromEntries(live) });
  const short = shortOf(step.state, sum(spent, amount));
  if (short) {
    const waiters = [...waitersBut(step.state, by), by].slice(-MAX_WAITERS);
    step.setState({ short, waiters, resetsInMs: resetsAt === undefined ? undefined : resetsAt - step.now });
    step.raise({ type: "ranOut" });
    step.reply({ short });
  } else if (shortOf(step.state, sum(spent, amount, ...live.map(([, hold]) => hold.amount)))) {
    step.refuse("Calls under way have reserved what is left.");
  } else {
    step.setState({ held: { ...step.state.held, [call]: { attempt, amount, until: step.now + HOLD_MS } } });
  }
}

function figuresOf({ of, limits: given, added, spent, held, waiters, short }: State): object {
  const reserved = sum(...Object.values(held).map(({ amount }) => amount));
  return { of, limits: given, added, spent, reserved, short, paused: waiters.length };
}

/** Daily budgets come first, the latest day on top, so that those of single runs cannot bury them. */
function orderOf({ resetsAt }: State): string | undefined {
  return resetsAt === undefined ? undefined : `0${Number.MAX_SAFE_INTEGER - resetsAt}`;
}

export function budgetSession(notifier: Notifier) {
  return defineSession({
    name: BUDGET,
    description: "What a run, an agent or a tenant may spend on model calls.",
    roles: {},
    // Only a reservation can start one, so a top-up of a mistyped id is refused.
    input: z.literal("budget"),
    state,
    events: {
      reserve: { from: [], data: reserve },
      settle: { from: [], data: z.object({ call: z.string(), attempt: z.number(), used: amounts }) },
      ranOut: { from: [] },
      unwanted: { from: [] },
      leave: { from: [], data: z.custom<SessionRef>() },
      topUp: {
        from: ["operator"],
        data: limits.refine((given) => Object.keys(given).length > 0, "Give tokens, money or turns."),
        description: "Add to the budget, and resume the runs that wait for it.",
      },
    },
    effects: notifier.effects,
    on: {
      reserve: (step, { data }) => onReserve(step as BudgetStep, data),
      settle(step, { data: { call, attempt, used } }) {
        const { [call]: hold, ...held } = step.state.held;
        if (hold?.attempt === attempt) step.setState({ held, spent: sum(step.state.spent, used) });
      },
      leave(step, { data }) {
        step.setState({ waiters: waitersBut(step.state, data) });
        if (step.state.waiters.length === 0) step.raise({ type: "unwanted" });
      },
      topUp: (step, { data }) => step.setState({ added: sum(step.state.added, data) }),
    },
    actions: {
      notify: ({ step, data: { of, short } }) =>
        notifier.send(step, {
          type: "budgetExhausted",
          text: `The budget of ${of} is out of ${short}.`,
          roles: ["operator"],
        }),
      wake({ step }) {
        for (const waiter of step.state.waiters) step.send(waiter, { type: "budget.raised" }, { as: asSession(step) });
        step.setState({ waiters: [], short: undefined });
      },
    },
    machine: (chart) =>
      chart(
        {
          initial: "open",
          states: {
            open: { on: { ranOut: "exhausted", topUp: { actions: "wake" } } },
            exhausted: {
              entry: "notify",
              exit: "wake",
              after: { reset: "open" },
              on: { topUp: "open", unwanted: "open" },
            },
          },
        },
        { delays: { reset: ({ context }) => context.resetsInMs ?? Number.POSITIVE_INFINITY } },
      ),
    views: { operator: ({ data }) => ({ ...figuresOf(data), waiting: data.waiters.slice(0, 100) }) },
    index: ({ state: name, data }) => [
      { list: BUDGETS, audience: ["operator"], summary: { state: name, ...figuresOf(data) }, order: orderOf(data) },
      ...(name === "exhausted"
        ? [{ list: ATTENTION, audience: ["operator"], summary: { need: "budget", ...figuresOf(data) } }]
        : []),
    ],
  });
}
