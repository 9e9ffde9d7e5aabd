/** Makes a failing plot as short and plain as it can be while it breaks the same rule. */
import { describeViolation } from "../../src/testing/promises/check.ts";
import { play } from "./play.ts";
import type { Plot, Step } from "./plot.ts";
import { CHOICES, describeRecipe } from "./recipe.ts";

export async function shrink(plot: Plot, rule: string): Promise<Plot> {
  const fails = async (candidate: Plot) =>
    (await play(candidate)).violations.some((violation) => violation.rule === rule);
  let smallest = plot;
  for (let before: Plot | undefined; before !== smallest; ) {
    before = smallest;
    for (const simplify of simplifications(before)) {
      const candidate = simplify(smallest);
      if (JSON.stringify(candidate) !== JSON.stringify(smallest) && (await fails(candidate))) smallest = candidate;
    }
  }
  return smallest;
}

/** Steps are taken from the end, so that leaving one out does not move those still to be tried. */
function* simplifications({ steps }: Plot): Generator<(plot: Plot) => Plot> {
  const changing = (index: number, change: (step: Step) => Step[]) => (plot: Plot) => ({
    ...plot,
    steps: plot.steps.flatMap((step, at) => (at === index ? change(step) : step)),
  });
  for (let index = steps.length - 1; index >= 0; index--) yield changing(index, () => []);
  for (const index of steps.keys()) {
    yield changing(index, ({ stages, shuffle, ...step }) => [step]);
    yield changing(index, ({ childrenLag, ...step }) => [step]);
    yield changing(index, ({ via, ...step }) => [step]);
    yield changing(index, ({ by, ...step }) => [step]);
    for (const quirk of ["model", "bank"])
      yield changing(index, (step) => [step.wish ? { ...step, wish: { ...step.wish, [quirk]: undefined } } : step]);
  }
  for (const [name, [plainest]] of Object.entries(CHOICES))
    yield (plot) => ({ ...plot, recipe: { ...plot.recipe, [name]: plainest } });
}

/** Plays a plot and puts it in words, with how it breaks this rule, or any. */
export async function tell(plot: Plot, rule?: string): Promise<string> {
  const { lines, violations } = await play(plot);
  const broken =
    rule === undefined ? violations : violations.filter((violation) => violation.rule === rule).slice(0, 1);
  const story = lines.map((line) => `  ${line.startsWith(" ") ? "" : "- "}${line}`);
  return [`An app with ${describeRecipe(plot.recipe)}`, ...story, ...broken.map(describeViolation)].join("\n");
}
