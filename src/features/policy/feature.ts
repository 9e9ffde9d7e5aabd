import type { Address, Step } from "../../agent/engine.ts";
import type { CallRequest, Feature, GateDecision } from "../../agent/feature.ts";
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
      return demandOf(decision);
    },
    review: (step, call) => (exempt.includes(call.name) ? undefined : demandOf(ask(step.address, step.now, call))),
    recheck(step, call) {
      if (exempt.includes(call.name)) return undefined;
      const decision = ask(step.address, step.now, call);
      keep(step, call, "starting", decision);
      return decision.verdict === "deny" ? sentences(lateDenial, decision.reason) : undefined;
    },
    guards: (called) => !exempt.includes(called),
    // A call can also wait for a permit, a retry or a worker, which its session does not see.
    precondition(call) {
      const { address, runtime } = call.context;
      const { verdict, reason, approval } = ask(address, runtime.clock.now(), call);
      if (verdict === "deny") return { deny: sentences(lateDenial, reason) };
      if (!approval || meets(call.carried[name] as Terms | undefined, approval)) return undefined;
      return { hold: "The policy now asks for an approval that the call was not given." };
    },
    onDenied: (step, call, reason) => keep(step, call, "starting", { verdict: "deny", reason }),
  };
}

/** The worker compares the terms that are carried with those that the policy asks for by then. */
function demandOf({ approval }: Decision): GateDecision | undefined {
  if (!approval) return undefined;
  const { from, quorum, notRequester } = approval;
  return { approval, carry: { from, quorum, notRequester } };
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
