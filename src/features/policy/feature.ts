import type { CallRequest, Feature, ToolInvocation } from "../../agent/feature.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import type { Address, Item, Step } from "../../engine.ts";
import {
  type Decision,
  type DecisionData,
  decide,
  type Policy,
  type PolicyApproval,
  type PolicyRequest,
  policyDecision,
  type Vocabulary,
} from "./policy.ts";

type Terms = Pick<PolicyApproval, "from" | "quorum" | "notRequester">;
type Waited = CallRequest & Pick<ToolInvocation, "carried">;

export interface PolicySetup extends Vocabulary {
  readonly owner: DecisionData["policy"];
  readonly policy: Policy;
  /** The runtime's own tools that do nothing but record what the model says. */
  readonly exempt: readonly string[];
}

export const policyFeatureName = (owner: DecisionData["policy"]): string => `${owner}Policy`;

/** Asks the policy when a call is proposed, again when it has waited, and once more on the worker before it acts. */
export function policyFeature(setup: PolicySetup): Feature {
  const { owner, policy, exempt } = setup;
  const name = policyFeatureName(owner);
  const lateDenial = `The ${owner}'s policy no longer allows it.`;

  const ask = (address: Address, now: number, call: CallRequest): Decision =>
    decide(policy, requestOf(address, now, call), setup);

  /** An approval that was given stands only if it meets what the policy asks for now. */
  function askAgain(address: Address, now: number, call: Waited): Decision {
    const decision = ask(address, now, call);
    if (!decision.approval || meets(call.carried[name] as Terms | undefined, decision.approval)) return decision;
    const reason = "It now needs an approval that it was not given. Propose it again to ask for that.";
    return { verdict: "deny", rule: decision.rule, reason };
  }

  function keep(step: Step, call: Pick<CallRequest, "id" | "name" | "as">, when: DecisionData["when"], made: Decision) {
    const { approval, ...decision } = made;
    const about = { call: call.id, capability: call.name, policy: owner, caller: call.as.sub, when };
    step.add(policyDecision.create({ ...about, ...decision, approvers: approval && [...approval.from] }));
  }

  return {
    name,
    items: [policyDecision],
    approvers: setup.roles,
    gate(step, call) {
      if (exempt.includes(call.name)) return undefined;
      const decision = ask(step.address, step.now, call);
      keep(step, call, "proposed", decision);
      if (decision.verdict === "deny") return { deny: sentences("The policy does not allow this.", decision.reason) };
      if (!decision.approval) return undefined;
      const { from, quorum, notRequester } = decision.approval;
      return { approval: decision.approval, carry: { from, quorum, notRequester } };
    },
    recheck(step, call) {
      if (exempt.includes(call.name)) return undefined;
      const decision = askAgain(step.address, step.now, call);
      keep(step, call, "starting", decision);
      return decision.verdict === "deny" ? sentences(lateDenial, decision.reason) : undefined;
    },
    // A call can also wait for a permit, a retry or a worker, which its session does not see.
    precondition(call) {
      const { address, runtime } = call.context;
      const { verdict, reason } = askAgain(address, runtime.clock.now(), call);
      return verdict === "deny" ? sentences(lateDenial, reason) : undefined;
    },
    onItems(step, changes) {
      for (const { item, before } of changes) {
        if (item.kind !== "toolCall" || item.state !== "failed" || before?.state !== "running") continue;
        const { tool, order, error = "", started } = (item as Item<ToolCallData>).data;
        const at = error.indexOf(lateDenial);
        if (at < 0 || started || !order) continue;
        const reason = error.slice(at + lateDenial.length).trim() || undefined;
        keep(step, { id: item.id, name: tool, as: order.as }, "starting", { verdict: "deny", reason });
      }
    },
  };
}

function requestOf({ agent, session }: Address, now: number, call: CallRequest): PolicyRequest {
  const { name: capability, tool, as: caller, trigger } = call;
  const effect = tool.run ? (tool.effect ?? "once") : "session";
  return { agent, session, caller, trigger, capability, effect, input: call.input as PolicyRequest["input"], now };
}

function meets(given: Terms | undefined, asked: Terms): boolean {
  if (!given) return false;
  return (
    given.from.every((role) => asked.from.includes(role)) &&
    (given.quorum ?? 1) >= (asked.quorum ?? 1) &&
    (given.notRequester === true || !asked.notRequester)
  );
}

function sentences(first: string, second: string | undefined): string {
  return second ? `${first} ${second}` : first;
}
