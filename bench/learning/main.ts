/** Measures crystallisation on generated families of tasks. No real model takes part. */
import { parseArgs } from "node:util";
import { learnByTraces } from "./by-traces.ts";
import { familyOf } from "./families.ts";
import { learnOnRuntime } from "./on-runtime.ts";
import { figuresOf, type Tally } from "./tally.ts";

const { values } = parseArgs({
  options: {
    // The seeds below 2,000 were used in development.
    seed: { type: "string", default: "2000" },
    families: { type: "string", default: "132" },
    runs: { type: "string", default: "100" },
    "traces-only": { type: "boolean", default: false },
  },
});
const learn = values["traces-only"] ? learnByTraces : learnOnRuntime;
const tallies: Tally[] = [];
for (let at = 0; at < Number(values.families); at++)
  tallies.push(await learn(familyOf(Number(values.seed) + at), Number(values.runs)));
console.log(JSON.stringify(figuresOf(tallies), null, 2));
