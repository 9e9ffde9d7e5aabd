import { setTimeout as sleep } from "node:timers/promises";
import { drive, median, percentile, timingOf } from "../load/callers.ts";
import { Connection, succeed } from "../load/connection.ts";
import { textOf } from "../load/users.ts";
import type { Options } from "../options.ts";
import { expectedAnswer } from "../peers/work.ts";
import type { Measurement } from "../results.ts";
import type { Troupe } from "../systems/troupe.ts";
import { ITEM_BYTES, spread, type Tally, tallyOf, verify } from "./sessions.ts";
import { warmUp } from "./throughput.ts";

/** Opened ahead and a few at a time, so that the flood meets the nodes and not the kernel's accept queue. */
async function openPool(ports: readonly number[], perNode: number): Promise<Connection[]> {
  const pool = Array.from(
    { length: perNode * ports.length },
    (_, index) => new Connection(ports[index % ports.length] ?? 0),
  );
  await drive(ports, 64, { operations: pool.length }, (_, index) =>
    succeed(pool[index] as Connection, { method: "GET", path: "/healthz", token: "" }),
  );
  return pool;
}

/**
 * Offers turns in an open loop, each in a new session, and never retries. Turns, because on one machine no caller
 * can send ten times as many events as Troupe takes. The rate and the latencies are those of the turns that succeed.
 */
export async function* overload(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const { operation } = spread(troupe, "turns", "calm", options.sizes.sessions);
  await warmUp(troupe, operation, options);
  const capacity = await drive(troupe.ports, 256, { seconds: options.seconds }, operation);
  const idle = await openPool(troupe.ports, options.sizes.connections);
  const poolSize = idle.length;
  const calmBytes = troupe.residentBytes;

  const servedMs: number[] = [];
  const refusedMs: number[] = [];
  const served: Tally[] = [];
  let sent = 0;
  let failed = 0;
  let unavailable = 0;
  const offer = async (connection: Connection): Promise<void> => {
    const session = tallyOf("flood", sent++);
    const text = textOf(ITEM_BYTES);
    const sentAt = performance.now();
    const { status, body } = await connection
      .send(troupe.call("turns", session, text))
      .catch(() => ({ status: 0, body: "" }));
    if (status === 200 && body.includes(expectedAnswer(text))) {
      servedMs.push(performance.now() - sentAt);
      served.push({ ...session, acknowledged: 1 });
    } else if (status === 429 || status === 503) refusedMs.push(performance.now() - sentAt);
    else failed++;
    if (status === 503) unavailable++;
    idle.push(connection);
  };

  const floodMs = options.seconds * options.runs * 1000;
  const perMs = (capacity.perSecond * options.sizes.overload) / 1000;
  const memory = [calmBytes];
  const sampler = setInterval(() => memory.push(troupe.residentBytes), 100);
  const startedAt = performance.now();
  // A turn that finds every connection busy is dropped, and shows as a lower offered rate.
  for (let due = 0; performance.now() - startedAt < floodMs; await sleep(1)) {
    for (; due < (performance.now() - startedAt) * perMs && idle.length > 0; due++)
      void offer(idle.pop() as Connection);
    if (idle.length === 0) due = (performance.now() - startedAt) * perMs;
  }
  while (idle.length < poolSize) await sleep(10);
  const elapsedMs = performance.now() - startedAt;
  clearInterval(sampler);
  for (const connection of idle) connection.close();

  const after = await drive(troupe.ports, 256, { seconds: options.seconds }, operation);
  await verify(troupe, "turns", served);
  const refusals =
    refusedMs.length > 0 ? { refusalP50Ms: median(refusedMs), refusalP99Ms: percentile(refusedMs, 0.99) } : undefined;
  yield {
    ...timingOf(servedMs, elapsedMs),
    callers: poolSize,
    facts: {
      capacityPerSecond: capacity.perSecond,
      offeredRatio: (sent * 1000) / floodMs / capacity.perSecond,
      refusedShare: refusedMs.length / sent,
      unavailableShare: unavailable / sent,
      ...refusals,
      failed,
      calmBytes,
      halfwayBytes: Math.max(...memory.slice(0, Math.ceil(memory.length / 2))),
      peakBytes: Math.max(...memory),
      drainMs: elapsedMs - floodMs,
      recoveredShare: after.perSecond / capacity.perSecond,
    },
  };
}
