import type { Case, Family } from "./families.ts";

export const LEARNING_RUNS = 30;

export interface LaterRun {
  readonly one: Case;
  /** Other actions were taken than the agent would have taken. */
  readonly differed: boolean;
  readonly handedBack: boolean;
  /** Model calls without the workflow, and with it. */
  readonly byHand: number;
  readonly modelCalls?: number;
}

export interface Tally {
  readonly family: Family;
  /** The runs before the proposal. Left out if there was none. */
  readonly evidence?: readonly Case[];
  readonly later: readonly LaterRun[];
}

export function figuresOf(tallies: readonly Tally[]) {
  const regular = tallies.filter(({ family }) => family.regular);
  const runs = tallies.flatMap(({ family, evidence = [], later }) => {
    const seen = new Set(evidence.flatMap(({ rules }) => rules));
    return later.map((run) => ({ ...run, seed: family.seed, isNew: run.one.rules.some((rule) => !seen.has(rule)) }));
  });
  const sum = (count: (run: (typeof runs)[number]) => number): number =>
    runs.reduce((total, run) => total + count(run), 0);
  const wrong = runs.filter(({ differed, isNew }) => differed && !isNew);
  return {
    regularFamilies: regular.length,
    regularProposed: regular.filter(({ evidence }) => evidence).length,
    irregularFamilies: tallies.length - regular.length,
    irregularProposed: tallies.filter(({ family, evidence }) => !family.regular && evidence).length,
    laterRuns: runs.length,
    handedBack: sum(({ handedBack }) => Number(handedBack)),
    modelCallsByHand: sum(({ byHand }) => byHand),
    modelCalls: sum(({ modelCalls = 0 }) => modelCalls),
    differedOnKnown: wrong.length,
    differedOnKnownIn: [...new Set(wrong.map(({ seed, one }) => `${seed} (${one.rules.join() || "usual"})`))],
    runsWithNewCondition: sum(({ isNew }) => Number(isNew)),
    differedOnNew: sum(({ differed, isNew }) => Number(differed && isNew)),
  };
}
