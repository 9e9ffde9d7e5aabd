import { z } from "zod";
import { DefinitionError, describeIssues } from "../../agent/engine.ts";

/** The built-in agent whose sessions are budgets, and the option that starts one. */
export const BUDGET = "_budget";
export const START = { input: "budget" } as const;

/** Money is a sum of floats. */
const TOLERANCE = 1e-9;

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
  let [tokens, money, turns] = [0, 0, 0];
  for (const part of parts) {
    tokens += part.tokens ?? 0;
    money += part.money ?? 0;
    turns += part.turns ?? 0;
  }
  return { tokens, money, turns };
}

export function combine(a: Amounts, b: Amounts, each: (a: number, b: number) => number): Amounts {
  return { tokens: each(a.tokens, b.tokens), money: each(a.money, b.money), turns: each(a.turns, b.turns) };
}

/** The first measure in which `wanted` is more than `available`. A measure that is left out has no limit. */
export function shortOf(wanted: Amounts, available: Limits): keyof Amounts | undefined {
  return MEASURES.find((measure) => wanted[measure] > (available[measure] ?? Infinity) + TOLERANCE);
}

export function fits(wanted: Amounts, available: Limits): boolean {
  return shortOf(wanted, available) === undefined;
}

export function checkBudget(owner: string, budget: unknown, periods: readonly string[]): void {
  const shape = Object.fromEntries(periods.map((period) => [period, limits.optional()]));
  const parsed = z.strictObject(shape).optional().safeParse(budget);
  if (!parsed.success)
    throw new DefinitionError(`${owner}: its \`budget\` is not valid: ${describeIssues(parsed.error)}`);
}
