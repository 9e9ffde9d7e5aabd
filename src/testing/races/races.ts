import { messageOf } from "../../agent/engine.ts";
import type { RaceScene } from "./stage.ts";
import { type Ending, Story } from "./story.ts";

export interface RaceOptions {
  /** The most crashes in one story. The default is 1. */
  readonly crashes?: number;
  /** With more stories than this, it throws, because it could not try them all. The default is 5,000. */
  readonly maxStories?: number;
}

export interface RaceReport {
  /** How many stories were played with no crash, and how many in all. */
  readonly orderings: number;
  readonly stories: number;
}

/** Its `cause` is what the invariant threw. */
export class RaceFailure extends Error {
  override readonly name = "RaceFailure";
  readonly steps: readonly string[];

  constructor({ steps, broken }: Ending) {
    const story = steps.map((step, at) => `${String(at + 1).padStart(3)}. ${step}\n`).join("");
    super(`The invariant does not hold after this story:\n${story}${messageOf(broken?.cause)}`, broken);
    this.steps = steps;
  }
}

/**
 * Plays a scene in every order, and then with a crash on each side of every commit. `scene` is called anew for each
 * story. It throws a `RaceFailure` with the failing story that has the fewest crashes and, of those, the fewest steps.
 *
 * @example
 * await checkRaces(() => ({
 *   app: refunds,
 *   promises: true,
 *   concurrently: [
 *     { "a customer asks": (stage) => stage.as("customer").say("Refund order 7.") },
 *     { "the order changes": (stage) => stage.as("shop").publish("order:7", { type: "orderChanged" }) },
 *   ],
 * }));
 */
export async function checkRaces(
  scene: () => RaceScene | Promise<RaceScene>,
  options: RaceOptions = {},
): Promise<RaceReport> {
  const { crashes = 1, maxStories = 5_000 } = options;
  if (!Number.isInteger(crashes) || crashes < 0) throw new RangeError("`crashes` must be a whole number from 0.");
  let orderings = 0;
  let stories = 0;
  for (let allowed = 0; allowed <= crashes; allowed++) {
    let shortest: Ending | undefined;
    stories = 0;
    for await (const ending of everyStory(scene, allowed)) {
      if (ending.broken && ending.steps.length < (shortest?.steps.length ?? Number.POSITIVE_INFINITY))
        shortest = ending;
      if (++stories > maxStories) break;
    }
    if (shortest) throw new RaceFailure(shortest);
    if (stories > maxStories)
      throw new Error(`${maxStories} stories passed, but there are more. Race fewer actions, or raise \`maxStories\`.`);
    orderings ||= stories;
  }
  return { orderings, stories };
}

/** Depth first: each story repeats the choices of the one before, up to the last that had another way left. */
async function* everyStory(scene: () => RaceScene | Promise<RaceScene>, crashes: number): AsyncGenerator<Ending> {
  const choices: { taken: number; readonly count: number }[] = [];
  for (;;) {
    let depth = 0;
    let strayed = false;
    const choose = (count: number): number => {
      const choice = choices[depth] ?? { taken: 0, count };
      choices[depth++] = choice;
      strayed ||= choice.count !== count;
      return choice.taken % count;
    };
    const ending = await new Story(await scene(), choose, crashes).play();
    if (strayed || depth < choices.length)
      throw new Error(
        "The same choices led to another story. Make the model and the outside world anew in each scene, and use no chance.",
      );
    yield ending;
    choices.length = choices.findLastIndex(({ taken, count }) => taken + 1 < count) + 1;
    const last = choices.at(-1);
    if (!last) return;
    last.taken++;
  }
}
