import { Command, Option } from "commander";
import { loadScenario, scenarioNames, simulate } from "./simulate.ts";

const options = new Command("npm run simulate --")
  .option("--seeds <count>", "how many seeds to run of each scenario", Number, 1_000)
  .option("--from <seed>", "the first seed", Number, 1)
  .option("--seed <seed>", "run this seed alone, and print its story", Number)
  .addOption(new Option("--scenario <name>", "run only this scenario").choices(scenarioNames))
  .addOption(new Option("--without <safeguard>", "sabotage the simulated store").choices(["fence", "dedupe"]))
  .parse()
  .opts();
const [first, count] = options.seed === undefined ? [options.from, options.seeds] : [options.seed, 1];
if (!Number.isInteger(first) || !(count >= 1)) throw new Error("Seeds are whole numbers.");

const totals = new Map<string, number>();
for (const name of options.scenario ? [options.scenario] : scenarioNames) {
  const scenario = await loadScenario(name);
  let failed = 0;
  for (let seed = first; seed < first + count; seed++) {
    const { story, failure, counts } = await simulate(scenario, seed, options.without);
    for (const [what, times] of counts) totals.set(what, (totals.get(what) ?? 0) + times);
    if (options.seed !== undefined) console.log(story.join("\n"));
    if (!failure) continue;
    failed++;
    process.exitCode = 1;
    console.log(`--scenario ${name} --seed ${seed}: ${failure}`);
  }
  console.log(`${name}: ${count - failed} seeds passed, ${failed} failed`);
}
console.log(
  [...totals]
    .map(([what, times]) => `${what}: ${times}`)
    .sort()
    .join("\n"),
);
