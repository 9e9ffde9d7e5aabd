/** What operators have switched off. Each tenant's switches are one session, whose journal is their history. */
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { isAgent } from "../../agent/agent-config.ts";
import {
  type Address,
  BUILT_IN_ROLES,
  type Caller,
  defineSession,
  Problem,
  type Runtime,
  type Service,
  systemCaller,
} from "../../agent/engine.ts";
import { isWorkflow } from "../workflows/workflow-config.ts";

export const SWITCHES = "_switches";
const MAX_SWITCHES = 1_000;
/** How old a node's copy may be when the bus has lost the news of a change. */
const FRESH_MS = 1_000;

const target = z.object({
  agent: z.string().min(1).max(64),
  /** Left out for the whole agent. */
  capability: z
    .string()
    .regex(/^[\w-]{1,64}$/)
    .optional(),
});

export const switchChange = target.extend({ on: z.boolean(), reason: z.string().max(500).optional() });
const switchedOff = target.extend({ reason: z.string().optional(), by: z.string(), at: z.number() });

export type SwitchChange = z.input<typeof switchChange>;
export type SwitchedOff = z.output<typeof switchedOff>;

/** Sessions that an agent's switch has paused listen here. */
export const releaseTopic = (agent: string): string => `${SWITCHES}:${agent}`;
export const RELEASED = "switch.released";

export const switchesSession = defineSession({
  name: SWITCHES,
  description: "The agents and capabilities that are switched off.",
  roles: {},
  state: z.object({ off: z.array(switchedOff).default([]) }),
  events: { set: { from: ["operator"], data: switchChange } },
  on: {
    set(step, { data: { on, agent, capability, reason }, sender }) {
      const others = step.state.off.filter((entry) => entry.agent !== agent || entry.capability !== capability);
      if (!on && others.length >= MAX_SWITCHES) step.refuse(`${MAX_SWITCHES} switches are already off.`, "too_large");
      const off = on ? others : [...others, { agent, capability, reason, by: sender.sub, at: step.now }];
      step.setState({ off });
      step.reply(off);
      if (on && capability === undefined)
        step.send({ topic: releaseTopic(agent) }, { type: RELEASED }, { as: systemCaller(step.address.tenant) });
    },
  },
  views: { operator: ({ data }) => data },
});

const addressIn = (tenant: string): Address => ({ tenant, agent: SWITCHES, session: "all" });

/** A node's copy of the switches, so that a turn or a call reads no store. */
export class SwitchBoard {
  readonly #runtime: Runtime;
  readonly #copies = new LRUCache<string, { readonly at: number; readonly off: Promise<readonly SwitchedOff[]> }>({
    max: 10_000,
  });

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  off(tenant: string): Promise<readonly SwitchedOff[]> {
    const now = this.#runtime.clock.now();
    const copy = this.#copies.get(tenant);
    if (copy && Math.abs(now - copy.at) < FRESH_MS) return copy.off;
    const off = readSwitches(this.#runtime, tenant);
    this.#copies.set(tenant, { at: now, off });
    off.catch(() => this.forget(tenant));
    return off;
  }

  forget(tenant: string): void {
    this.#copies.delete(tenant);
  }
}

export const switchBoard: Service<SwitchBoard> = { name: "switches" };

/** Switches an agent or one of its capabilities, for the caller's tenant on every node. Returns all that is off. */
export async function setSwitch(
  runtime: Runtime,
  caller: Caller,
  change: SwitchChange,
  { key }: { readonly key?: string } = {},
): Promise<SwitchedOff[]> {
  const { tenant } = caller;
  if (!caller.system && !caller.roles.includes("operator"))
    throw new Problem("forbidden", "Only operators can use switches.");
  if (!change.on) await checkTarget(runtime, tenant, change);
  await runtime.start(systemCaller(tenant), addressIn(tenant));
  await runtime.send(caller, addressIn(tenant), { type: "set", data: change }, { key });
  runtime.use(switchBoard)?.forget(tenant);
  return [...(await readSwitches(runtime, tenant))];
}

export async function listSwitches(runtime: Runtime, caller: Caller): Promise<readonly SwitchedOff[]> {
  if (!caller.system && !caller.roles.some((role) => BUILT_IN_ROLES.includes(role)))
    throw new Problem("forbidden", "Only operators and auditors can see the switches.");
  return readSwitches(runtime, caller.tenant);
}

async function readSwitches(runtime: Runtime, tenant: string): Promise<readonly SwitchedOff[]> {
  return ((await runtime.admin.peek(addressIn(tenant)))?.state as { off: SwitchedOff[] } | undefined)?.off ?? [];
}

/** A mistyped name would look like a switch that is off, and stop nothing. */
async function checkTarget(runtime: Runtime, tenant: string, { agent, capability }: SwitchChange): Promise<void> {
  const definition = await runtime.definitionOf({ tenant, agent, session: "" });
  if (!definition.events.has(RELEASED))
    throw new Problem("invalid_request", `"${agent}" has neither a model nor tools to switch off.`);
  const tools = isWorkflow(definition) || isAgent(definition) ? definition.tools : undefined;
  if (capability === undefined || !tools || Object.hasOwn(tools, capability)) return;
  if (isAgent(definition) && definition.features.some((feature) => feature.findTool?.(capability))) return;
  const known = Object.keys(tools).join(", ");
  throw new Problem("invalid_request", `"${agent}" has no capability "${capability}". It has: ${known}.`);
}
