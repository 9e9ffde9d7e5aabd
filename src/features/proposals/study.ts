/** Looks at an agent's recent runs on a worker: shadows the workflows that wait for review, and derives new ones. */
import type { StepDescription } from "../workflows/description.ts";
import { type CountedTrace, type Crystal, crystallise, shadowFurther, type WorkflowEvidence } from "./crystallise.ts";
import { inputIn } from "./inputs.ts";
import { belongsTo, type Task, tasksIn } from "./tasks.ts";
import type { Toolbox, Trace } from "./trace.ts";
import type { Method, Proposal, SkillForm, WorkflowForm } from "./version.ts";

export interface StudySetting {
  readonly tools: Toolbox;
  readonly afterRuns: number;
  /** The agent that writes the fields which no mapping can give. */
  readonly judge: string;
  methodOf(name: string): Method | undefined;
}

export interface Study {
  /** The skill that the runs followed. Left out for runs that followed none. */
  readonly skill?: Pick<SkillForm, "description" | "body"> & { readonly name: string };
  /** Oldest first, and those among them that no study has seen. */
  readonly traces: readonly CountedTrace[];
  readonly fresh: readonly Trace[];
  /** The workflows from these runs that wait for review, by item id. */
  readonly pending: Readonly<Record<string, Proposal>>;
}

export interface Findings {
  /** New evidence for each pending workflow, or null for one that a run has spoken against. */
  readonly shadowed: Readonly<Record<string, WorkflowEvidence | null>>;
  readonly proposals: readonly Proposal[];
}

export function study({ skill, traces, fresh, pending }: Study, setting: StudySetting): Findings {
  const { tools, afterRuns } = setting;
  const shadowed = Object.entries(pending).map(([item, { form, evidence, shadowing }]) => {
    const { inputs = {}, task } = shadowing ?? {};
    const crystal = { steps: (form as WorkflowForm).workflow.steps, inputs, evidence: evidence as WorkflowEvidence };
    return [
      item,
      shadowFurther(crystal, task ? fresh.filter((trace) => belongsTo(trace, task)) : fresh, tools) ?? null,
    ] as const;
  });
  const standing = shadowed.flatMap(([item, evidence]) => (evidence ? (pending[item]?.method ?? []) : []));
  const proposals = (skill ? [undefined] : tasksIn(traces, tools)).flatMap((task): Proposal[] => {
    const method = setting.methodOf(task?.name ?? skill?.name ?? "");
    const own = task ? traces.filter((trace) => belongsTo(trace, task)) : traces;
    if (!method || (task && method.kind !== "task") || standing.includes(method.name) || own.length < afterRuns)
      return [];
    const body = skill?.body ?? "";
    const judgement = (
      name: string,
      tool: string,
      fields: readonly string[],
      earlier: readonly string[],
    ): StepDescription => {
      const write = Object.fromEntries(
        fields.map((field) => [field, JSON.stringify(schemaOf(tools, tool, field, ""))]),
      );
      const results = Object.fromEntries(earlier.map((step) => [step, { $: `steps.${step}` }]));
      const input = {
        skill: body,
        tool,
        write,
        request: { $: "input.request" },
        given: { $: "input.fields" },
        results,
      };
      return { name, agent: setting.judge, input };
    };
    const crystal = crystallise(own, { tools, skill: body, judgement });
    if (!crystal) return [];
    const form = formOf(crystal, own, tools, skill?.description, task);
    return [
      {
        method: method.name,
        base: method.base,
        form,
        evidence: crystal.evidence,
        shadowing: { inputs: crystal.inputs, task },
      },
    ];
  });
  return { shadowed: Object.fromEntries(shadowed), proposals };
}

function formOf(
  crystal: Crystal,
  traces: readonly Trace[],
  tools: Toolbox,
  given: string | undefined,
  task: Task | undefined,
): WorkflowForm {
  const { inputs, evidence } = crystal;
  const cues = task?.cues ?? [];
  const about = cues.length > 0 ? ` Use it for requests that say "${cues.join('" and "')}".` : "";
  const description =
    given ??
    `Does the usual work that leads to ${evidence.usualActions.join(" and ") || task?.name}, with its lookups.${about}`;
  const asked = {
    name: "request",
    guard: cues.map((cue) => ({ value: { $: "input.request" }, matches: `{*} ${cue} {*}` })),
  };
  const steps = cues.length > 0 ? [asked, ...crystal.steps] : [...crystal.steps];

  const sources = Object.entries(inputs).map(([key, source]) => ({
    key,
    source,
    values: traces.map((trace) => inputIn(trace, source)),
  }));
  const properties = sources.map(({ key, source: { calls }, values }) => [
    key,
    schemaOf(
      tools,
      calls[0]?.tool ?? "",
      calls[0]?.field ?? "",
      values.find((value) => value != null),
    ),
  ]);
  const required = sources.filter(({ values }) => values.every((value) => value != null)).map(({ key }) => key);
  const request = {
    type: "string",
    description: "What is wanted, in the words used, with every wish and preference that bears on it.",
  };
  const fields = { type: "object", properties: Object.fromEntries(properties), required };
  const parameters = { type: "object", properties: { request, fields }, required: ["request", "fields"] };
  return { kind: "workflow", guarded: true, workflow: { description, input: { type: "object" }, steps }, parameters };
}

/** An MCP tool's schema is not known here, and one with references does not stand alone. A recorded value then tells. */
function schemaOf(tools: Toolbox, tool: string, field: string, sample: unknown): object {
  const declared = tools(tool)?.fields[field];
  if (declared && !JSON.stringify(declared).includes('"$ref"')) return declared;
  return Array.isArray(sample) ? { type: "array", items: {} } : sample == null ? {} : { type: typeof sample };
}
