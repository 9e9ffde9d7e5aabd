import { drive, timingOf } from "../load/callers.ts";
import { Connection, succeed } from "../load/connection.ts";
import { sessionOf, signToken } from "../load/users.ts";
import { until } from "../machine/programs.ts";
import { meter } from "../machine/usage.ts";
import type { Options } from "../options.ts";
import type { Measurement } from "../results.ts";
import type { Troupe } from "../systems/troupe.ts";
import { eventCall, viewOf } from "../systems/troupe-calls.ts";

const SAMPLED = 1000;
const DRAIN_LIMIT_MS = 300_000;

/** The latencies are how late the timers fired. The rate counts from the first deadline until the last is stored. */
export async function* timers(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const count = options.sizes.timers;
  const set = (prefix: string, operations: number, dueAt: number) =>
    drive(troupe.ports, 256, { operations }, (connection, index) => {
      const at = dueAt + Math.floor((index * 1000) / operations);
      return succeed(connection, eventCall("reminder", sessionOf(prefix, index), { type: "remind", data: { at } }));
    });
  const token = await signToken("onlooker", "staff");
  const connection = new Connection(troupe.ports[0] ?? 0);
  // The list wakes no session. Reading a session would fire its timer.
  const noneWaits = async (): Promise<boolean> => {
    const path = "/v1/lists/reminders?limit=1";
    return JSON.parse(await succeed(connection, { method: "GET", path, token })).entries.length === 0;
  };

  // The trial's timers fire while it runs, so its rate errs on the slow side.
  const trial = await set("trial", Math.ceil(count / 10), Date.now());
  await until("the trial's timers", noneWaits, DRAIN_LIMIT_MS);
  const dueAt = Math.ceil(Date.now() + (count / trial.perSecond) * 1100 + 2000);
  await set("timer", count, dueAt);
  if (Date.now() > dueAt) throw new Error("The timers came due before all were set. The machine is too unsteady.");
  if (await noneWaits()) throw new Error("The list of reminders is empty before their deadline");
  await until("the deadline", () => Date.now() >= dueAt, Number.POSITIVE_INFINITY);
  const cost = meter(troupe.parts);
  await until("every timer", noneWaits, DRAIN_LIMIT_MS);
  const allFiredMs = Date.now() - dueAt;
  const used = cost(count);
  connection.close();

  const lateMs: number[] = [];
  const operations = Math.min(count, SAMPLED);
  await drive(troupe.ports, 16, { operations }, async (reader, index) => {
    const session = sessionOf("timer", Math.floor((index * count) / operations));
    const late = (await viewOf(reader, "reminder", session)).view?.lateMs;
    if (late === undefined || late < 0 || late > allFiredMs) {
      throw new Error(`The timer of ${session.id} fired early, or not until its session was read`);
    }
    lateMs.push(late);
  });
  yield {
    ...timingOf(lateMs, allFiredMs),
    perSecond: (count * 1000) / allFiredMs,
    callers: 0,
    ...used,
    facts: { timers: count, allFiredMs },
  };
}
