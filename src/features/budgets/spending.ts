import { type EffectContext, EffectError, Problem, systemCaller } from "../../agent/engine.ts";
import type { Turn } from "../../agent/feature.ts";
import type { Account, Refusal } from "./account.ts";
import { type Accounts, accountsService, type OpenAccount } from "./accounts.ts";
import type { RunAllowance } from "./allowances.ts";
import { type Amounts, BUDGET, fits, MEASURES, NOTHING, START, shortOf, sum } from "./limits.ts";
import { EXHAUSTED, PAUSED, type Shortage } from "./waiting.ts";

const attempts = new WeakMap<EffectContext, Spending>();

export function spendingOf({ carried, context }: Pick<Turn, "carried" | "context">): Spending {
  const spending = attempts.get(context) ?? new Spending(context, carried);
  attempts.set(context, spending);
  return spending;
}

/** What one attempt at a turn spends, in all of its model calls. */
export class Spending {
  readonly #context: EffectContext;
  readonly #accounts: Accounts;
  readonly #allowances: readonly RunAllowance[];
  /** The calls are no turn of a run, so nothing pauses when they are refused. */
  readonly #aside: boolean;
  /** The run's own budget, for as long as this attempt may spend from it with no reservation. */
  #alone: RunAllowance | undefined;
  /** The cost of the one call that was made with no reservation: its worst case, until it has ended. */
  #unreserved: Amounts | undefined;
  #notes: Turn["notes"] | undefined;

  constructor(context: EffectContext, carried: Turn["carried"]) {
    this.#context = context;
    this.#accounts = context.runtime.require(accountsService);
    this.#allowances = carried.budgets as readonly RunAllowance[];
    this.#aside = carried.aside === true;
    this.#alone = context.attempt === 1 ? this.#allowances.find(({ alone }) => alone) : undefined;
  }

  /** Reserves in every budget, and resolves with the function that settles. Of several settlements the first counts. */
  async reserve(worst: Amounts): Promise<(used: Amounts) => Promise<unknown>> {
    const held: Account[] = [];
    const release = (used: Amounts): Promise<unknown> =>
      Promise.all(held.splice(0).map((account) => account.settle(worst, used)));
    let unreserved = false;
    try {
      for (const allowance of this.#allowances) {
        if (allowance === this.#alone && this.#mayGoAlone(allowance, worst)) {
          this.#unreserved = worst;
          unreserved = true;
          continue;
        }
        const open = this.#accountOf(allowance, worst);
        const refusal = await open.account.reserve(worst, this.#context.signal);
        if (refusal) throw await this.#pause(open, worst, refusal);
        held.push(open.account);
      }
    } catch (error) {
      await release(NOTHING);
      throw error;
    }
    return (used) => {
      if (unreserved) this.#unreserved = used;
      unreserved = false;
      return release(used);
    };
  }

  /** The turn has its reply, which takes the cost back to the run's own count. */
  succeeded(notes: Turn["notes"]): void {
    this.#notes = notes;
    if (this.#alone) notes.budgets = this.#unreserved ?? NOTHING;
  }

  /** A failure takes no figure back, so the budget's session is opened with it. Otherwise the retry would have to guess. */
  async failed(): Promise<void> {
    if (this.#alone) await this.#accountOf(this.#alone, NOTHING).account.report();
  }

  #mayGoAlone({ opening = NOTHING, limits }: RunAllowance, worst: Amounts): boolean {
    return this.#unreserved === undefined && fits(sum(opening, worst), limits);
  }

  /**
   * The first request to reach a run's budget says what the run has spent so far. An attempt that failed has made that
   * request itself. So if a later attempt is the first, the earlier one was cut off, and counts as a call like this one.
   */
  #accountOf(allowance: RunAllowance, worst: Amounts): OpenAccount {
    if (allowance.daily) return this.#accounts.of(allowance, this.#context);
    const { opening = NOTHING, inDoubt, alone } = allowance;
    const cutOff = inDoubt || (alone && this.#context.attempt > 1);
    const since = cutOff ? worst : (alone && this.#unreserved) || NOTHING;
    if (alone) {
      this.#alone = undefined;
      delete this.#notes?.budgets;
    }
    return this.#accounts.of({ ...allowance, opening: sum(opening, since) }, this.#context);
  }

  /** Has the run wait for the budget, and returns the error that pauses it. */
  async #pause({ budget, terms }: OpenAccount, worst: Amounts, { left, round }: Refusal): Promise<EffectError> {
    const short = shortOf(worst, left) ?? "tokens";
    const message = `The budget of ${terms.of} is out of ${short}. An operator can top up "${budget}".`;
    const spentOf = (measure: keyof Amounts): number =>
      Math.max(0, (terms.limits[measure] ?? 0) - (left[measure] ?? 0));
    const spent = sum(Object.fromEntries(MEASURES.map((measure) => [measure, spentOf(measure)])));
    if (!this.#aside) await this.#wait({ ...terms, budget, short, round, spent });
    return new EffectError(message, { code: PAUSED });
  }

  /** The session joins the list of waiters before the budget hears of it, so no top-up can fall between the two. */
  async #wait(shortage: Shortage): Promise<void> {
    const { runtime, address, idempotencyKey } = this.#context;
    const caller = systemCaller(address.tenant);
    const by = { agent: address.agent, session: address.session };
    const { reply: item } = await runtime.send(caller, by, { type: EXHAUSTED, data: shortage });
    const uid = idempotencyKey.slice(0, idempotencyKey.indexOf("."));
    const event = { type: "wait", data: { ...shortage, by } };
    await runtime
      .send(caller, { agent: BUDGET, session: shortage.budget }, event, { start: START, key: `${uid}.${item}` })
      .catch((error: unknown) => {
        // The budget has counted this wait already, with other figures.
        if (!(error instanceof Problem) || error.code !== "key_conflict") throw error;
      });
  }
}
