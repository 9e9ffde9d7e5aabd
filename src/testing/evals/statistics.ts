const RESAMPLES = 4_000;

export interface Difference {
  /** Each variant's mean over the cases. */
  readonly means: readonly [number, number];
  /** The second minus the first, with a 95% interval from a bootstrap over cases. One case gives none. */
  readonly difference: number;
  readonly interval: readonly [number, number] | undefined;
  /** The two-sided sign test's p-value: how often chance alone would split the cases this unevenly. */
  readonly p: number;
}

export const mean = (values: readonly number[]): number =>
  values.reduce((sum, value) => sum + value, 0) / values.length;

/** Compares per-case values. Cases are the unit, since repeats of one case are not independent evidence. */
export function compare(first: readonly number[], second: readonly number[]): Difference {
  const differences = second.map((value, at) => value - (first[at] as number));
  return {
    means: [mean(first), mean(second)],
    difference: mean(differences),
    interval: differences.length > 1 ? bootstrap(differences) : undefined,
    p: signTest(differences.filter((value) => value > 0).length, differences.filter((value) => value < 0).length),
  };
}

/** Seeded, so that the same trials give the same report. */
function bootstrap(values: readonly number[]): [number, number] {
  let state = 1;
  const draw = (): number => {
    state = (state * 48_271) % 2_147_483_647;
    return values[Math.floor((state / 2_147_483_647) * values.length)] as number;
  };
  const means = Array.from({ length: RESAMPLES }, () => mean(values.map(draw))).sort((a, b) => a - b);
  return [means[RESAMPLES * 0.025] as number, means[RESAMPLES * 0.975 - 1] as number];
}

function signTest(up: number, down: number): number {
  const count = up + down;
  let tail = 0;
  // In logarithms, as 2 ** -count is zero past a thousand cases.
  for (let k = 0, logChance = -count * Math.LN2; k <= Math.min(up, down); k++) {
    tail += Math.exp(logChance);
    logChance += Math.log((count - k) / (k + 1));
  }
  return Math.min(1, 2 * tail);
}
