/** Indexes the sessions that were stored before their agent's attributes changed. A session does that as it wakes. */
import { assign } from "xstate";
import { z } from "zod";
import {
  type Address,
  adminService,
  defineEffect,
  defineSession,
  type Runtime,
  type SessionDefinition,
  sleep,
  systemCaller,
} from "../../agent/engine.ts";
import { prefixes, sessionOfKey } from "../../machines/index-keys.ts";
import { outlineOrNothing } from "../../runtime/lists.ts";
import { digest } from "../../store/packing.ts";

const SESSIONS_PER_STEP = 1_024;
const WOKEN_AT_ONCE = 32;
/** The search that begins a backfill waits this long for it, so that in a small store its answer is already whole. */
const FIRST_WAIT_MS = 3_000;

const progress = z.object({
  agent: z.string().default(""),
  names: z.array(z.string()).default([]),
  version: z.number().default(1),
  /** The last key that has been dealt with. */
  after: z.string().optional(),
});

const indexNext = defineEffect({
  effect: "read",
  input: progress,
  async run({ agent, names, version, after }, { runtime, address: { tenant }, signal }) {
    const admin = runtime.require(adminService);
    const keys = await admin.indexKeys(prefixes.byId(tenant, agent), after, SESSIONS_PER_STEP);
    const index = async (address: Address): Promise<void> => {
      const { head, origin } = (await outlineOrNothing(admin.reader(address))) ?? {};
      if (!head || origin?.fork) return;
      const { attributes } = head;
      if (!attributes || head.version < version || names.some((name) => !(name in attributes)))
        await admin.wake(address);
    };
    for (let at = 0; at < keys.length; at += WOKEN_AT_ONCE) {
      signal.throwIfAborted();
      await Promise.all(
        keys.slice(at, at + WOKEN_AT_ONCE).map((key) => index({ tenant, agent, session: sessionOfKey(key) })),
      );
    }
    return keys.length < SESSIONS_PER_STEP ? null : (keys.at(-1) as string);
  },
});

/** One walk over a tenant's sessions of one agent, for one set of attributes. */
export const backfill = defineSession({
  name: "_search-backfill",
  description: "Indexes sessions that were stored before their agent's attributes changed.",
  roles: {},
  state: progress,
  events: { begin: { from: [], data: progress } },
  effects: { indexNext },
  machine: (chart) =>
    chart({
      initial: "new",
      states: {
        new: { on: { begin: { target: "indexing", actions: assign(({ event }) => event.data) } } },
        indexing: {
          invoke: {
            src: "indexNext",
            input: ({ context }) => context,
            onDone: [
              { guard: ({ event }) => event.output === null, target: "done" },
              {
                target: "indexing",
                reenter: true,
                actions: assign({ after: ({ event }) => event.output ?? undefined }),
              },
            ],
            onError: "retrying",
          },
        },
        retrying: { after: { "1m": "indexing" } },
        done: { type: "final" },
      },
    }),
});

/** Whether every session of the tenant has the agent's attributes. The first search after a change sets that going. */
export async function isIndexed(runtime: Runtime, tenant: string, definition: SessionDefinition): Promise<boolean> {
  const { name: agent, root, attributes = {} } = definition;
  const names = Object.keys(attributes).sort();
  const address = { tenant, agent: backfill.name, session: `${agent}.${root.version}.${digest(names.join())}` };
  const stateNow = async (): Promise<unknown> => (await runtime.admin.peek(address))?.value;
  const state = await stateNow();
  if (state !== undefined) return state === "done";
  const begin = { type: "begin", data: { agent, names, version: root.version } };
  await runtime.send(systemCaller(tenant), address, begin, { key: "begin" });
  for (let waitedMs = 0, pauseMs = 5; waitedMs < FIRST_WAIT_MS; waitedMs += pauseMs, pauseMs *= 1.5) {
    await sleep(runtime.clock, pauseMs);
    if ((await stateNow()) === "done") return true;
  }
  return false;
}
