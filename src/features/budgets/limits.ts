import { z } from "zod";
import { DefinitionError, describeIssues } from "../../engine.ts";

export const MEASURES = ["tokens", "money", "turns"] as const;

const amount = z.number().positive().optional();
export const limits = z.strictObject({ tokens: amount, money: amount, turns: amount });

/** `money` is in the unit of the models' `price`. */
export type Limits = z.output<typeof limits>;
export type Amounts = Readonly<Record<(typeof MEASURES)[number], number>>;

export const NOTHING: Amounts = { tokens: 0, money: 0, turns: 0 };

/** A budget as operators' lists show it. */
export interface BudgetRow {
  readonly id: string;
  readonly of: string;
  readonly state: string;
  readonly limits: Limits;
  readonly added: Amounts;
  readonly spent: Amounts;
  readonly paused: number;
}

export function sum(...parts: readonly Limits[]): Amounts {
  const total = (measure: keyof Amounts): number => parts.reduce((all, part) => all + (part[measure] ?? 0), 0);
  return { tokens: total("tokens"), money: total("money"), turns: total("turns") };
}

export function checkBudget(owner: string, budget: unknown, periods: readonly string[]): void {
  const shape = Object.fromEntries(periods.map((period) => [period, limits.optional()]));
  const parsed = z.strictObject(shape).optional().safeParse(budget);
  if (!parsed.success)
    throw new DefinitionError(`${owner}: its \`budget\` is not valid: ${describeIssues(parsed.error)}`);
}
