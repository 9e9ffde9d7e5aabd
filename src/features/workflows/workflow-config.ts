import type { Party } from "../../agent/delegation/delegates.ts";
import type { Attributes, BuiltInRole } from "../../agent/engine.ts";
import {
  DefinitionError,
  type EventDefinitions,
  type Extension,
  type RoleDefinition,
  type SessionDefinition,
  toMs,
} from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import type { Tool, Tools } from "../../agent/tool.ts";
import { checkOptions, checkSynchronous } from "../../machines/strict-options.ts";
import type { Triggers } from "../../triggers/trigger.ts";
import type { AgentBudget } from "../budgets/budgets.ts";
import type { Retention } from "../retention/rules.ts";
import { RESERVED_NAMES } from "./chart.ts";
import { allNodes, type Failure, type FlowNode, type Leaf, type Scope } from "./flow.ts";
import { toolNameOf, toolOf } from "./step-tools.ts";

const MAX_STEPS = 200;
const MAX_ROUNDS = 1_000;
const MAX_CONCURRENCY = 100;
const OPTIONS = [
  "name",
  "description",
  "version",
  "input",
  "roles",
  "events",
  "topics",
  "attributes",
  "triggers",
  "steps",
  "result",
  "budget",
  "maxDepth",
  "policy",
  "features",
  "retention",
];

export interface WorkflowOptions<Role extends string = string, Input = unknown> {
  readonly name: string;
  readonly description?: string;
  /** The default is one role, `user`, who starts and sees their own runs. */
  readonly roles?: Readonly<Record<Role, RoleDefinition<Input>>>;
  readonly triggers?: Triggers;
  /** For the model calls of its agent steps. */
  readonly budget?: AgentBudget;
  /** Business keys that each run subscribes to from its start. */
  topics?(input: Input): readonly string[];
  /** What its runs can be searched by. */
  readonly attributes?: Attributes<unknown, NoInfer<Input>, NoInfer<Role> | BuiltInRole>;
  /** Raise it when the steps change, so that older nodes leave newer runs alone. */
  readonly version?: number;
  readonly features?: readonly Feature[];
  /** Deletes its finished runs this long after their last event. The default is the app's `retention`. */
  readonly retention?: Retention;
}

/** A workflow's config with its steps laid out and its types erased. */
export interface WorkflowPlan extends WorkflowOptions, Party {
  readonly roles: Readonly<Record<string, RoleDefinition>>;
  readonly events?: EventDefinitions;
  readonly nodes: readonly FlowNode[];
  readonly tools: Tools;
  /** Set on a learned workflow: the agent whose own calls its steps take the place of. */
  readonly standsFor?: string;
  result?(scope: Scope): unknown;
}

/** What those who may start a workflow see of a run. Its other roles see only where it failed. */
export interface WorkflowView<Result = unknown> {
  readonly result?: Result;
  /** Why no step may act just now. */
  readonly paused?: { readonly code: string; readonly message: string };
  readonly error?: Omit<Failure, "message"> & { readonly message?: string };
}

export interface Workflow<
  Name extends string = string,
  Role extends string = string,
  Input = unknown,
  Events = unknown,
  Result = unknown,
> extends SessionDefinition<{
    name: Name;
    input: Input;
    state: string;
    events: Events;
    items: SessionDefinition["types"]["items"];
    roles: Role;
    view: WorkflowView<Result>;
  }> {
  readonly config: WorkflowPlan;
  /** What its steps call, by the name that policy and switches know. */
  readonly tools: Tools;
  /** The other agents and the extensions that it needs. */
  readonly needs: { readonly agents: readonly SessionDefinition[]; readonly extensions: readonly Extension[] };
}

export function isWorkflow(definition: SessionDefinition): definition is Workflow {
  return "config" in definition && "nodes" in (definition.config as object);
}

