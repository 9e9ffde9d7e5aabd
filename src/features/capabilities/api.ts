import { type Agent, isAgent } from "../../agent/agent-config.ts";
import { type Caller, Problem, type Receipt, type Runtime, systemCaller } from "../../agent/engine.ts";
import { agentCapabilities, agentChanges } from "./changes.ts";
import { capabilitiesIn, offIn } from "./feature.ts";

export interface AgentCapabilities {
  list(): Promise<{ name: string; on: boolean }[]>;
  set(name: string, on: boolean): Promise<Receipt>;
}

export function agentNamed(runtime: Runtime, name: string): Agent {
  const definition = runtime.definitions.get(name);
  if (!definition || !isAgent(definition)) throw new Problem("not_found", "There is no such agent.");
  return definition;
}

/** An agent's capabilities in the caller's tenant. One session's are changed by sending it an event. */
export function capabilitiesOf(runtime: Runtime, caller: Caller, agent: string): AgentCapabilities {
  const { options, registered } = capabilitiesIn(agentNamed(runtime, agent));
  const allow = (roles: readonly string[]): void => {
    if (!caller.system && ![...roles, ...(options?.managers ?? [])].some((role) => caller.roles.includes(role)))
      throw new Problem("forbidden", "None of your roles manages this agent's capabilities.");
  };
  return {
    async list() {
      allow(["operator", "auditor"]);
      const changes = options ? await agentChanges(runtime, caller.tenant, agent) : {};
      const off = offIn(options, changes, undefined);
      const names = new Set([...registered(), ...off, ...Object.keys(changes)]);
      return [...names].map((name) => ({ name, on: !off.includes(name) }));
    },
    async set(name, on) {
      allow(["operator"]);
      if (!options)
        throw new Problem("not_possible", `Give "${agent}" the option \`capabilities: {}\` to change it as a whole.`);
      await runtime.start(systemCaller(caller.tenant), agentCapabilities(agent));
      const type = on ? "addCapability" : "removeCapability";
      return runtime.send(caller, agentCapabilities(agent), { type, data: { name } });
    },
  };
}
