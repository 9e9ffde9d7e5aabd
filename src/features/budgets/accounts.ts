import { idOf } from "../../agent/assignments/assignment.ts";
import { type EffectContext, Problem, type Runtime, type Service, systemCaller } from "../../agent/engine.ts";
import { Account } from "./account.ts";
import { budgetOn, DAY_MS, type RunAllowance } from "./allowances.ts";
import type { Draw, Drawn, Terms } from "./draws.ts";
import { BUDGET, START } from "./limits.ts";

export const accountsService: Service<Accounts> = { name: "troupe.budgets.accounts" };

export interface OpenAccount {
  readonly account: Account;
  readonly tenant: string;
  /** The id of the budget's session. */
  readonly budget: string;
  readonly terms: Terms;
}

/** This node's account with each budget that its model calls have drawn on lately. */
export class Accounts {
  readonly #runtime: Runtime;
  readonly #open = new Map<string, OpenAccount>();
  /** Tells this process from every other, and from the one that it was before a restart. */
  #process: string | undefined;
  #opened = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  of(allowance: RunAllowance, context: EffectContext): OpenAccount {
    const { clock } = this.#runtime;
    const { tenant } = context.address;
    const { id, of, limits, daily, opening } = allowance;
    const day = Math.floor(clock.now() / DAY_MS) * DAY_MS;
    // An allotment is good only for the limits under which it was granted, and a deploy may change them.
    const key = JSON.stringify([tenant, id, daily && day, limits]);
    const known = this.#open.get(key);
    if (known) return known;
    this.#process ??= idOf(context.idempotencyKey, context.attempt, clock.now()).slice(0, 12);
    const holder = `${this.#process}.${(this.#opened++).toString(36)}`;
    const budget = budgetOn(allowance, day);
    const terms = { of, limits, resetsAt: daily && day + DAY_MS };
    const sole = this.#runtime.clustered ? undefined : true;
    const account = new Account({
      clock,
      holder,
      closing: () => this.#runtime.closing,
      send: (report, serial) =>
        this.#draw(tenant, budget, { ...terms, holder, sole, opening, ...report }, `${holder}.${serial}`),
      unused: () => this.#open.delete(key),
    });
    const open = { account, tenant, budget, terms };
    this.#open.set(key, open);
    return open;
  }

  /** Brings the budgets of one tenant, or of all, up to date with this node's calls. */
  async report(tenant?: string): Promise<void> {
    const chosen = [...this.#open.values()].filter((open) => (tenant ?? open.tenant) === open.tenant);
    await Promise.all(chosen.map(({ account }) => account.report()));
  }

  stop(): void {
    for (const { account } of this.#open.values()) account.stop();
  }

  async #draw(tenant: string, session: string, data: Draw, key: string): Promise<Drawn> {
    const to = { agent: BUDGET, session };
    try {
      const { reply } = await this.#runtime.send(
        systemCaller(tenant),
        to,
        { type: "draw", data },
        { start: START, key },
      );
      return reply as Drawn;
    } catch (error) {
      if (error instanceof Problem && error.details?.drawn) return error.details.drawn as Drawn;
      throw error;
    }
  }
}
