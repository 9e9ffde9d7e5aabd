import { readdirSync } from "node:fs";
import { sessionKey } from "../../src/machines/address.ts";
import { Cluster } from "./cluster.ts";
import { type Sabotage, type Scenario, START, World } from "./world.ts";

const STORM_MS = 12_000;
/** Longer than the longest fault, and than the slowest offer of a lost job. */
const RECOVERY_MS = 180_000;
/** Lets the last delayed copies arrive before the verdict. */
const AFTERMATH_MS = 5_000;
const LOOK_EVERY_MS = 500;
const MAX_TASKS = 1_000_000;

export const scenarioNames: string[] = readdirSync(new URL("scenarios", import.meta.url)).map((file) =>
  file.replace(/\.ts$/, ""),
);

export async function loadScenario(name: string): Promise<Scenario> {
  return (await import(`./scenarios/${name}.ts`)).default;
}

/** Runs one seed. The same scenario and seed give the same story, to the millisecond. */
export async function simulate(scenario: Scenario, seed: number, sabotage?: Sabotage): Promise<World> {
  const world = new World(seed, sabotage);
  const { timeline, random, referee } = world;
  const { app, callers, check } = scenario(world);
  const failed = (error: Error): void => world.fail(error.stack ?? String(error));
  world.cluster = new Cluster(world, app);
  for (let faults = random.between(1, 8); faults > 0; faults--)
    timeline.after(random.between(100, STORM_MS), () => world.cluster.disturb());
  timeline.after(STORM_MS, () => {
    world.stormy = false;
  });

  let calling = callers.length;
  for (const caller of callers)
    timeline.after(
      50,
      () =>
        void caller()
          .catch(failed)
          .finally(() => calling--),
    );
  const unfinished = (): string | undefined => (calling > 0 ? "A caller has had no answer." : referee.unfinished());

  let tasks = 0;
  async function run(lengthMs: number): Promise<void> {
    const until = timeline.now + lengthMs;
    // A tick that is queued from a promise runs once no promise has anything left to do.
    do await Promise.resolve().then(() => new Promise((resolve) => process.nextTick(resolve)));
    while (!world.failure && ++tasks < MAX_TASKS && timeline.step(until));
    if (tasks >= MAX_TASKS) world.fail("The nodes are busy without end.");
    timeline.now = until;
  }

  await run(STORM_MS + AFTERMATH_MS);
  while (!world.failure && unfinished() && timeline.now < START + RECOVERY_MS) await run(LOOK_EVERY_MS);
  if (unfinished()) world.fail(`Stuck: ${unfinished()}`);
  for (const address of world.addresses()) referee.checkJournal(sessionKey(address), await world.journal(address));
  if (!world.failure) await check().catch(failed);
  // Garbage collection and the test runner need a turn of the real event loop.
  await new Promise(setImmediate);
  return world;
}
