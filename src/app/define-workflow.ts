import type { z } from "zod";
import type { BuiltInRole, EventDefinitions, NoEvents, Parsed, SessionRef } from "../agent/engine.ts";
import type { Trigger } from "../agent/run.ts";
import type { CredentialRequest } from "../features/credentials/broker.ts";
import type { Policy } from "../features/policy/policy.ts";
import { workflowRecord } from "../features/proposals/feature.ts";
import { buildWorkflow } from "../features/workflows/build-workflow.ts";
import { planFromJson, type WorkflowParts } from "../features/workflows/description.ts";
import { allNodes, type Flow, nodesOf, type Scope } from "../features/workflows/flow.ts";
import {
  planOf,
  type Workflow,
  type WorkflowOptions,
  type WorkflowPlan,
} from "../features/workflows/workflow-config.ts";
import type { AppConfig } from "./app-config.ts";
import { delegationOf, proposersOf } from "./delegation.ts";
import { actionFeatures, intakeFeatures } from "./shared-features.ts";

const NO_APP = { agents: [] };

/**
 * Declares work whose steps are fixed by code. Serve it like an agent, or offer it to one under `workflows`.
 *
 * @example
 * const payout = defineWorkflow({
 *   name: "payout",
 *   input: z.object({ cents: z.number() }),
 *   steps: (flow) => flow.approval("sign", { from: ["user"] }).tool("pay", pay, { input: ({ input }) => input }),
 * });
 */
export function defineWorkflow<
  const Name extends string,
  Results,
  Role extends string = "user",
  I extends z.ZodType | undefined = undefined,
  const E extends EventDefinitions<NoInfer<Role> | BuiltInRole> = NoEvents,
  Result = undefined,
>(
  config: WorkflowOptions<Role, Parsed<NoInfer<I>, undefined>> & {
    readonly name: Name;
    readonly input?: I;
    /** What steps can wait for, and what can invalidate their approvals. */
    readonly events?: E;
    steps(flow: Flow<Parsed<I, undefined>, object, E>): Flow<Parsed<I, undefined>, Results, E>;
    result?(scope: Scope<Parsed<I, undefined>, Results>): Result;
  },
): Workflow<Name, Role, I extends z.ZodType ? z.input<I> : undefined, E, Result> {
  const { steps, ...rest } = config;
  const plan = planOf({ ...(rest as unknown as WorkflowPlan), nodes: nodesOf(steps) });
  return assembleWorkflow(plan, NO_APP) as never;
}

/**
 * Builds a workflow from JSON that fits `workflowDescription`. Pass the app's config for one that it does not list.
 *
 * @example
 * workflowFromJson({ name: "reorder", steps: [{ name: "order", tool: "order", input: { sku: "A-1" } }] }, { tools });
 */
export function workflowFromJson(description: unknown, parts: WorkflowParts = {}, app: AppConfig = NO_APP): Workflow {
  return assembleWorkflow(planFromJson(description, parts), app);
}

/** Builds a workflow with the features that its app turns on. */
export function assembleWorkflow(plan: WorkflowPlan, app: AppConfig): Workflow {
  const delegation = delegationOf(plan, app);
  const policy = policyFor(plan, plan.policy as Policy | undefined);
  const proposers = proposersOf(plan, app);
  const features = [
    ...actionFeatures(
      { ...plan, result: undefined, policy },
      { ...app, policy: policyFor(plan, app.policy), credentials: credentialsFor(plan, app.credentials) },
    ),
    ...(proposers.length > 0 ? [workflowRecord(plan.name, proposers)] : []),
    delegation.feature(false),
    ...intakeFeatures(plan, app, true, []),
    ...(plan.features ?? []),
    ...(app.features ?? []),
  ];
  return buildWorkflow(plan, features, delegation);
}

/** A learned workflow's step is put to a policy as the agent's own call would have been. */
function policyFor({ nodes, standsFor }: WorkflowPlan, policy: Policy | undefined): Policy | undefined {
  if (!policy || standsFor === undefined) return policy;
  // Its agent steps only write text, and a policy that lists what it allows cannot know them.
  const judges = allNodes(nodes).flatMap((node) => (node.type === "agent" ? node.agent.name : []));
  return (request) => {
    if (judges.includes(request.capability)) return "allow";
    const { parent, within = request.trigger } = (request.trigger ?? {}) as { parent?: SessionRef; within?: Trigger };
    return policy({ ...request, agent: standsFor, session: parent?.session ?? request.session, trigger: within });
  };
}

/** Likewise for whoever issues its credentials. */
function credentialsFor(
  { standsFor: agent }: WorkflowPlan,
  credentials: AppConfig["credentials"],
): AppConfig["credentials"] {
  if (!credentials || agent === undefined) return credentials;
  const renamed = Object.entries(credentials).map(([name, source]) => [
    name,
    typeof source === "object" && "issue" in source
      ? { ...source, issue: (request: CredentialRequest) => source.issue({ ...request, agent }) }
      : source,
  ]);
  return Object.fromEntries(renamed);
}
