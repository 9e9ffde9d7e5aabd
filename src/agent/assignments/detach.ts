import {
  type Address,
  type EventInput,
  Problem,
  type Runtime,
  type SessionRef,
  sleep,
  systemCaller,
} from "../engine.ts";
import { post } from "./assignment.ts";
import { type Footprint, footprintOf } from "./doubts.ts";

const STOP_WAITS_MS = [25, 50, 100, 200, 400, 800, 1_600];

/**
 * Prepares a session for erasure: stops its work, and tells its parent or its schedule, which would otherwise wait for
 * ever. It throws for a sub-agent with an action in doubt, since nobody could then decide that outcome, and the parent
 * could never know whether the action may be taken again.
 */
export async function detach(runtime: Runtime, address: Address): Promise<void> {
  const stored = await runtime.admin.peek(address);
  if (!stored) return;
  const send = (to: SessionRef, event: EventInput): Promise<unknown> =>
    runtime.send(systemCaller(address.tenant), to, event).catch((error: unknown) => {
      // A session that has ended, is gone or cannot be loaded has nothing to stop.
      if (!(error instanceof Problem) || error.retryable) throw error;
    });
  const { current, answered, lineage } = post.read(stored.state) ?? {};
  const { id, replyTo } = current ?? answered ?? {};
  const { item, ...sender } = replyTo ?? { agent: "", session: "" };
  const waitedFor = replyTo && (await runtime.admin.peek({ ...sender, tenant: address.tenant })) !== undefined;
  if (runtime.definitions.get(address.agent)?.kinds.has("delegation") || current)
    await send(address, { type: "cancel" });
  if (!waitedFor) return;
  const { doubts, acted } = lineage ? await footprintOnceStopped(runtime, address) : ({} as Footprint);
  if (doubts) {
    const { tool = "an action", agent } = doubts[0] ?? {};
    const remedy = "Resolve it first, or erase the session at the top of this tree.";
    throw new Problem(
      "not_possible",
      `The work was stopped, but the outcome of ${tool} by ${agent} is not known. ${remedy}`,
    );
  }
  // The session's own report may still be in its outbox, which is about to be erased.
  await send(sender, { type: "work.ended", item, data: { id, outcome: "cancelled", acted } });
}

/** Gives the sessions below a moment to say what they had started. */
async function footprintOnceStopped(runtime: Runtime, address: Address): Promise<Footprint> {
  for (let tries = 0; ; tries++) {
    const footprint = footprintOf((await runtime.admin.peek(address))?.state ?? {});
    const waitMs = STOP_WAITS_MS[tries];
    if (waitMs === undefined || !footprint.doubts?.some(({ item }) => item === undefined)) return footprint;
    await sleep(runtime.clock, waitMs);
  }
}
