/** A workflow as plain JSON, for those that are proposed or put together while the app runs. */
import { z } from "zod";
import {
  DefinitionError,
  type Duration,
  describeIssues,
  isDeeper,
  LIMITS,
  messageOf,
  type SessionDefinition,
} from "../../agent/engine.ts";
import type { Tool } from "../../agent/tool.ts";
import { type Condition, condition, describeCondition, holds, subjectOf } from "./conditions.ts";
import type { FlowNode, Scope } from "./flow.ts";
import { fieldOf, mapping, reference, referencesIn, resolve } from "./mappings.ts";
import { planOf, type WorkflowOptions, type WorkflowPlan } from "./workflow-config.ts";

const duration = z.custom<Duration>((value) => typeof value === "string" || typeof value === "number");
const name = z.string();
const work = {
  name,
  input: mapping.optional(),
  retry: z.strictObject({ attempts: z.number(), wait: duration.optional() }).optional(),
  timeout: duration.optional(),
  forEach: z.strictObject({ over: mapping, max: z.number(), concurrency: z.number().optional() }).optional(),
  loop: z.strictObject({ until: condition, max: z.number(), wait: duration.optional() }).optional(),
};

const leaf = z.union([
  z.strictObject({ ...work, tool: z.string() }),
  z.strictObject({ ...work, agent: z.string() }),
  z.strictObject({
    name,
    input: mapping.optional(),
    approval: z.strictObject({
      from: z.array(z.string()),
      quorum: z.number().optional(),
      notRequester: z.boolean().optional(),
      expiresAfter: duration.optional(),
    }),
  }),
  z.strictObject({ name, wait: duration }),
  z.strictObject({ name, guard: z.array(condition) }),
]);

export type StepDescription =
  | z.output<typeof leaf>
  | { name: string; if: Condition | Condition[]; steps: StepDescription[]; otherwise?: StepDescription[] }
  | { name: string; parallel: StepDescription[][] }
  | { name: string; try: StepDescription[]; catch: StepDescription[] };

const steps: z.ZodType<StepDescription[]> = z.lazy(() =>
  z.array(
    z.union([
      ...leaf.options,
      z.strictObject({ name, if: z.union([condition, z.array(condition)]), steps, otherwise: steps.optional() }),
      z.strictObject({ name, parallel: z.array(steps) }),
      z.strictObject({ name, try: steps, catch: steps }),
    ]),
  ),
);

const shape = z.strictObject({
  name,
  description: z.string().optional(),
  version: z.number().optional(),
  /** A JSON Schema. */
  input: z.record(z.string(), z.unknown()).optional(),
  roles: z
    .record(z.string(), z.strictObject({ sessions: z.enum(["own", "all"]), start: z.boolean().optional() }))
    .optional(),
  steps,
  result: mapping.optional(),
});

/** The depth is checked first, since checking the shape is recursive. */
export const workflowDescription = z.preprocess((given, context) => {
  if (isDeeper(given, LIMITS.jsonDepth)) context.addIssue(`It may be nested at most ${LIMITS.jsonDepth} levels deep.`);
  return given;
}, shape);

export type WorkflowDescription = z.output<typeof workflowDescription>;

/** What a description's names refer to, and what JSON cannot say. */
export interface WorkflowParts
  extends Pick<WorkflowPlan, "events" | "features" | "budget" | "triggers" | "result" | "standsFor"> {
  readonly tools?: Readonly<Record<string, Tool>> | ((name: string) => Tool | undefined);
  readonly agents?: readonly SessionDefinition[];
  /** In place of the description's. */
  readonly roles?: WorkflowOptions["roles"];
}

