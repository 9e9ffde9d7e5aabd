import type { WorkflowDescription } from "../workflows/description.ts";
import type { Version } from "./version.ts";

/**
 * An accepted workflow as a file for the app's own repository: JSON for `workflowFromJson`, or a module that builds it.
 * Undefined if the version is a skill.
 */
export function exportWorkflow({ method, form }: Version, format: "json" | "code"): string | undefined {
  if (form.kind !== "workflow") return undefined;
  const name = method
    .replace(/[^\w-]/g, "_")
    .replace(/^(?![A-Za-z])/, "run_")
    .slice(0, 63);
  const description: WorkflowDescription = { name, ...form.workflow, input: { ...form.parameters } };
  let judged = false;
  // The runtime's own agent for judgement steps is not one that an app can name.
  const json = JSON.stringify(
    description,
    (key, value) => {
      if (key !== "agent" || typeof value !== "string" || !value.startsWith("_judge-")) return value;
      judged = true;
      return "judge";
    },
    2,
  );
  if (format === "json") return json;
  const [types, more, agents] = judged
    ? ["type Agent, type Tools", ', judge: Agent<"judge">', ", agents: [judge]"]
    : ["type Tools", "", ""];
  return [
    `import { ${types}, workflowFromJson } from "troupe-runtime";`,
    "",
    `const description = ${json};`,
    "",
    ...(judged
      ? [
          "/** `judge` takes any object, and its result is `{ fields }` with the fields that its input's `write` names. */",
        ]
      : []),
    `export default (tools: Tools${more}) => workflowFromJson(description, { tools${agents} });`,
  ].join("\n");
}
