import { Command } from "commander";
import { play } from "./play.ts";
import { plotOf } from "./plot.ts";
import { shrink, tell } from "./shrink.ts";

const options = new Command("npm run stories --")
  .option("--seeds <count>", "how many seeds to play", Number, 1_000)
  .option("--from <seed>", "the first seed", Number, 1)
  .option("--seed <seed>", "play this seed alone, and tell its whole story", Number)
  .option("--rule <text>", "shrink only the failures of rules that contain this text", "")
  .option("--no-shrink", "only count the failures")
  .parse()
  .opts();
const [first, count] = options.seed === undefined ? [options.from, options.seeds] : [options.seed, 1];
if (!Number.isInteger(first) || !Number.isInteger(count) || first < 0 || count < 1)
  throw new Error("Seeds are whole numbers.");

const seedsByRule = new Map<string, number[]>();
const totals = { failed: 0, turns: 0, actions: 0, votes: 0 };
const began = performance.now();
for (let seed = first; seed < first + count; seed++) {
  const { violations, history } = await play(plotOf(seed));
  for (const rule of new Set(violations.map(({ rule }) => rule)))
    seedsByRule.set(rule, [...(seedsByRule.get(rule) ?? []), seed]);
  totals.failed += Math.sign(violations.length);
  totals.turns += history.sessions.flatMap(({ turns }) => turns).length;
  totals.actions += history.actions.length;
  totals.votes += history.requests.filter(({ accepted, shown }) => accepted && shown).length;
}
const eachMs = (performance.now() - began) / count;

if (options.seed !== undefined) console.log(`${await tell(plotOf(first))}\n`);
for (const [rule, seeds] of seedsByRule) {
  console.log(`FAILED: ${rule}, in ${seeds.length} of the seeds: ${seeds.slice(0, 5).join(", ")}`);
  if (options.shrink && rule.includes(options.rule))
    console.log(`${await tell(await shrink(plotOf(seeds[0]), rule), rule)}\n`);
}
const { failed, turns, actions, votes } = totals;
console.log(`${count - failed} seeds passed and ${failed} failed, at ${eachMs.toFixed(0)} ms each.`);
console.log(`They had ${turns} model calls, ${actions} actions and ${votes} decisions.`);
process.exitCode = failed > 0 ? 1 : 0;
