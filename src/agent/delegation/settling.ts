/** A child that is waited for is a call in flight, so a wait for its parent to settle follows it. */
import {
  type Address,
  type ItemRecord,
  type Runtime,
  SETTLE_MS,
  type SessionView,
  sleep,
  systemCaller,
} from "../../engine.ts";
import { loop } from "../run.ts";
import type { DelegationData } from "./delegation-item.ts";

const LOOK_EVERY_MS = 10;

export function settleTree(runtime: Runtime, address: Address, own: () => Promise<SessionView>): Promise<SessionView> {
  return runtime.definitions.get(address.agent)?.kinds.has("delegation") === false
    ? own()
    : follow(runtime, address, own);
}

async function follow(runtime: Runtime, address: Address, own: () => Promise<SessionView>): Promise<SessionView> {
  const { clock } = runtime;
  const deadline = clock.now() + SETTLE_MS;
  for (;;) {
    const view = await own();
    if (view.settled === false) return view;
    const { sending, children } = await workOf(runtime, address);
    const rests = sending ? [false] : await Promise.all(children.map((child) => isAtRest(runtime, child)));
    // Whatever a child reported in the meantime has moved the parent on.
    if (rests.every(Boolean) && (await runtime.admin.peek(address))?.seq === view.seq) return view;
    if (clock.now() >= deadline) return { ...view, settled: false };
    await sleep(clock, LOOK_EVERY_MS);
  }
}

async function isAtRest(runtime: Runtime, child: Address): Promise<boolean> {
  // Its parent's outbox is empty, so one that is missing was erased.
  if (!(await runtime.admin.peek(child))) return true;
  const { settled } = await runtime.settled(systemCaller(child.tenant), child, { limit: 0 });
  return settled !== false && !(await workOf(runtime, child)).sending;
}

/** Whether a session has a word for its parent or a child on the way, and the children that it waits for. */
async function workOf(runtime: Runtime, address: Address): Promise<{ sending: boolean; children: Address[] }> {
  const reader = runtime.admin.reader(address);
  const [{ records }, stored] = await Promise.all([reader.hot(), reader.outline()]);
  // A held import sends nothing, so there is nothing to wait for.
  if (stored?.origin.held) return { sending: false, children: [] };
  const open = [...(await reader.parse(new Map([...records].filter(([name]) => /^[is]\d+$/.test(name))))).values()];
  const { holds } = loop.read(stored?.head.root.data ?? {});
  const children = (open as ItemRecord[]).flatMap(({ id, kind, data, value }) => {
    const waited =
      kind === "delegation" && value === "running" && !(data as DelegationData).background && !holds?.[id]?.skipped;
    return waited ? [{ ...(data as DelegationData).child, tenant: address.tenant }] : [];
  });
  const sending = (open as { event?: { type: string } }[]).some(({ event }) => event?.type.startsWith("work."));
  return { sending, children };
}
