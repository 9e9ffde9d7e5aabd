import { drive, median, percentile, timingOf } from "../load/callers.ts";
import { Connection } from "../load/connection.ts";
import { sum } from "../machine/usage.ts";
import type { Options } from "../options.ts";
import type { Measurement } from "../results.ts";
import type { Work } from "../systems/system.ts";
import type { Troupe } from "../systems/troupe.ts";
import { ITEM_BYTES, perform, spread, type Tally, tallyOf, verify } from "./sessions.ts";
import { warmUp } from "./throughput.ts";

const LONG_ITEM_BYTES = 1024;
/** The length, in items or messages, of the short sessions that a long one is compared with. */
const SHORT = 10;
const STRETCHES = 10;

interface Growth {
  readonly troupe: Troupe;
  readonly work: Work;
  readonly bytes: number;
}

/** Adds to one session, one request at a time and through each node in turn. Gives the latencies. */
async function grow(
  { troupe, work, bytes }: Growth,
  session: Tally,
  count: number,
  connections: readonly Connection[],
): Promise<number[]> {
  const latenciesMs = [];
  for (let index = 0; index < count; index++) {
    const sentAt = performance.now();
    await perform(troupe, connections[index % connections.length] as Connection, work, session, bytes);
    latenciesMs.push(performance.now() - sentAt);
  }
  return latenciesMs;
}

/** In a cluster half of the requests take an extra hop, and a median would jump between the two halves. */
function trimmedMean(values: readonly number[]): number {
  const ceiling = percentile(values, 0.9);
  const kept = values.filter((value) => value <= ceiling);
  return sum(kept) / kept.length;
}

/** Alternates between the long session and short ones, so that both meet the same machine. */
async function compare(
  growth: Growth,
  long: Tally,
  shortCount: number,
  rounds: number,
  connections: readonly Connection[],
): Promise<Measurement> {
  const shortMs: number[] = [];
  const longMs: number[] = [];
  for (let round = 0; round < rounds; round++) {
    const short = tallyOf("short", round);
    await grow(growth, short, shortCount, connections);
    shortMs.push(...(await grow(growth, short, 4, connections)));
    longMs.push(...(await grow(growth, long, 4, connections)));
  }
  await verify(growth.troupe, growth.work, [long]);
  const facts = { shortMs: trimmedMean(shortMs), longMs: trimmedMean(longMs) };
  return {
    ...timingOf(longMs, sum(longMs)),
    callers: 1,
    facts: { ...facts, latencyRatio: facts.longMs / facts.shortMs },
  };
}

const connectTo = (troupe: Troupe): Connection[] => troupe.ports.map((port) => new Connection(port));

export async function* longSession(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const { items } = options.sizes;
  const growth: Growth = { troupe, work: "events", bytes: LONG_ITEM_BYTES };
  const long = tallyOf("long", 0);
  const connections = connectTo(troupe);
  const emptyBytes = await troupe.restart();
  const alongTheWay: Record<string, number> = {};
  for (let stretch = 1; stretch <= STRETCHES; stretch++) {
    const latenciesMs = await grow(growth, long, Math.ceil(items / STRETCHES), connections);
    alongTheWay[`msUpTo${long.acknowledged}`] = trimmedMean(latenciesMs);
  }
  const payloadBytes = long.acknowledged * LONG_ITEM_BYTES;
  const wakesMs = [];
  let storedBytes = 0;
  for (let run = 0; run < options.runs; run++) {
    const bytes = await troupe.restart();
    if (run === 0) storedBytes = bytes - emptyBytes;
    // Other sessions go first, so that the time is that of waking a session and not of a cold process.
    await drive(troupe.ports, 16, { operations: 500 }, (connection, index) =>
      perform(troupe, connection, "events", tallyOf("other", index)),
    );
    wakesMs.push(...(await grow(growth, long, 1, connections)));
  }
  await warmUp(troupe, spread(troupe, "events", "warm", options.sizes.sessions).operation, options);
  const compared = await compare(growth, long, SHORT, 50 * options.runs, connections);
  const stored = { payloadBytes, storedBytes, storedRatio: storedBytes / payloadBytes };
  yield { ...compared, facts: { items, ...compared.facts, wakeMs: median(wakesMs), ...stored, ...alongTheWay } };
}

export async function* longTurn(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const { messages, sessions } = options.sizes;
  const growth: Growth = { troupe, work: "turns", bytes: ITEM_BYTES };
  const long = tallyOf("long", 0);
  const connections = connectTo(troupe);
  await warmUp(troupe, spread(troupe, "turns", "warm", sessions).operation, options);
  // A turn adds two messages, the person's and the answer, with a tool call between them.
  await grow(growth, long, messages / 2, connections);
  const compared = await compare(growth, long, SHORT / 2, 5 * options.runs, connections);
  yield { ...compared, facts: { messages, ...compared.facts } };
}