export function planFromJson(
  given: unknown,
  { tools = {}, agents = [], standsFor, ...parts }: WorkflowParts,
): WorkflowPlan {
  const parsed = workflowDescription.safeParse(given);
  if (!parsed.success) throw new DefinitionError(`The workflow is not valid: ${describeIssues(parsed.error)}`);
  const { steps: listed, input, result, ...rest } = parsed.data;
  const refuse = (why: string): never => {
    throw new DefinitionError(`Workflow "${rest.name}": ${why}`);
  };
  const earlier = new Set<string>();

  /** `roots` are what a path may begin with here, beside the input and earlier steps. */
  function checked<T>(value: T, roots: readonly string[] = []): T {
    for (const found of referencesIn(value)) {
      const { data } = reference.safeParse(found);
      if (!data) return refuse('a "$" takes a path, such as "input.x", and beside it only `pattern`, `slot` and `as`.');
      const [root = "", step = ""] = data.$.split(".");
      if (root !== "input" && !roots.includes(root) && !(root === "steps" && earlier.has(step)))
        refuse(`"${data.$}" is neither in the input nor in an earlier step.`);
    }
    return value;
  }

  function reader(value: unknown, roots?: readonly string[]): (scope: Scope) => unknown {
    checked(value, roots);
    return described((scope) => resolve(value, scope), JSON.stringify(value ?? {}));
  }

  function nodesOf(list: readonly StepDescription[] = []): FlowNode[] {
    return list.map((step) => {
      const node = nodeOf(step);
      earlier.add(step.name);
      return node;
    });
  }

  function nodeOf(step: StepDescription): FlowNode {
    const { name: own } = step;
    if ("wait" in step) return { type: "wait", name: own, duration: step.wait };
    if ("parallel" in step) return { type: "parallel", name: own, paths: step.parallel.map(nodesOf) };
    if ("try" in step) {
      const body = nodesOf(step.try);
      earlier.add(own);
      return { type: "attempt", name: own, paths: [body, nodesOf(step.catch)] };
    }
    if ("if" in step) {
      const conditions = checked([step.if].flat());
      const when = described(
        (scope) => conditions.every((one) => holds(one, scope)),
        conditions.map(describeCondition).join(", and "),
      );
      return { type: "branch", name: own, when, paths: [nodesOf(step.steps), nodesOf(step.otherwise)] };
    }
    if ("guard" in step) {
      const conditions = checked(step.guard);
      return { type: "guard", name: own, unmet: (scope) => unmetIn(conditions, scope) };
    }
    const { forEach, loop } = "approval" in step ? { forEach: undefined, loop: undefined } : step;
    if (forEach && loop) refuse(`the step "${own}" has both \`forEach\` and \`loop\`.`);
    const read = reader(step.input, forEach ? ["item", "index"] : loop ? ["previous", "index"] : []);
    if ("approval" in step) return { type: "approval", name: own, rule: step.approval, input: read };
    const until = loop && checked(loop.until, ["result", "index"]);
    const common = {
      name: own,
      input: read,
      retry: step.retry,
      timeout: step.timeout,
      forEach: forEach && { ...forEach, over: reader(forEach.over) },
      loop: loop && until && { ...loop, until: described((scope) => holds(until, scope), describeCondition(until)) },
    };
    if ("agent" in step) {
      const agent = agents.find((known) => known.name === step.agent) ?? refuse(`there is no agent "${step.agent}".`);
      return { ...common, type: "agent", agent };
    }
    const found = typeof tools === "function" ? tools(step.tool) : (fieldOf(tools, step.tool) as Tool | undefined);
    return { ...common, type: "tool", toolName: step.tool, tool: found ?? refuse(`there is no tool "${step.tool}".`) };
  }

  let schema: z.ZodType | undefined;
  try {
    schema = input && z.fromJSONSchema(input);
  } catch (error) {
    refuse(`its input is not a usable JSON Schema: ${messageOf(error)}`);
  }
  const nodes = nodesOf(listed);
  const plan = planOf({
    ...rest,
    ...parts,
    roles: parts.roles ?? rest.roles,
    input: schema,
    nodes,
    result: parts.result ?? reader(result),
  });
  return { ...plan, standsFor };
}

/** A skill that is written from a workflow quotes its functions, and the source of these would say nothing. */
function described<T>(read: (scope: Scope) => T, text: string): (scope: Scope) => T {
  return Object.assign(read, { toString: () => text });
}

/** It names what was unexpected and no value, since a guard's bounds may come from other people's runs. */
function unmetIn(conditions: readonly Condition[], scope: Scope): string | undefined {
  const unmet = conditions.filter((one) => !holds(one, scope));
  if (unmet.some(({ value }) => value === false)) return "It has no steps for this case.";
  const subjects = [...new Set(unmet.map(({ value }) => subjectOf(value)))].slice(0, 5);
  return unmet.length > 0 ? `It was not made for this value of ${subjects.join(" and ")}.` : undefined;
}

/** Every step, nested ones too, in the order written. */
export function allSteps(list: readonly StepDescription[] = []): StepDescription[] {
  return list.flatMap((step) => {
    const paths = "if" in step ? [step.steps, step.otherwise] : "try" in step ? [step.try, step.catch] : [];
    return [step, ...("parallel" in step ? step.parallel : paths).flatMap(allSteps)];
  });
}
