/** The tools of a definition, whether it is an agent's or a workflow's. */
import { isAgent } from "../../agent/agent-config.ts";
import type { Tool, Tools } from "../../agent/tool.ts";
import { isWorkflow } from "../../features/workflows/workflow-config.ts";
import type { SessionDefinition } from "../../machines/session.ts";

/** Those that are known before a session runs. */
export function toolsOf(definition: SessionDefinition): Tools {
  return (isWorkflow(definition) ? definition.config.tools : isAgent(definition) ? definition.tools : undefined) ?? {};
}

export function findTool(definition: SessionDefinition, name: string): Tool | undefined {
  const known = toolsOf(definition);
  if (Object.hasOwn(known, name)) return known[name];
  const features = isAgent(definition) ? definition.features : [];
  return features.map((feature) => feature.findTool?.(name)).find((tool) => tool !== undefined);
}
