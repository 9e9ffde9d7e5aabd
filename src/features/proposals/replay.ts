import { isDeepStrictEqual } from "node:util";
import type { WorkflowPlan } from "../workflows/workflow-config.ts";
import { type Derived, judgementOf, type Trace } from "./derive.ts";

/**
 * Whether a workflow, fed a recorded run's results, would have made that run's calls. It runs nothing. The
 * workflow's inputs and the model's judgements are taken from the record, so it is the mappings that are checked.
 */
export function replays(plan: WorkflowPlan, { steps: derived, inputs }: Derived, { calls, request }: Trace): boolean {
  const nodes = plan.nodes.filter((node) => node.type === "tool");
  const fields = Object.entries(inputs).map(([key, { step, field }]) => [key, calls[step]?.input[field]]);
  const input = { request, fields: Object.fromEntries(fields) };
  const steps: Record<string, unknown> = {};
  return (
    nodes.length === calls.length &&
    nodes.every((node, at) => {
      const call = calls[at];
      const judged = derived[at]?.judged.map((field) => [field, call?.input[field]]) ?? [];
      steps[judgementOf(node.name)] = { fields: Object.fromEntries(judged) };
      const made = node.input?.({ input, steps });
      steps[node.name] = call?.output;
      return node.toolName === call?.tool && isDeepStrictEqual(made, call?.input);
    })
  );
}
