import { z } from "zod";
import { type Caller, checkOptions, defineItem, messageOf } from "../../agent/engine.ts";
import type { Trigger } from "../../agent/run.ts";
import { type ApprovalRule, approversOf, checkApproval } from "../../agent/tool.ts";

export interface PolicyRequest {
  readonly agent: string;
  readonly session: string;
  /** Who asked for the call, and why its turn began. */
  readonly caller: Caller;
  readonly trigger: Trigger | undefined;
  /** The name that the model calls: a tool's, a sub-agent's or a workflow's. */
  readonly capability: string;
  readonly effect: "read" | "idempotent" | "once" | "session";
  readonly input: Readonly<Record<string, unknown>>;
  /** Use it in place of the clock. */
  readonly now: number;
}

export interface PolicyApproval<Role extends string = string>
  extends Omit<ApprovalRule<never, Role>, "when" | "invalidatedBy"> {
  readonly invalidatedBy?: readonly string[];
}

/** `rule` names the part of the policy that decided, for the record. The model is told the reason for a denial. */
export type PolicyAnswer<Role extends string = string> =
  | "allow"
  | "deny"
  | { readonly allow: true; readonly rule?: string }
  | { readonly deny: string; readonly rule?: string }
  | { readonly approval: PolicyApproval<Role>; readonly rule?: string };

/** It runs within the session's step, so it must be synchronous. A throw, or any other answer, denies. */
export type Policy<Role extends string = string> = (request: PolicyRequest) => PolicyAnswer<Role>;

const decisionData = z.object({
  call: z.string(),
  capability: z.string(),
  /** Whose policy it was, and whom the call was for. */
  policy: z.enum(["app", "agent"]),
  caller: z.string(),
  when: z.enum(["proposed", "starting"]),
  verdict: z.enum(["allow", "deny", "approval"]),
  rule: z.string().optional(),
  approvers: z.array(z.string()).optional(),
  reason: z.string().optional(),
  /** What the policy threw. Only auditors read it. */
  error: z.string().optional(),
});

export type DecisionData = z.output<typeof decisionData>;

export const policyDecision = defineItem({
  kind: "policyDecision",
  data: decisionData,
  views: { operator: ({ data: { reason, error, ...rest } }) => rest },
});

export interface Decision extends Pick<DecisionData, "verdict" | "rule" | "reason" | "error"> {
  readonly approval?: PolicyApproval;
}

/** What an approval may name in this agent. */
export interface Vocabulary {
  readonly roles: readonly string[];
  readonly events: readonly string[];
}

export function decide(policy: Policy, request: PolicyRequest, vocabulary: Vocabulary): Decision {
  try {
    return decisionOf(policy(request), vocabulary);
  } catch (error) {
    return { verdict: "deny", reason: "The policy could not decide.", error: messageOf(error).slice(0, 1_000) };
  }
}

function decisionOf(answer: PolicyAnswer, { roles, events }: Vocabulary): Decision {
  if (answer === "allow" || answer === "deny") return { verdict: answer };
  if (answer instanceof Promise) {
    answer.catch(() => {});
    throw new Error("The policy is async. Look things up in a tool's `precondition`.");
  }
  if (typeof answer !== "object" || answer === null) throw new Error(`The policy answered ${String(answer)}.`);
  checkOptions("The policy's answer", answer, ["allow", "deny", "approval", "rule"]);
  const rule = answer.rule === undefined ? undefined : String(answer.rule);
  if ("deny" in answer) return { verdict: "deny", rule, reason: String(answer.deny) };
  if ("approval" in answer) {
    const { approval } = answer;
    checkApproval("The policy", approval);
    if ("when" in approval)
      throw new Error("A policy's approval has no `when`. The policy itself decides whether to ask.");
    const stranger =
      approversOf(approval).find((role) => !roles.includes(role)) ??
      approval.invalidatedBy?.find((type) => !events.includes(type));
    if (stranger !== undefined) throw new Error(`The policy named "${stranger}", which this agent does not have.`);
    return { verdict: "approval", rule, approval };
  }
  if (answer.allow === true) return { verdict: "allow", rule };
  throw new Error("The policy's answer has none of `allow`, `deny` and `approval`.");
}
