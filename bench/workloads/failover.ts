import { setTimeout as sleep } from "node:timers/promises";
import { drive, median, type Operation } from "../load/callers.ts";
import { Connection } from "../load/connection.ts";
import { textOf } from "../load/users.ts";
import type { Options } from "../options.ts";
import { type Measurement, medianOf } from "../results.ts";
import type { Troupe } from "../systems/troupe.ts";
import { ITEM_BYTES, spread, type Tally, tallyOf } from "./sessions.ts";
import { warmUp } from "./throughput.ts";

const CALLERS = 64;
const BEFORE_MS = 1000;
const RETRY_MS = 20;
const GIVE_UP_MS = 30_000;

async function loseNode(
  troupe: Troupe,
  victim: number,
  signal: NodeJS.Signals,
  prefix: string,
  options: Options,
): Promise<Measurement> {
  const sessions = Array.from({ length: options.sizes.sessions }, (_, index) => tallyOf(prefix, index));
  const survivors = troupe.ports.filter((_, index) => index !== victim);
  /** As behind a load balancer, a caller whose request fails moves to a node that is up. */
  const moved = new Map<Connection, Connection>();
  let pauseMs = 0;
  let retries = 0;
  const operation: Operation = async (first, index) => {
    const session = sessions[index % sessions.length] as Tally;
    const call = { ...troupe.call("events", session, textOf(ITEM_BYTES)), idempotencyKey: `key-${index}` };
    const sentAt = performance.now();
    for (;;) {
      const { status, body } = await (moved.get(first) ?? first)
        .send(call)
        .catch((error) => ({ status: 503, body: String(error) }));
      if (status === 200) break;
      if (status !== 503 || performance.now() - sentAt > GIVE_UP_MS)
        throw new Error(`An event answered ${status}: ${body}`);
      if (!moved.has(first)) moved.set(first, new Connection(survivors[moved.size % survivors.length] ?? 0));
      retries++;
      await sleep(RETRY_MS);
    }
    pauseMs = Math.max(pauseMs, performance.now() - sentAt);
    session.acknowledged++;
  };
  const [timing] = await Promise.all([
    drive(troupe.ports, CALLERS, { seconds: BEFORE_MS / 1000 + options.seconds }, operation),
    sleep(BEFORE_MS).then(() => troupe.stopNode(victim, signal)),
  ]);
  for (const connection of moved.values()) connection.close();

  let lost = 0;
  let doubled = 0;
  const used = sessions.filter((session) => session.acknowledged > 0);
  await drive(survivors, 16, { operations: used.length }, async (connection, index) => {
    const session = used[index] as Tally;
    const surplus = (await troupe.count(connection, "events", session)) - session.acknowledged;
    lost += Math.max(0, -surplus);
    doubled += Math.max(0, surplus);
  });
  await troupe.startNodes();
  return { ...timing, callers: CALLERS, facts: { pauseMs, retries, lost, doubled } };
}

/** The pause is the longest that any event waited for its answer, retries included. */
export async function* failover(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  await warmUp(troupe, spread(troupe, "events", "warm", options.sizes.sessions).operation, options);
  for (const [variant, signal] of [
    ["killed", "SIGKILL"],
    ["drained", "SIGTERM"],
  ] as const) {
    const runs: Measurement[] = [];
    for (let run = 0; run < options.runs; run++) {
      runs.push(await loseNode(troupe, run % troupe.ports.length, signal, `${variant}${run}`, options));
    }
    const each = (fact: string): number[] => runs.map((run) => run.facts?.[fact] ?? Number.NaN);
    const worst = (fact: string): number => Math.max(...each(fact));
    const facts = {
      pauseMs: median(each("pauseMs")),
      worstPauseMs: worst("pauseMs"),
      lost: worst("lost"),
      doubled: worst("doubled"),
    };
    yield { ...medianOf(runs), variant, facts };
  }
}
