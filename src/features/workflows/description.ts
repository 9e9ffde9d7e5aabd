/** A workflow as plain JSON, for those that are proposed or put together while the app runs. */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Tool } from "../../agent/tool.ts";
import {
  DefinitionError,
  type Duration,
  describeIssues,
  isDeeper,
  LIMITS,
  messageOf,
  type SessionDefinition,
} from "../../engine.ts";
import type { FlowNode, Scope } from "./flow.ts";
import { planOf, type WorkflowOptions, type WorkflowPlan } from "./workflow-config.ts";

const duration = z.custom<Duration>((value) => typeof value === "string" || typeof value === "number");
/** Any JSON, in which `{ "$": "steps.lookup.total" }` stands for that value. */
const mapping = z.json();
const name = z.string();
const work = {
  name,
  input: mapping.optional(),
  retry: z.strictObject({ attempts: z.number(), wait: duration.optional() }).optional(),
  timeout: duration.optional(),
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
]);

const condition = z.strictObject({ value: mapping, equals: mapping.optional() });

export type StepDescription =
  | z.output<typeof leaf>
  | { name: string; if: z.output<typeof condition>; steps: StepDescription[]; otherwise?: StepDescription[] }
  | { name: string; parallel: StepDescription[][] }
  | { name: string; try: StepDescription[]; catch: StepDescription[] };

const steps: z.ZodType<StepDescription[]> = z.lazy(() =>
  z.array(
    z.union([
      ...leaf.options,
      z.strictObject({ name, if: condition, steps, otherwise: steps.optional() }),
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
export interface WorkflowParts extends Pick<WorkflowPlan, "events" | "features" | "budget" | "triggers"> {
  readonly tools?: Readonly<Record<string, Tool>> | ((name: string) => Tool | undefined);
  readonly agents?: readonly SessionDefinition[];
  /** In place of the description's. */
  readonly roles?: WorkflowOptions["roles"];
}

export function planFromJson(given: unknown, { tools = {}, agents = [], ...parts }: WorkflowParts): WorkflowPlan {
  const parsed = workflowDescription.safeParse(given);
  if (!parsed.success) throw new DefinitionError(`The workflow is not valid: ${describeIssues(parsed.error)}`);
  const { steps: described, input, result, ...rest } = parsed.data;
  const refuse = (why: string): never => {
    throw new DefinitionError(`Workflow "${rest.name}": ${why}`);
  };
  const earlier = new Set<string>();

  function reader(value: unknown): (scope: Scope) => unknown {
    if (typeof value !== "object" || value === null) return () => value;
    if ("$" in value) {
      if (typeof value.$ !== "string") return refuse('a "$" takes a path, such as "input.x".');
      const path = value.$.split(".");
      if (path[0] !== "input" && !(path[0] === "steps" && earlier.has(path[1] ?? "")))
        refuse(`"${value.$}" is neither in the input nor in an earlier step.`);
      return (scope) => path.reduce(fieldOf, scope);
    }
    const readers = Object.entries(value).map(([key, inner]) => [key, reader(inner)] as const);
    if (Array.isArray(value)) return (scope) => readers.map(([, read]) => read(scope));
    return (scope) => Object.fromEntries(readers.map(([key, read]) => [key, read(scope)]));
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
      const [value, equals] = [reader(step.if.value), reader(step.if.equals)];
      const when = (scope: Scope): boolean =>
        step.if.equals === undefined ? Boolean(value(scope)) : isDeepStrictEqual(value(scope), equals(scope));
      return { type: "branch", name: own, when, paths: [nodesOf(step.steps), nodesOf(step.otherwise)] };
    }
    const read = reader(step.input);
    if ("approval" in step) return { type: "approval", name: own, rule: step.approval, input: read };
    const common = { name: own, input: read, retry: step.retry, timeout: step.timeout };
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
  const nodes = nodesOf(described);
  return planOf({ ...rest, ...parts, roles: parts.roles ?? rest.roles, input: schema, nodes, result: reader(result) });
}

function fieldOf(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null && Object.hasOwn(value, key)
    ? (value as Record<string, unknown>)[key]
    : undefined;
}
