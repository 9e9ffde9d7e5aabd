/** The feature that holds an agent's turns to its budgets, and pauses a run that they cannot pay for. */
import type { Agent } from "../../agent/agent-config.ts";
import { mustExist } from "../../agent/assignments/assignment.ts";
import type { Step } from "../../agent/engine.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import type { ModelReply } from "../../agent/models/model.ts";
import { hasOpenWork, type Run } from "../../agent/run.ts";
import { type Allowances, countTurn } from "./allowances.ts";
import type { Amounts } from "./limits.ts";
import { metered } from "./metering.ts";
import { spendingOf } from "./spending.ts";
import { beginWait, budgetWait, EXHAUSTED, leave, leaveWaits, onRaised, RAISED, raised, shortage } from "./waiting.ts";

export { type AgentBudget, type AppBudget, allowancesOf } from "./allowances.ts";
export { metered };

const allowancesByFeature = new WeakMap<Feature, Allowances>();

/** What `metered` needs to hold a model call outside the turns, such as a reflection, to a run's budgets. */
export function budgetsFor({ features }: Agent, step: Step, run: Run): Turn["carried"] {
  const drawn = features.flatMap((feature) => allowancesByFeature.get(feature)?.(step, run) ?? []);
  return drawn.length > 0 ? { budgets: drawn, aside: true } : {};
}

/** Every agent has it, because any may be the child of one with a budget. With none it passes each call straight on. */
export function budgets(allowances: Allowances): Feature {
  const feature: Feature = {
    name: "budgets",
    items: [budgetWait],
    events: { [EXHAUSTED]: { from: [], data: shortage }, [RAISED]: { from: [], data: raised } },
    on: {
      [EXHAUSTED](step, { data }) {
        mustExist(step);
        if (step.chartState !== "thinking") step.refuse("The turn is over.");
        step.reply(beginWait(step, shortage.parse(data)));
      },
      [RAISED](step, { data }) {
        mustExist(step);
        onRaised(step, raised.parse(data));
      },
    },
    onRunEnd(step, run, { outcome }) {
      if (outcome === "failed" || (hasOpenWork(step) && leaveWaits(step)) || outcome !== "cancelled") return;
      // A run that paused under release 0.1.0 has no wait of its own, and is listed in its budget.
      for (const budget of allowances.sessions(step, run)) leave(step, budget);
    },
    beforeTurn(step) {
      const drawn = allowances.forTurn(step);
      return drawn.length > 0 ? drawn : undefined;
    },
    aroundTurn: (turn, next) => (turn.carried.budgets ? meteredTurn(turn, next) : next(turn)),
    afterTurn(step, _, used) {
      countTurn(step, used as Amounts | undefined);
      if (hasOpenWork(step)) leaveWaits(step);
    },
  };
  allowancesByFeature.set(feature, allowances);
  return feature;
}

async function meteredTurn(turn: Turn, next: (turn: Turn) => Promise<ModelReply>): Promise<ModelReply> {
  const spending = spendingOf(turn);
  try {
    const reply = await next({ ...turn, model: metered(turn) });
    spending.succeeded(turn.notes);
    return reply;
  } catch (error) {
    await spending.failed();
    throw error;
  }
}
