import { drive, type Operation, withCallers } from "../load/callers.ts";
import { meter, sum } from "../machine/usage.ts";
import type { Options } from "../options.ts";
import { type Measurement, medianOf } from "../results.ts";
import type { System, Work } from "../systems/system.ts";
import type { Troupe } from "../systems/troupe.ts";
import { perform, spread, type Tally, tallyOf, verify } from "./sessions.ts";

const SETTLE_SECONDS = 0.5;
const CALLERS = 256;

/** Repeats a timed run and keeps the median of each figure. The costs are those of all the runs together. */
export function measure(system: System, count: number, operation: Operation, options: Options): Promise<Measurement> {
  return withCallers(system.ports, count, async (callers) => {
    await callers.run({ seconds: SETTLE_SECONDS }, operation);
    const storedBefore = (await system.storedBytes?.()) ?? 0;
    const cost = meter(system.parts);
    const runs = [];
    for (let run = 0; run < options.runs; run++) runs.push(await callers.run({ seconds: options.seconds }, operation));
    const operations = sum(runs.map((run) => run.operations));
    const used = cost(operations);
    const stored = await system.storedBytes?.();
    const facts = stored === undefined ? undefined : { storedBytesEach: (stored - storedBefore) / operations };
    return { ...medianOf(runs.map((run) => ({ ...run, callers: count }))), ...used, facts };
  });
}

/** Creates the sessions, then runs until the just-in-time compilers have had their turn. */
export async function warmUp(system: System, operation: Operation, options: Options): Promise<void> {
  await drive(system.ports, 64, { operations: options.sizes.sessions }, operation);
  await drive(system.ports, 64, { seconds: options.warmUpSeconds }, operation);
}

/** `events` and `turns`, at each number of callers, the most first: that finishes the warm-up soonest. */
export async function* throughput(system: System, work: Work, options: Options): AsyncGenerator<Measurement> {
  const { all, operation } = spread(system, work, work, options.sizes.sessions);
  await warmUp(system, operation, options);
  for (const callers of options.callers.toSorted((a, b) => b - a)) {
    const measurement = await measure(system, callers, operation, options);
    await verify(system, work, all);
    yield measurement;
  }
}

export async function* busySession(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const session = tallyOf("busy", 0);
  const operation: Operation = (connection) => perform(troupe, connection, "events", session);
  await warmUp(troupe, operation, options);
  const measurement = await measure(troupe, CALLERS, operation, options);
  await verify(troupe, "events", [session]);
  yield measurement;
}

/** After a restart, each session gets one event, so every event has to load its session from the store. */
export async function* coldSessions(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const { cold } = options.sizes;
  const sessions = Array.from({ length: cold * (options.runs + 1) }, (_, index) => tallyOf("cold", index));
  const touch = (from: number, operations: number) =>
    drive(troupe.ports, CALLERS, { operations }, (connection, index) =>
      perform(troupe, connection, "events", sessions[from + index] as Tally),
    );
  await touch(0, sessions.length);
  await troupe.restart();
  await touch(0, cold);
  const runs = [];
  for (let run = 1; run <= options.runs; run++) {
    const cost = meter(troupe.parts);
    runs.push({ ...(await touch(run * cold, cold)), callers: CALLERS, ...cost(cold) });
  }
  await verify(troupe, "events", sessions);
  yield medianOf(runs);
}

/** `events` with the callers, the sessions and the warm-up of a two-node cluster for every two nodes. */
export async function* scaleOut(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const nodes = troupe.ports.length;
  const scale = nodes / 2;
  const sizes = { ...options.sizes, sessions: options.sizes.sessions * scale };
  const scaled = { ...options, sizes, callers: [CALLERS * scale], warmUpSeconds: options.warmUpSeconds * scale };
  for await (const found of throughput(troupe, "events", scaled))
    yield { ...found, variant: `${nodes} nodes`, facts: { nodes } };
}
