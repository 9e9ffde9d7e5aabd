/** A child that is waited for is a call in flight, so a wait for its parent to settle follows it. */
import { type Address, type Runtime, SETTLE_MS, type SessionView, systemCaller } from "../engine.ts";
import { awaitedItems } from "../run.ts";
import type { DelegationData } from "./delegation-item.ts";

/**
 * `own` waits for the session alone. Parents and children send to one another with `awaited`, so a session is settled
 * only once its news has arrived. Each round therefore ends on a commit, and none has to sleep.
 */
export async function settleTree(
  runtime: Runtime,
  address: Address,
  own: () => Promise<SessionView>,
): Promise<SessionView> {
  if (runtime.definitions.get(address.agent)?.kinds.has("delegation") === false) return own();
  const deadline = runtime.clock.now() + SETTLE_MS;
  for (;;) {
    const view = await own();
    if (view.settled === false) return view;
    const { seq, children } = await awaitedChildren(runtime, address);
    const settled = await Promise.all(children.map((child) => settleChild(runtime, child)));
    const latest = children.length === 0 ? seq : (await runtime.admin.peek(address))?.seq;
    // Otherwise a child has reported in the meantime, and the parent has moved on.
    if (settled.every(Boolean) && latest === view.seq) return view;
    if (runtime.clock.now() >= deadline) return { ...view, settled: false };
  }
}

async function settleChild(runtime: Runtime, child: Address): Promise<boolean> {
  // Its parent's sends have arrived, so a child that is missing was erased.
  if (!(await runtime.admin.peek(child))) return true;
  return (await runtime.settled(systemCaller(child.tenant), child, { limit: 0 })).settled !== false;
}

async function awaitedChildren(runtime: Runtime, address: Address): Promise<{ seq?: number; children: Address[] }> {
  const { seq, state = {}, items = [] } = (await runtime.admin.peek(address, { open: "delegation" })) ?? {};
  // Only an agent can stop waiting for a child. A workflow waits for all of them.
  const skips = (await runtime.admin.definitionOf(address)).events.has("skip");
  const awaited = items.filter((item) => item.state === "running" && (!skips || awaitedItems(state).includes(item.id)));
  return { seq, children: awaited.map(({ data }) => ({ ...(data as DelegationData).child, tenant: address.tenant })) };
}
