/** Which budgets a run draws on. */
import { type Allowance, idOf, post } from "../../agent/assignments/assignment.ts";
import type { Step } from "../../agent/engine.ts";
import { memory } from "../../agent/memory.ts";
import { currentRun, hasOpenWork, type Run } from "../../agent/run.ts";
import { type Amounts, type Limits, NOTHING, sum } from "./limits.ts";

export const DAY_MS = 86_400_000;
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

/** An allowance, with what it takes to open the session of a run's budget once the run has begun to spend. */
export interface RunAllowance extends Allowance {
  /** What the run spent while it kept count itself. */
  readonly opening?: Amounts;
  /** One of its turns never reported, so one call is missing from `opening`. */
  readonly inDoubt?: true;
  /** Nothing else can spend from it during this turn, so the turn's first call needs no reservation. */
  readonly alone?: true;
}

/**
 * A run that makes one call at a time counts its spending here, in commits that it makes anyway. Its budget gets a
 * session of its own only when that count would not be enough: for a child, a retry, a second call in one turn, or a pause.
 */
interface RunCount {
  readonly run: string;
  readonly spent?: Amounts;
  /** A turn is under way that has not added its cost yet. */
  readonly pending?: true;
  /** The budget's session keeps the count from here on. */
  readonly shared?: true;
}

const runCount = memory<RunCount | undefined>("budget", undefined);

export interface Allowances {
  /** For a child, or a model call outside the turns: every budget that the run draws on, outermost first. */
  (step: Step, run?: Run): readonly RunAllowance[];
  /** The same for the turn that begins in this step. */
  forTurn(step: Step): readonly RunAllowance[];
  /** The ids of the budget sessions that a run may be waiting in. */
  sessions(step: Step, run: Run): string[];
}

/** The id of a budget's session at this time. */
export function budgetOn({ id, daily }: Allowance, at: number): string {
  return daily ? `${id}.${new Date(at).toISOString().slice(0, 10)}` : id;
}

export function allowancesOf({ perRun, perDay }: AgentBudget = {}, { perTenantPerDay }: AppBudget = {}): Allowances {
  function beyondRun(step: Step): readonly Allowance[] {
    const inherited = post.get(step)?.lineage?.allowances ?? NONE;
    if (!perDay && !perTenantPerDay) return inherited;
    const { tenant, agent } = step.address;
    const all = new Map(inherited.map((allowance) => [allowance.id, allowance]));
    const ofTenant = typeof perTenantPerDay === "function" ? perTenantPerDay(tenant) : perTenantPerDay;
    if (ofTenant) all.set("tenant", { id: "tenant", of: "the tenant", limits: ofTenant, daily: true });
    const id = `agent.${agent}`;
    if (perDay) all.set(id, { id, of: `the agent ${agent}`, limits: perDay, daily: true });
    return [...all.values()];
  }

  function all(step: Step, run: Run | undefined, isTurn: boolean): readonly RunAllowance[] {
    if (!perRun) return beyondRun(step);
    const count = countOf(step, run);
    // With no call or item open, nothing can delegate before the turn ends.
    const alone = isTurn && !count.shared && !count.pending && !hasOpenWork(step);
    if (alone) runCount.set(step, { ...count, pending: true });
    else if (!count.shared) runCount.set(step, { ...count, shared: true });
    const own: RunAllowance = {
      id: runBudgetId(step, run),
      of: `a run of ${step.address.agent}`,
      limits: perRun,
      opening: count.spent,
      inDoubt: count.pending,
      alone: alone || undefined,
    };
    return [...beyondRun(step), own];
  }

  return Object.assign((step: Step, run = currentRun(step)) => all(step, run, false), {
    forTurn: (step: Step) => all(step, currentRun(step), true),
    sessions: (step: Step, run: Run) => [
      ...beyondRun(step).map((allowance) => budgetOn(allowance, step.now)),
      ...(perRun && countOf(step, run).shared ? [runBudgetId(step, run)] : []),
    ],
  });
}

/** Adds what a turn spent with no reservation. A turn that gives no figure has used the budget's session. */
export function countTurn(step: Step, used: Amounts | undefined): void {
  const count = runCount.get(step);
  if (!count?.pending || count.shared) return;
  const { run, spent } = count;
  runCount.set(step, used ? { run, spent: sum(spent ?? NOTHING, used) } : { run, spent, shared: true });
}

function countOf(step: Step, run: Run | undefined): RunCount {
  const count = runCount.get(step);
  const id = run?.id ?? "";
  if (count?.run === id) return count;
  // A run that has had turns and has no count began under release 0.1.0, which gave each budget a session at once.
  return run?.turns === 0 ? { run: id } : { run: id, shared: true };
}

function runBudgetId({ address }: Step, run: Run | undefined): string {
  return `run.${idOf(address.agent, address.session, run?.id, run?.startedAt)}`;
}
