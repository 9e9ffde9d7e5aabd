import { sleep } from "../actors/clock.ts";
import type { Grant } from "../actors/commands.ts";
import type { NodeContext } from "../actors/node.ts";
import { type Backoff, backoffMs } from "../machines/backoff.ts";
import { Problem } from "../machines/problem.ts";

/** With the waits between them, ten minutes or more. */
const TRIES = 800;
const BETWEEN_TRIES: Backoff = { firstMs: 50, maxMs: 1_000 };

/** Repeats a worker's request to an effect's owner while it may yet succeed. Resolves with undefined when it gives up. */
export async function deliver<T>(
  worker: { readonly node: NodeContext; readonly halted: boolean },
  { session, effect }: Grant,
  request: () => Promise<T>,
): Promise<T | undefined> {
  const { clock, logger } = worker.node;
  for (let tries = 1; tries <= TRIES && !worker.halted; tries++) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof Problem) || error.status < 429) break;
      await sleep(clock, backoffMs(tries, BETWEEN_TRIES, session));
    }
  }
  if (!worker.halted) logger.warn({ session, effect: effect.id }, "An effect's owner was not reached");
  return undefined;
}
