import { z } from "zod";
import type { Agent, LooseAgentConfig } from "../../agent/agent-config.ts";
import { adminService, DefinitionError, type Delivered, type Step } from "../../agent/engine.ts";
import type { Feature, ToolInvocation } from "../../agent/feature.ts";
import { memory } from "../../agent/run.ts";
import { stopCall, toolCalls } from "../../agent/tool-call.ts";
import { agentChanges, type Changes, changed, changeEvents, defineAgentChanges, removalsTopic } from "./changes.ts";
import { capabilitiesOfCall } from "./withheld.ts";

export interface CapabilityOptions<Role extends string = string> {
  /** Registered, but not offered until somebody adds them. */
  readonly off?: readonly string[];
  /** Who may add and remove them, beside operators. */
  readonly managers?: readonly Role[];
}

export interface Capabilities {
  readonly options: CapabilityOptions | undefined;
  /** Every capability that is known in advance. */
  registered(): string[];
}

const byFeature = new WeakMap<Feature, Capabilities>();

/** What can be added to this agent and removed from it. */
export function capabilitiesIn({ name, features }: Agent): Capabilities {
  const [found] = features.flatMap((feature) => byFeature.get(feature) ?? []);
  if (!found) throw new Error(`"${name}" was not made by defineAgent.`);
  return found;
}

const ownChanges = memory<Changes | undefined>("capabilities", undefined);
/** What was off when the model last replied, which is what its calls are held against. */
const lastOff = memory<readonly string[] | undefined>("capabilitiesOff", undefined);
const WAITING: readonly string[] = ["awaitingApproval", "queued"];

const gone = (capability: string): string => `The capability "${capability}" is not available to this agent now.`;

/** A session's own change wins over the agent's, and that over the code's default. */
export function offIn(options: CapabilityOptions | undefined, agent: Changes, session: Changes | undefined): string[] {
  const all = { ...Object.fromEntries((options?.off ?? []).map((name) => [name, false])), ...agent, ...session };
  return Object.keys(all).filter((name) => !all[name]);
}

/**
 * Any session's capabilities can be changed, which costs nothing until they are. Changes to the whole agent take a
 * read per turn and per call, so only an agent with `options` has them. `groups` are its skills and MCP servers.
 */
export function capabilitiesFeature(
  { name: agentName }: LooseAgentConfig,
  options: CapabilityOptions | undefined,
  groups: readonly string[],
): Feature {
  let agent: Agent;
  const registered = (): string[] => [...Object.keys(agent.tools), ...groups];
  const known = (name: string): boolean =>
    registered().includes(name) || agent.features.some((feature) => feature.findTool?.(name));
  const managers = (options?.managers ?? []).filter((role) => role !== "operator");
  const topic = removalsTopic(agentName);

  function change(step: Step, { data }: Delivered, on: boolean): void {
    const { name } = data as { name: string };
    ownChanges.set(step, changed(step, ownChanges.get(step) ?? {}, name, on, known));
    if (!on) stopCalls(step, name);
  }

  const feature: Feature = {
    name: "capabilities",
    events: changeEvents([...managers, "operator"]),
    built(finished) {
      agent = finished;
      const stranger = options?.off?.find((name) => !known(name));
      if (stranger !== undefined)
        throw new DefinitionError(`Agent "${agentName}": \`capabilities.off\` has "${stranger}", which it lacks.`);
    },
    on: {
      addCapability: (step, event) => change(step, event, true),
      removeCapability: (step, event) => change(step, event, false),
    },
    beforeTurn: (step) => ownChanges.get(step),
    aroundTurn(turn, next) {
      const own = turn.carried.capabilities as Changes | undefined;
      if (!own && !options) return next(turn);
      const { runtime, address } = turn.context;
      return Promise.resolve(options ? agentChanges(runtime, address.tenant, agentName) : {}).then((changes) => {
        const off = offIn(options, changes, own);
        if (off.length === 0) return next(turn);
        turn.notes.capabilities = { off };
        return next({ ...turn, tools: turn.tools.filter(({ name }) => !off.includes(name)) });
      });
    },
    afterTurn(step, _, note) {
      const off = (note as { off: string[] } | undefined)?.off;
      if (off || lastOff.get(step)) lastOff.set(step, off);
    },
    gate(step, { name, input }) {
      const own = ownChanges.get(step);
      const off = lastOff.get(step);
      if (!own && !off) return undefined;
      const lacking = capabilitiesOfCall(name, input).find((needed) => !(own?.[needed] ?? !off?.includes(needed)));
      return lacking === undefined ? undefined : { deny: gone(lacking) };
    },
  };
  byFeature.set(feature, { options, registered });
  if (!options) return feature;

  const managed: Feature = {
    ...feature,
    events: { ...feature.events, capabilityRemoved: { from: [], data: z.object({ name: z.string() }) } },
    extensions: [
      { name: `troupe.capabilities:${agentName}`, sessions: [defineAgentChanges(agentName, managers, known)] },
    ],
    on: {
      ...feature.on,
      capabilityRemoved(step, { data }) {
        const { name } = data as { name: string };
        if (!ownChanges.get(step)?.[name]) stopCalls(step, name);
      },
    },
    onItems(step, changes) {
      const moved = changes.some(
        ({ item, before }) =>
          item.kind === "toolCall" && WAITING.includes(item.state) !== WAITING.includes(before?.state ?? ""),
      );
      if (!moved) return;
      if (step.open(toolCalls).some(({ state }) => WAITING.includes(state))) step.subscribe(topic, { since: "now" });
      else step.unsubscribe(topic);
    },
    // The topic ends waiting calls promptly; this catches a removal that is still on its way.
    precondition: (call) => lackOf(agent, call),
  };
  byFeature.set(managed, { options, registered });
  return managed;
}

/** Says, from what is stored now, why a call in one of the agent's sessions may not run. */
export async function lackOf(
  agent: Agent,
  { name, input, context: { runtime, address } }: ToolInvocation,
): Promise<string | undefined> {
  const { options } = capabilitiesIn(agent);
  const [changes, session] = await Promise.all([
    options ? agentChanges(runtime, address.tenant, agent.name) : {},
    runtime.require(adminService).peek(address),
  ]);
  const needs = capabilitiesOfCall(name, input);
  const lacking = offIn(options, changes, ownChanges.read(session?.state ?? {})).find((off) => needs.includes(off));
  return lacking === undefined ? undefined : gone(lacking);
}

/** A call that has started is left to finish: its outcome is a fact either way. */
function stopCalls(step: Step, capability: string): void {
  for (const { id, data } of step.open(toolCalls)) {
    if (data.started || !capabilitiesOfCall(data.tool, data.input).includes(capability)) continue;
    stopCall(step, id, gone(capability));
  }
}
