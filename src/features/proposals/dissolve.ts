/** Writes the skill that a troubled workflow should become: its steps as instructions, and what went wrong at them. */
import type { Tool } from "../../agent/tool.ts";
import type { Failure, FlowNode, Leaf } from "../workflows/flow.ts";
import { allNodes } from "../workflows/flow.ts";
import type { WorkflowPlan } from "../workflows/workflow-config.ts";
import { USUAL_STOP } from "./trace.ts";
import type { SkillEvidence, SkillForm } from "./version.ts";

const MAX_CAUSE_CHARS = 300;
const MAX_SOURCE_CHARS = 400;
/** A person's decision is no fault of the workflow's. */
const DECISIONS = ["rejected", "expired", "invalidated", "cancelled"];

/** The step at which a run failed or was handed back, and why. */
export interface Exception {
  readonly exception?: string;
  readonly cause?: string;
  readonly handedBack?: boolean;
}

/** Undefined if a person ended the run, which says nothing of the workflow. */
export function exceptionOf(failure: Failure | undefined): Exception | undefined {
  if (!failure) return {};
  const { step, code, message } = failure;
  if (DECISIONS.includes(code)) return undefined;
  if (code === "guard" && step.endsWith(USUAL_STOP)) return {};
  const cause = code === "guard" ? message : withoutParticulars(message);
  return { exception: step, cause: cause.slice(0, MAX_CAUSE_CHARS), handedBack: code === "guard" };
}

/** A skill is read in everyone's sessions, so names, ids, amounts, addresses and quotations are left out. */
function withoutParticulars(message: string): string {
  return message
    .slice(0, 4 * MAX_CAUSE_CHARS)
    .replace(/\s+/g, " ")
    .replace(/"[^"]*"|(?<!\p{L})'[^']*'|[[{].*[\]}]/gu, "…")
    .replace(/(?<!(?:HTTP|status) )(?<!\S)\S*[\d@/]\S*?(?=[.,;:!?]?(?: |$))/g, "…")
    .replace(/(?<!^|[.!?] )(?<!\p{L})\p{Lu}\p{Ll}[\p{L}-]*|\p{Lu}\p{Ll}+(?= \p{Lu}\p{Ll})/gu, "…")
    .replace(/…( …)+/g, "…");
}

function troubles(
  { exceptions, causes }: SkillEvidence,
  plan: WorkflowPlan,
  nameOf: (tool: Tool) => string | undefined,
): string {
  const lines = Object.entries(exceptions).flatMap(([step, count]) => {
    const node = allNodes(plan.nodes).find(({ name }) => name === step);
    const tool = node?.type === "tool" ? nameOf(node.tool) : undefined;
    const where =
      node?.type === "guard"
        ? "A case differed from the usual"
        : tool
          ? `The call of ${tool} failed`
          : `The step ${step} failed`;
    return [
      `- ${where} ${count === 1 ? "once" : `${count} times`}:`,
      ...(causes[step] ?? []).map((cause) => `  - ${cause}`),
    ];
  });
  return `## What went wrong with fixed steps\n\nCheck for these before you act, and adapt when you meet one.\n\n${lines.join("\n")}`;
}

export interface Dissolving {
  readonly plan: WorkflowPlan;
  readonly evidence: SkillEvidence;
  /** The skill that the workflow came from, if any. */
  readonly skill?: Pick<SkillForm, "description" | "body">;
  /** The name under which the agent has a tool itself. */
  nameOf(tool: Tool): string | undefined;
  /** Whether the workflow is in the agent's code, and so can stay on offer. */
  readonly inCode: boolean;
}

export function dissolve({ plan, evidence, skill, nameOf, inCode }: Dissolving): SkillForm {
  const wentWrong = troubles(evidence, plan, nameOf);
  if (skill) return { kind: "skill", description: skill.description, body: `${skill.body}\n\n${wentWrong}` };
  // An approval, a wait or a tool that the agent lacks cannot become advice.
  const besideWorkflow =
    inCode && !allNodes(plan.nodes).every((node) => "paths" in node || (node.type === "tool" && nameOf(node.tool)));
  const opening = besideWorkflow
    ? `Prepare the input with care, then call ${plan.name}, which takes these steps. Never work around it.`
    : "Take these steps yourself. They usually work, so depart from them only when the case calls for it.";
  const legend = "Below, `input` is what you were asked for, and `steps.NAME` is the result of the step of that name.";
  const body = [opening, legend, outline(plan.nodes, "", nameOf).join("\n"), wentWrong].join("\n\n");
  return { kind: "skill", description: plan.description ?? `How to do ${plan.name}.`, body, besideWorkflow };
}

function outline(nodes: readonly FlowNode[], indent: string, nameOf: Dissolving["nameOf"]): string[] {
  return nodes
    .filter(({ type }) => type !== "guard")
    .flatMap((node, at) => {
      const start = `${indent}${at + 1}. ${node.name}: `;
      if (!("paths" in node)) return start + instruction(node, nameOf);
      const [lead, ...labels] = {
        branch: ["decide.", `If ${node.type === "branch" && sourceOf(node.when)}`, "Otherwise"],
        attempt: ["try one way, and then another.", "First", "If any of that fails"],
        parallel: ["do all of these, in any order."],
      }[node.type];
      const paths = node.paths.flatMap((path, way) => {
        const steps = outline(path, `${indent}     `, nameOf);
        return [
          `${indent}   - ${labels[way] ?? `Part ${way + 1}`}:${steps.length > 0 ? "" : " do nothing."}`,
          ...steps,
        ];
      });
      return [start + lead, ...paths];
    });
}

function instruction(node: Leaf, nameOf: Dissolving["nameOf"]): string {
  const input = node.input ? ` Its input is ${sourceOf(node.input)}.` : "";
  const rounds = node.forEach
    ? ` Do so for each \`item\` of ${sourceOf(node.forEach.over)}.`
    : node.loop
      ? ` Repeat it, at most ${node.loop.max} times, until ${sourceOf(node.loop.until)}.`
      : "";
  const retry = node.retry ? ` If it is known to have failed, try it up to ${node.retry.attempts} times in all.` : "";
  if (node.type === "tool")
    return `call ${nameOf(node.tool) ?? "a tool of the workflow's own"} ("${node.tool.description}").${input}${rounds}${retry}`;
  if (node.type === "agent")
    return node.agent.name.startsWith("_")
      ? "write the fields that the next step takes from here."
      : `hand it to ${node.agent.name}.${input}${rounds}`;
  if (node.type === "approval") return `wait for the approval of ${node.rule.from.join(" or ")}.`;
  return node.type === "event" ? `wait for the event ${node.event}.` : "wait.";
}

/** A step's function is the most exact account of what it reads, and models read code well. */
function sourceOf(read: unknown): string {
  return `\`${String(read).replace(/\s+/g, " ").slice(0, MAX_SOURCE_CHARS)}\``;
}