export function planOf(config: Omit<WorkflowPlan, "tools" | "roles"> & WorkflowOptions): WorkflowPlan {
  const { name, nodes, events = {}, roles = { user: { sessions: "own", start: true } } } = config;
  checkWorkflow(`Workflow "${name}"`, config);
  const all = allNodes(nodes);
  if (all.length === 0 || all.length > MAX_STEPS)
    throw new DefinitionError(`Workflow "${name}" needs 1 to ${MAX_STEPS} steps.`);
  const byName = new Map(all.map((node) => [node.name, node]));
  const tools = new Map<string, Tool>();
  const subagents: SessionDefinition[] = [];
  for (const [at, node] of all.entries()) {
    const owner = `Workflow "${name}", step "${node.name}"`;
    const refuse = (why: string): never => {
      throw new DefinitionError(`${owner}: ${why}`);
    };
    if (!/^[A-Za-z][\w-]{0,63}$/.test(node.name) || RESERVED_NAMES.includes(node.name) || node.name in Object.prototype)
      refuse(`a name is a letter and then letters, digits, _ and -, and none of ${RESERVED_NAMES.join(", ")}.`);
    if (all.findIndex((other) => other.name === node.name) !== at) refuse("another step has this name.");
    checkStep(owner, node);
    if ("paths" in node) {
      if (node.paths.length === 0) refuse("it needs at least one path.");
      continue;
    }
    checkTimes(owner, node);
    if (node.type === "event" && !Object.hasOwn(events, node.event))
      refuse(`"${node.event}" is not among the \`events\`.`);
    if (node.type === "agent") subagents.push(node.agent);
    if (node.type !== "tool" && node.type !== "approval") continue;
    const made = toolOf(node);
    const called = toolNameOf(node, byName);
    if ((tools.get(called) ?? made) !== made)
      refuse("steps that share a tool's name must share the tool and have no `timeout`.");
    tools.set(called, made);
  }
  return { ...config, roles, tools: Object.fromEntries(tools), subagents };
}

function checkWorkflow(
  owner: string,
  { nodes, ...config }: Omit<WorkflowPlan, "tools" | "roles"> & WorkflowOptions,
): void {
  checkOptions(owner, config, OPTIONS);
  checkSynchronous(`${owner}: \`result\``, config.result);
  checkSynchronous(`${owner}: \`topics\``, config.topics);
  for (const [name, role] of Object.entries(config.roles ?? {})) {
    // `chat` lets a workflow share the roles of the agent that offers it.
    checkOptions(`${owner}: the role "${name}"`, role, ["sessions", "start", "chat"]);
    if (typeof role.sessions === "function") checkSynchronous(`${owner}: \`sessions\` of "${name}"`, role.sessions);
  }
}

function checkStep(owner: string, node: FlowNode): void {
  if (node.type === "branch") checkSynchronous(`${owner}: its condition`, node.when ?? null);
  if ("paths" in node) return;
  checkSynchronous(`${owner}: \`${node.type === "approval" ? "show" : "input"}\``, node.input);
  if (node.type === "wait" && typeof node.duration === "function")
    checkSynchronous(`${owner}: its wait`, node.duration);
  if (node.type === "wait" && node.duration === undefined) throw new DefinitionError(`${owner}: it needs a duration.`);
  if (node.type === "tool" && !node.tool?.parameters)
    throw new DefinitionError(`${owner}: make its tool with \`tool\`.`);
  const { forEach, loop } = node;
  const counts = (option: string, value: number, most: number): void => {
    if (!Number.isInteger(value) || value < 1 || value > most)
      throw new DefinitionError(`${owner}: \`${option}\` is a whole number from 1 to ${most}.`);
  };
  if (forEach) checkSynchronous(`${owner}: \`over\``, forEach.over ?? null);
  if (forEach) counts("concurrency", forEach.concurrency ?? 1, MAX_CONCURRENCY);
  if (loop) checkSynchronous(`${owner}: \`until\``, loop.until ?? null);
  for (const repeated of [forEach, loop]) if (repeated) counts("max", repeated.max, MAX_ROUNDS);
  if (node.retry !== undefined) checkOptions(`${owner}: \`retry\``, node.retry, ["attempts", "wait"]);
}

function checkTimes(owner: string, node: Leaf): void {
  const { retry, timeout } = node;
  if (retry && !(Number.isInteger(retry.attempts) && retry.attempts >= 1 && retry.attempts <= 100))
    throw new DefinitionError(`${owner}: \`retry.attempts\` is a whole number from 1 to 100.`);
  const waited = node.type === "wait" && typeof node.duration !== "function" ? node.duration : undefined;
  for (const duration of [retry?.wait, timeout, waited, node.loop?.wait])
    if (duration !== undefined) toMs(duration, `${owner}: a duration`);
}
