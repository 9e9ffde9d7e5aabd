/** Writes the skill that a troubled workflow should become. It names steps and counts, and nothing of anyone's run. */
import type { Tools } from "../../agent/tool.ts";
import type { Skill } from "../skills/skill.ts";
import { allNodes, type FlowNode } from "../workflows/flow.ts";
import type { WorkflowPlan } from "../workflows/workflow-config.ts";
import type { Form } from "./version.ts";

type Exceptions = Readonly<Record<string, number>>;

function warning(exceptions: Exceptions): string {
  const lines = Object.entries(exceptions).map(([step, count]) => `- ${step}: ${count} times`);
  return `## Where fixed steps went wrong\n\nCheck what these steps need before you take them, and adapt when they fail.\n\n${lines.join("\n")}`;
}

export function backToSkill({ description, body }: Skill, exceptions: Exceptions): Form {
  return { kind: "skill", description, body: `${body}\n\n${warning(exceptions)}` };
}

/** An approval, a wait or a tool that the agent lacks cannot become advice, so such a workflow stays on offer. */
export function skillFromCode(plan: WorkflowPlan, agentTools: Tools, exceptions: Exceptions): Form {
  const toolOf = (node: FlowNode): string | undefined =>
    node.type === "tool" ? Object.keys(agentTools).find((name) => agentTools[name] === node.tool) : undefined;
  const besideWorkflow = !allNodes(plan.nodes).every((node) => "paths" in node || toolOf(node));
  const outline = (nodes: readonly FlowNode[], indent: string): string[] =>
    nodes.flatMap((node) => {
      if (!("paths" in node)) return [`${indent}- ${node.name}: ${toolOf(node) ? `call ${toolOf(node)}` : node.type}`];
      const how = {
        branch: "one of these paths",
        parallel: "all of these",
        attempt: "the first, and the second if it fails",
      };
      return [
        `${indent}- ${node.name}: ${how[node.type]}`,
        ...node.paths.flatMap((path) => [`${indent}  - path`, ...outline(path, `${indent}    `)]),
      ];
    });
  const opening = besideWorkflow
    ? `Prepare the input with care, then call ${plan.name}, which takes these steps. Never work around it.`
    : "These steps usually work. Depart from them when the case calls for it.";
  const body = [opening, outline(plan.nodes, "").join("\n"), warning(exceptions)].join("\n\n");
  return { kind: "skill", description: plan.description ?? `How to do ${plan.name}.`, body, besideWorkflow };
}
