/** Times each feature through each interface, in both modes, at one size and at ten times that. */
import { parseArgs } from "node:util";
import { z } from "zod";
import { building } from "./building.ts";
import { calls } from "./calls.ts";
import { checkpoints } from "./checkpoints.ts";
import { context } from "./context.ts";
import { MODES } from "./node.ts";
import { INTERFACES, type Interface, medianMs, type Path } from "./path.ts";
import { sessions } from "./sessions.ts";
import { streams } from "./streams.ts";
import { triggers } from "./triggers.ts";
import { startWorld, type World } from "./world.ts";

/** A time may grow this much faster than its job, and by these milliseconds, before the run fails. */
const TOLERANCE = 2;
const NOISE_MS = 5;

const text = { type: "string" } as const;
const { only, mode } = z
  .object({
    only: z.string().default(""),
    mode: z.enum(MODES).optional(),
  })
  .parse(parseArgs({ options: { only: text, mode: text } }).values);

const chosen = Object.entries({ sessions, calls, streams, triggers, context, building, checkpoints })
  .flatMap(([group, paths]) => Object.entries(paths).map(([name, job]) => ({ group, name, job })))
  .filter(({ group, name }) => new RegExp(only, "i").test(`${group}: ${name}`));
if (chosen.length === 0) throw new Error(`No "group: feature" matches ${only}.`);

async function cellOf(name: string, job: Path, through: Interface, worlds: readonly World[]): Promise<string> {
  const times: number[] = [];
  // The larger goes first, so that the smaller is not the one that meets cold code.
  for (const world of worlds.toReversed()) times.unshift(await medianMs(job, through, world));
  const [small = 0, large = 0] = times;
  const tooSteep = large > small * (job.grows ? 10 : 1) * TOLERANCE + NOISE_MS;
  const cell = times.map((ms) => ms.toFixed(ms < 9.95 ? 1 : 0)).join("→");
  console.error(`${name}, ${through}: ${cell}${tooSteep ? ", which grows faster than its job" : ""}`);
  if (tooSteep) process.exitCode = 1;
  return cell;
}

const cells = new Map<string, string[]>();
for (const current of mode ? [mode] : MODES) {
  const worlds = [await startWorld(current, 100), await startWorld(current, 1_000)];
  try {
    for (const { name, job } of chosen) {
      for (const world of worlds) await job.fill?.(world);
      for (const through of INTERFACES.filter((through) => job[through])) {
        const cell = through === "NATS" && current === "embedded" ? "–" : await cellOf(name, job, through, worlds);
        cells.set(name + through, [...(cells.get(name + through) ?? []), cell]);
      }
    }
  } finally {
    await Promise.all(worlds.map((world) => world.stop()));
  }
}

console.log("| Feature | Job | Library | HTTP | Command line | Other |\n|---|--:|---|---|---|---|");
for (const { name, job } of chosen) {
  const cell = (through: Interface): string => cells.get(name + through)?.join(" / ") ?? "";
  const others = INTERFACES.slice(3).flatMap((through) => (job[through] ? `${through} ${cell(through)}` : []));
  console.log(
    `| ${[name, job.grows ? "10×" : "1×", ...INTERFACES.slice(0, 3).map(cell), others.join("; ")].join(" | ")} |`,
  );
}
