import { compare, type Difference, mean } from "./statistics.ts";
import { defineEval, type EvalSuite } from "./suite.ts";
import { type Figures, METRICS, type Measured, runTrial } from "./trial.ts";

const SIGNIFICANCE = 0.05;

export interface EvalReport {
  readonly variants: readonly string[];
  readonly metrics: Readonly<Record<keyof Figures, Difference>>;
  /** The variant that scored higher by more than chance explains. Never set when a model is scripted. */
  readonly better: string | undefined;
  readonly verdict: string;
  /** Each case's trials, per variant. */
  readonly cases: readonly { readonly name: string; readonly trials: readonly (readonly Measured[])[] }[];
}

/** Runs every case on both variants, with whatever would change the world stubbed, and compares them. */
export async function runEval(suite: EvalSuite): Promise<EvalReport> {
  const { repeats = 1 } = defineEval(suite);
  const variants = Object.entries(suite.variants);
  const cases: { name: string; trials: Measured[][] }[] = [];
  let round = 0;
  for (const own of suite.cases) {
    const trials: Measured[][] = [[], []];
    for (let repeat = 0; repeat < repeats; repeat++) {
      // The variants take turns to go first, so that warm caches favour neither.
      const order = round++ % 2 === 0 ? [...variants.entries()] : [...variants.entries()].reverse();
      for (const [side, [, variant]] of order) trials[side]?.push(await runTrial(suite, variant, own));
    }
    cases.push({ name: own.name, trials });
  }
  const perCase = (metric: keyof Figures, side: number): number[] =>
    cases.map(({ trials }) => mean((trials[side] ?? []).map((trial) => trial[metric])));
  const metrics = Object.fromEntries(
    METRICS.map((metric) => [metric, compare(perCase(metric, 0), perCase(metric, 1))]),
  ) as EvalReport["metrics"];
  const names = variants.map(([name]) => name);
  const scripted = variants.some(([, { agent }]) => agent.config.model.scripted);
  return { variants: names, metrics, ...verdictOf(names, metrics.score, scripted, cases.length), cases };
}

function verdictOf(
  names: readonly string[],
  { difference, interval = [0, 0], p }: Difference,
  scripted: boolean,
  count: number,
): Pick<EvalReport, "better" | "verdict"> {
  if (scripted)
    return {
      better: undefined,
      verdict: "A model is scripted, so this checks the wiring and says nothing about quality.",
    };
  if (p >= SIGNIFICANCE || interval[0] * interval[1] <= 0)
    return {
      better: undefined,
      verdict: `These ${count} cases show no difference in score that chance would not explain.`,
    };
  const better = names[difference > 0 ? 1 : 0];
  return { better, verdict: `"${better}" scores higher on these ${count} cases (p = ${p.toPrecision(2)}).` };
}
