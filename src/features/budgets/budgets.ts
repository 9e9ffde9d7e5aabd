/** Reserves before each model call, and settles after it. */

import type { Agent } from "../../agent/agent-config.ts";
import { type Allowance, asSession, idOf, mustExist, post } from "../../agent/assignments/assignment.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import { costOf } from "../../agent/model-effect.ts";
import { type Model, ModelError, type Usage } from "../../agent/models/model.ts";
import { currentRun, loop, type Run } from "../../agent/run.ts";
import {
  type Clock,
  clockService,
  type EffectContext,
  EffectError,
  Problem,
  type Step,
  sleep,
  systemCaller,
} from "../../engine.ts";
import { BUDGET, type Reserve } from "./budget-session.ts";
import { FRAME_TOKENS, inputBound } from "./input-bound.ts";
import { type Amounts, type Limits, NOTHING } from "./limits.ts";

const DAY_MS = 86_400_000;
const MAX_OUTPUT_TOKENS = 16_384;
const FIRST_WAIT_MS = 20;
const MAX_WAIT_MS = 1_000;
const NONE: readonly Allowance[] = [];

export interface AgentBudget {
  /** For one run and all that it delegates. */
  readonly perRun?: Limits;
  /** For all of this agent's runs in one tenant, and all that they delegate, per UTC day. */
  readonly perDay?: Limits;
}

export interface AppBudget {
  /** For every agent together, per tenant and UTC day. */
  readonly perTenantPerDay?: Limits | ((tenant: string) => Limits | undefined);
}

type Allowances = (step: Step, run?: Run) => readonly Allowance[];

interface BudgetsFeature extends Feature {
  readonly allowances: Allowances;
}

/** What `metered` needs to hold a model call outside the turns, such as a reflection, to a run's budgets. */
export function budgetsFor({ features }: Agent, step: Step, run: Run): Turn["carried"] {
  const drawn = (features.find(({ name }) => name === "budgets") as BudgetsFeature).allowances(step, run);
  return drawn.length > 0 ? { budgets: drawn } : {};
}

/** Every budget that a session's current run draws on, outermost first. */
export function allowancesOf(own: AgentBudget = {}, app: AppBudget = {}): Allowances {
  const { perRun, perDay } = own;
  const { perTenantPerDay } = app;
  const inherited = (step: Step): readonly Allowance[] => post.get(step)?.lineage?.allowances ?? NONE;
  if (!perRun && !perDay && !perTenantPerDay) return inherited;
  return (step, run = currentRun(step)) => {
    const { tenant, agent, session } = step.address;
    const all = new Map(inherited(step).map((allowance) => [allowance.id, allowance]));
    const add = (id: string, of: string, limits: Limits | undefined, daily?: true): unknown =>
      limits && all.set(id, { id, of, limits, daily });
    add(
      "tenant",
      "the tenant",
      typeof perTenantPerDay === "function" ? perTenantPerDay(tenant) : perTenantPerDay,
      true,
    );
    add(`agent.${agent}`, `the agent ${agent}`, perDay, true);
    add(`run.${idOf(agent, session, run?.id, run?.startedAt)}`, `a run of ${agent}`, perRun);
    return [...all.values()];
  };
}

/** Every agent has it, because any may be the child of one with a budget. With none it passes each call straight on. */
export function budgets(allowances: Allowances): BudgetsFeature {
  return {
    name: "budgets",
    allowances,
    events: { "budget.raised": { from: [] } },
    on: {
      "budget.raised"(step) {
        mustExist(step);
        // The top-up may have overtaken the report of the call that found the budget empty.
        const overtook = step.chartState === "thinking";
        if (overtook) step.raise({ type: "pause" });
        if (overtook || loop.get(step).error?.code === "paused") step.raise({ type: "resume" });
      },
    },
    onRunEnd(step, run, { outcome }) {
      if (outcome !== "cancelled") return;
      const event = { type: "leave", data: { agent: step.address.agent, session: step.address.session } };
      for (const allowance of allowances(step, run))
        step.send({ agent: BUDGET, session: budgetOn(allowance, step.now) }, event, { as: asSession(step) });
    },
    beforeTurn(step) {
      const drawn = allowances(step);
      return drawn.length > 0 ? drawn : undefined;
    },
    aroundTurn: (turn, next) => next(turn.carried.budgets ? { ...turn, model: metered(turn) } : turn),
  };
}

function budgetOn({ id, daily }: Allowance, at: number): string {
  return daily ? `${id}.${new Date(at).toISOString().slice(0, 10)}` : id;
}

