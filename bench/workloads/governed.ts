import { drive } from "../load/callers.ts";
import { Connection, succeed } from "../load/connection.ts";
import { signToken } from "../load/users.ts";
import { inTurn } from "../machine/floor.ts";
import type { Options } from "../options.ts";
import type { Measurement } from "../results.ts";
import type { Troupe } from "../systems/troupe.ts";
import { spread, verify } from "./sessions.ts";
import { measure, warmUp } from "./throughput.ts";

const CALLERS = 200;
const TURNS_WEIGHED_PER_SESSION = 4;

/** `turns` with a `once` tool. The variant `governed` adds a policy, two budgets and notifications to `plain`. */
export async function* governed(troupe: Troupe, options: Options, variant?: string): AsyncGenerator<Measurement> {
  const { sessions } = options.sizes;
  const callers = Math.min(CALLERS, sessions);
  const timed = spread(troupe, "turns", "timed", sessions);
  await inTurn(() => warmUp(troupe, timed.operation, options));
  const measurement = await measure(troupe, callers, timed.operation, options);
  const storedBytesEach = await inTurn(async () => {
    // The embedded store has a true size only while it is closed, so the bytes come from turns of their own.
    const weighed = spread(troupe, "turns", "weighed", sessions);
    const operations = sessions * TURNS_WEIGHED_PER_SESSION;
    const before = await troupe.restart();
    await drive(troupe.ports, callers, { operations }, weighed.operation);
    const after = await troupe.restart();
    const all = [...timed.all, ...weighed.all];
    await verify(troupe, "turns", all);
    const turns = all.reduce((total, { acknowledged }) => total + acknowledged, 0);
    if (variant === "governed") await checkBudget(troupe, turns);
    return (after - before) / operations;
  });
  yield { ...measurement, variant, facts: { storedBytesEach } };
}

/** Fails unless the tenant's budget has counted both model calls of every turn. A run over midnight has two budgets. */
async function checkBudget(troupe: Troupe, turns: number): Promise<void> {
  const connection = new Connection(troupe.ports[0] ?? 0);
  const call = { method: "GET", path: "/v1/budgets", token: await signToken("bench", "operator") } as const;
  const body = await succeed(connection, call).finally(() => connection.close());
  const budgets: { id: string; spent: { turns: number } }[] = JSON.parse(body).budgets;
  const counted = budgets.reduce((total, { id, spent }) => total + (id.startsWith("tenant.") ? spent.turns : 0), 0);
  if (counted !== 2 * turns) throw new Error(`The tenant's budget counted ${counted} model calls of ${2 * turns}`);
}
