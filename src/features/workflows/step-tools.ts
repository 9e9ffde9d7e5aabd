/** Every step that acts or asks for approval is a call of a tool, so that it passes the same gate as a model's call. */
import { z } from "zod";
import { partyOf } from "../../agent/delegation/delegates.ts";
import { type Delegation, isWrapped } from "../../agent/delegation/delegation.ts";
import { type Tool, type Tools, tool } from "../../agent/tool.ts";
import type { FlowNode, Leaf } from "./flow.ts";

type Nodes = ReadonlyMap<string, FlowNode>;

/** Unlike a model, a step may hand a child that declares no input nothing at all. */
const OPTIONAL_TASK = z.looseObject({ task: z.string().optional() });

/** The name under which policy, switches and people know the step's call. */
export function toolNameOf(node: Leaf, nodes: Nodes): string {
  if (node.type !== "agent") return (node.type === "tool" && node.toolName) || node.name;
  const taken = [...nodes.values()].some(
    (other) => (other.type === "tool" || other.type === "approval") && toolNameOf(other, nodes) === node.agent.name,
  );
  return taken ? node.name : node.agent.name;
}

/** An approval step is a call that does nothing, so it gets all that a tool's approval has. */
export function toolOf(node: Leaf & { type: "tool" | "approval" }): Tool {
  if (node.type === "tool")
    return node.timeout !== undefined && node.tool.run ? { ...node.tool, timeout: node.timeout } : node.tool;
  return tool({
    description: node.name,
    input: z.looseObject({}),
    approval: node.rule,
    purpose: "record",
    apply: () => undefined,
  });
}

export function agentStepTools(nodes: Nodes, delegation: Delegation): Tools {
  const entries = [...nodes.values()].flatMap((node): [string, Tool][] => {
    if (node.type !== "agent") return [];
    const name = toolNameOf(node, nodes);
    return [[name, delegation.tool({ party: partyOf(node.agent, node.name) }, name, OPTIONAL_TASK)]];
  });
  return Object.fromEntries(entries);
}

/** What the step's `input` returned, as the input of its tool. */
export function agentStepInput({ agent }: Leaf & { type: "agent" }, given: unknown): unknown {
  return isWrapped(agent.input) ? { input: given } : given;
}
