/** One budget. Nodes draw allotments from it, and runs that it cannot pay for wait for it. */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { asSession } from "../../agent/assignments/assignment.ts";
import { ATTENTION, defineSession, Problem, type SessionRef, type Step } from "../../agent/engine.ts";
import type { Notifier } from "../../agent/notifications/notifier.ts";
import { applyDraw, type Draw, type Drawn, draw, HOLD_MS, ledger } from "./draws.ts";
import { BUDGET, limits, NOTHING, sum } from "./limits.ts";
import { RAISED, type Wait, wait, wakeWaiters } from "./waiting.ts";

/** The list of budgets, which operators read. */
export const BUDGETS = "budgets";

const state = ledger.extend({
  of: z.string().default(""),
  /** How many runs wait for it. Each of them keeps its own place in a list, so nothing here grows with their number. */
  paused: z.number().optional(),
  /** Rises whenever the waiting runs are woken. A run that was refused in an earlier round must try again. */
  round: z.number().optional(),
  /** The waiting runs, as release 0.1.0 stored them. */
  waiters: z.array(z.custom<SessionRef>()).optional(),
  short: z.string().optional(),
  resetsAt: z.number().optional(),
  resetsInMs: z.number().optional(),
});

type State = z.output<typeof state>;
type BudgetStep = Step<State>;

function onDraw(step: BudgetStep, request: Draw): void {
  const before = step.state;
  const opened = step.seq === 1 ? { ...before, spent: request.opening ?? NOTHING } : before;
  const { ledger: after, drawn } = applyDraw(opened, request, step.now);
  const reply: Drawn = { ...drawn, round: before.round ?? 0 };
  const own = before.held[request.holder];
  const unchanged = isDeepStrictEqual(
    [after.spent, after.limits, drawn.held],
    [before.spent, before.limits, own?.amount],
  );
  // A node asks again and again while its calls wait. A refusal answers it without storing anything.
  if (step.seq > 1 && unchanged && (!own || own.until - step.now > HOLD_MS / 2))
    throw new Problem("not_possible", "The budget has not changed.", { drawn: reply });
  step.setState({ ...after, of: request.of, resetsAt: request.resetsAt });
  step.reply(reply);
  if (before.lapsed && !after.lapsed) step.raise({ type: "reopen" });
}

function onWait(step: BudgetStep, { of, limits: given, resetsAt, spent, short, round, by, again }: Wait): void {
  // The budget is absent where the run was imported without it.
  if (step.seq === 1) step.setState({ of, limits: given, resetsAt, spent, round });
  const { round: current = 0, paused = 0 } = step.state;
  if (round !== current) {
    step.send(by, { type: RAISED, data: { budget: step.address.session, round: current } }, { as: asSession(step) });
  } else if (!again || paused === 0) {
    step.setState({ short, paused: paused + 1, resetsInMs: resetsAt === undefined ? undefined : resetsAt - step.now });
    step.raise({ type: "ranOut" });
  }
}

function onLeave(step: BudgetStep, { agent, session, round }: SessionRef & { round?: number }): void {
  const { waiters, paused = 0, round: current = 0 } = step.state;
  if (round === current) step.setState({ paused: Math.max(0, paused - 1) });
  else step.setState({ waiters: waiters?.filter((other) => other.agent !== agent || other.session !== session) });
  if (pausedIn(step.state) === 0) step.raise({ type: "reopen" });
}

function pausedIn({ paused = 0, waiters = [] }: State): number {
  return paused + waiters.length;
}

function figuresOf(data: State): object {
  const { of, limits: given, added, spent, held, short } = data;
  const reserved = sum(...Object.values(held).map(({ amount }) => amount));
  return { of, limits: given, added, spent, reserved, short, paused: pausedIn(data) };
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
    // Only the runtime can start one, so a top-up of a mistyped id is refused.
    input: z.literal("budget"),
    state,
    events: {
      draw: { from: [], data: draw },
      wait: { from: [], data: wait },
      leave: { from: [], data: z.object({ agent: z.string(), session: z.string(), round: z.number().optional() }) },
      ranOut: { from: [] },
      reopen: { from: [] },
      topUp: {
        from: ["operator"],
        data: limits.refine((given) => Object.keys(given).length > 0, "Give tokens, money or turns."),
        description: "Add to the budget, and resume the runs that wait for it.",
      },
    },
    effects: { ...notifier.effects, wakeWaiters },
    on: {
      draw: (step, { data }) => onDraw(step as BudgetStep, data),
      wait: (step, { data }) => onWait(step as BudgetStep, data),
      leave: (step, { data }) => onLeave(step as BudgetStep, data),
      topUp: (step, { data }) => step.setState({ added: sum(step.state.added, data) }),
      "effect.settled"(step, { data }) {
        if (data.name === "wakeWaiters" && data.error) step.run("wakeWaiters", step.state.round);
      },
    },
    actions: {
      notify: ({ step, data: { of, short } }) =>
        notifier.send(step, {
          type: "budgetExhausted",
          text: `The budget of ${of} is out of ${short}.`,
          roles: ["operator"],
        }),
      wake({ step }) {
        const { waiters = [], round = 0 } = step.state;
        for (const waiter of waiters) step.send(waiter, { type: RAISED }, { as: asSession(step) });
        step.setState({ waiters: undefined, paused: undefined, short: undefined, round: round + 1 });
        step.run("wakeWaiters", round + 1);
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
              on: { topUp: "open", reopen: "open" },
            },
          },
        },
        { delays: { reset: ({ context }) => Math.max(0, context.resetsInMs ?? Number.POSITIVE_INFINITY) } },
      ),
    views: { operator: ({ data }) => figuresOf(data) },
    index: ({ state: name, data }) => [
      { list: BUDGETS, audience: ["operator"], summary: { state: name, ...figuresOf(data) }, order: orderOf(data) },
      ...(name === "exhausted"
        ? [{ list: ATTENTION, audience: ["operator"], summary: { need: "budget", ...figuresOf(data) } }]
        : []),
    ],
  });
}
