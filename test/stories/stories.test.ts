import { expect, test } from "vitest";
import { play } from "./play.ts";
import { plotOf } from "./plot.ts";
import { shrink, tell } from "./shrink.ts";

const SEEDS_PER_TEST = 100;

test.each([0, 100, 200, 300, 400])(
  "the hundred stories from seed %i keep the promises",
  { timeout: 180_000 },
  async (first) => {
    let actions = 0;
    for (let seed = first; seed < first + SEEDS_PER_TEST; seed++) {
      const { violations, history } = await play(plotOf(seed));
      const rule = violations[0]?.rule;
      if (rule) expect.fail(`Seed ${seed}: ${await tell(await shrink(plotOf(seed), rule), rule)}`);
      actions += history.actions.length;
    }
    // Stories in which nothing acts would keep every promise.
    expect(actions).toBeGreaterThan(2 * SEEDS_PER_TEST);
  },
);

test("a seed tells the same story each time", async () => {
  for (let seed = 0; seed < 300; seed += 10) expect(await tell(plotOf(seed))).toBe(await tell(plotOf(seed)));
});
