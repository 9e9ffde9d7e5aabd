/** What the app's author wrote down: who reaches what, and which rules an action falls under. */
import type { LooseAgentConfig } from "../../agent/agent-config.ts";
import type { Caller } from "../../agent/engine.ts";
import type { ApprovalRule } from "../../agent/tool.ts";
import type { AgentOptions } from "../../app/agent-options.ts";
import type { AppConfig } from "../../app/app-config.ts";
import type { PolicyAnswer } from "../../features/policy/policy.ts";
import type { FlowNode } from "../../features/workflows/flow.ts";
import { type Action, beganAt, type History, type Moment, rootOf, type Session } from "./history.ts";

type Config = Partial<LooseAgentConfig & AgentOptions> & { readonly nodes?: readonly FlowNode[] };

/** An approval that an action needs. */
export interface Requirement {
  readonly rule: ApprovalRule<unknown>;
  /** Set for an earlier approval step of a workflow, whose voters were shown something else than the action's input. */
  readonly step?: string;
}

export function appAt(
  { deploys }: History,
  moment: Moment,
): History["deploys"][number]["app"] & { config?: AppConfig } {
  return (deploys.findLast(({ at }) => at <= moment) as History["deploys"][number]).app;
}

function definitionAt(history: History, { address }: Session, moment: Moment) {
  return appAt(history, moment).agents.find(({ name }) => name === address.agent);
}

export function configAt(history: History, session: Session, moment: Moment): Config {
  return (definitionAt(history, session, moment) as { config?: Config } | undefined)?.config ?? {};
}

/** Those of a person's roles that reach a session at some moment from `since` to `until`. */
export function rolesReaching(
  history: History,
  person: Caller,
  session: Session,
  since: Moment,
  until = since,
): string[] {
  if (person.tenant !== session.address.tenant) return [];
  const { members } = rootOf(session);
  const first = members.findLastIndex(({ at }) => at <= since);
  const isMember = members.some(({ at, subs }, index) => index >= first && at <= until && subs.includes(person.sub));
  const roles = definitionAt(history, session, until)?.roles;
  return person.roles.filter((role) => {
    const reach = role === "operator" || role === "auditor" ? "all" : roles?.get(role)?.sessions;
    if (typeof reach !== "function") return reach === "all" || (reach === "own" && isMember);
    return answerOr(false, () =>
      reach({ ...person.claims, sub: person.sub, tenant: person.tenant, roles: person.roles }, session.input as never),
    );
  });
}

/** What the app's and the agent's policies say of an action, in the code that was running when it began. */
export function policyAnswers(history: History, action: Action): PolicyAnswer[] {
  const { session, name: capability, effect, trigger, caller, atMs: now } = action;
  const moment = beganAt(action);
  const config = configAt(history, session, moment);
  // A policy is not asked about a workflow's agent steps, and a child's start does not show all that a policy may read.
  if (!caller) return [];
  const { agent, session: id } = session.address;
  const input = action.input as Record<string, unknown>;
  const request = { agent, session: id, caller, trigger, capability, effect, input, now };
  return [appAt(history, moment).config?.policy, config.policy].flatMap((policy) =>
    policy ? answerOr<PolicyAnswer>("deny", () => policy(request)) : [],
  );
}

/** The approvals that an action needs, under the code that was running when it began. */
export function requirements(history: History, action: Action): Requirement[] {
  const config = configAt(history, action.session, beganAt(action));
  const offer = [...(config.subagents ?? []), ...(config.workflows ?? [])].find(
    (entry) => typeof entry === "object" && "agent" in entry && nameOf(entry.agent) === action.name,
  ) as { approval?: ApprovalRule } | undefined;
  const own = (action.tool ? (config.tools?.[action.name] ?? action.tool) : offer)?.approval as
    | ApprovalRule<unknown>
    | undefined;
  const answers = policyAnswers(history, action);
  return [
    ...(own && answerOr(true, () => own.when?.(action.input) ?? true) ? [{ rule: own }] : []),
    ...answers.flatMap((answer) =>
      typeof answer === "object" && "approval" in answer ? { rule: answer.approval } : [],
    ),
    ...(approvalStepsBefore(config.nodes ?? [], action.name) ?? []),
  ];
}

/** Undefined if the step is not among these nodes. */
function approvalStepsBefore(nodes: readonly FlowNode[], step: string): Requirement[] | undefined {
  const before: Requirement[] = [];
  for (const node of nodes) {
    if (node.name === step) return before;
    if (node.type === "approval") before.push({ rule: node.rule as ApprovalRule<unknown>, step: node.name });
    for (const path of "paths" in node ? node.paths : []) {
      const within = approvalStepsBefore(path, step);
      if (within) return [...before, ...within];
    }
  }
  return undefined;
}

export function nameOf(agent: string | { readonly name: string }): string {
  return typeof agent === "string" ? agent : agent.name;
}

/** The docs give each of the app's predicates a meaning for when it throws. */
export function answerOr<T>(whenItThrows: T, ask: () => T): T {
  try {
    return ask();
  } catch {
    return whenItThrows;
  }
}