/** The turn's model, with every call of it held to the run's budgets. */
export function metered({ model, carried, context }: Pick<Turn, "model" | "carried" | "context">): Model {
  const allowances = carried.budgets as readonly Allowance[] | undefined;
  if (!allowances) return model;
  const { name, contextWindow, price } = model;
  if (!price && allowances.some(({ limits }) => limits.money !== undefined))
    throw new EffectError(`A budget limits money, but the model "${name}" has no \`price\`.`, { code: "budget" });
  const amountsOf = (usage: Usage): Amounts => ({
    tokens: usage.inputTokens + usage.outputTokens,
    money: costOf(model, { text: "", usage }),
    turns: 1,
  });
  return {
    name,
    contextWindow,
    price,
    async generate(request, call) {
      const maxOutputTokens = request.maxOutputTokens ?? model.maxOutputTokens ?? outputCap(model, allowances);
      const worst = amountsOf({ inputTokens: await inputBound(model, request), outputTokens: maxOutputTokens ?? 0 });
      const purse = new Purse(context, worst);
      let used = NOTHING;
      // A call that is cut off, or breaks after it began to answer, may be billed in full.
      const chargeInFull = (): void => {
        used = worst;
      };
      const onToken = (text: string): void => {
        chargeInFull();
        call.onToken(text);
      };
      try {
        for (const allowance of allowances) await purse.reserve(allowance);
        call.signal.addEventListener("abort", chargeInFull);
        const reply = await model.generate({ ...request, maxOutputTokens }, { signal: call.signal, onToken });
        used = reply.usage?.inputTokens ? amountsOf(reply.usage) : worst;
        return reply;
      } catch (error) {
        if (error instanceof ModelError && error.billed) chargeInFull();
        throw error;
      } finally {
        call.signal.removeEventListener("abort", chargeInFull);
        await purse.settle(used);
      }
    },
  };
}

/** A reply with no limit of its own may take a quarter of the smallest budget. */
function outputCap({ price }: Model, allowances: readonly Allowance[]): number | undefined {
  const perToken = (price?.output ?? 0) / 1e6;
  const sizes = allowances.flatMap(({ limits: { tokens, money } }) =>
    [tokens ?? [], money ? money / perToken : []].flat(),
  );
  if (sizes.length === 0) return undefined;
  return Math.max(FRAME_TOKENS, Math.min(MAX_OUTPUT_TOKENS, Math.floor(Math.min(...sizes) / 4)));
}

/** The reservations of one attempt at a model call. */
class Purse {
  readonly #context: EffectContext;
  readonly #amount: Amounts;
  readonly #clock: Clock;
  readonly #held: string[] = [];

  constructor(context: EffectContext, amount: Amounts) {
    this.#context = context;
    this.#amount = amount;
    this.#clock = context.runtime.require(clockService);
  }

  /** Waits while other calls hold what is left, and pauses the run when too little is. */
  async reserve(allowance: Allowance): Promise<void> {
    const { of, limits, daily } = allowance;
    const { address, signal } = this.#context;
    const by = { agent: address.agent, session: address.session };
    for (let waitMs = FIRST_WAIT_MS; ; waitMs = Math.min(waitMs * 2, MAX_WAIT_MS)) {
      signal.throwIfAborted();
      const day = Math.floor(this.#clock.now() / DAY_MS) * DAY_MS;
      const session = budgetOn(allowance, day);
      const terms = { amount: this.#amount, of, limits, resetsAt: daily && day + DAY_MS, by };
      try {
        const { short } = ((await this.#send(session, "reserve", terms)) ?? {}) as { short?: string };
        if (!short) return void this.#held.push(session);
        const message = `The budget of ${of} is out of ${short}. An operator can top up "${session}".`;
        throw new EffectError(message, { code: "paused" });
      } catch (error) {
        if (!(error instanceof Problem) || !(error.retryable || error.code === "not_possible")) throw error;
      }
      await sleep(this.#clock, waitMs);
    }
  }

  /** A settlement that is lost leaves the reservation standing, which errs on the safe side. */
  async settle(used: Amounts): Promise<void> {
    await Promise.allSettled(this.#held.map((session) => this.#send(session, "settle", { used })));
  }

  async #send(
    session: string,
    type: string,
    more: Omit<Reserve, "call" | "attempt"> | { used: Amounts },
  ): Promise<unknown> {
    const { runtime, address, idempotencyKey: call, attempt } = this.#context;
    const event = { type, data: { call, attempt, ...more } };
    const start = { input: "budget" };
    return (await runtime.send(systemCaller(address.tenant), { agent: BUDGET, session }, event, { start })).reply;
  }
}
