/** Asks for a call's approvals, replaces them, and says when all are granted. */

import { type ApprovalData, type ApprovalKind, defineApproval, describeEnd } from "../approval.ts";
import {
  type AnyItemKind,
  type EventDefinitions,
  holdsAny,
  type ItemOf,
  type RoleDefinition,
  type Sender,
  type Step,
} from "../engine.ts";
import type { Feature } from "../feature.ts";
import { approversOf, eventName, type Tool, type Tools } from "../tool.ts";
import { stopCall, type ToolCall, type ToolCallData, toolCalls } from "../tool-call.ts";
import { inputFor } from "./input.ts";
import { type Demand, invalidates, termsOf } from "./terms.ts";
import { UnshownFacts } from "./unshown-facts.ts";

export type Approval = ItemOf<ApprovalKind>;

/** The key in `deadlines` of the tool's own approval. No feature has an empty name. */
const OWN = "";
const DOUBT_AFTER_MS = 86_400_000;

export interface ApprovalsSetup {
  readonly tools: Tools;
  readonly features: readonly Feature[];
  readonly events: EventDefinitions;
  /** Which sessions each role reaches. Without it, no approval is taken for unreachable. */
  readonly reach?: Readonly<Record<string, Pick<RoleDefinition, "sessions">>>;
  /** Whether a model reads the session's facts. */
  readonly hasModel?: boolean;
  find(tool: string): Tool | undefined;
  /** Every approval of the call is granted. */
  granted(step: Step, call: string): void;
  edited(step: Step, approval: Approval, input: unknown, editor: Sender): void;
}

export class Approvals {
  readonly kind: ApprovalKind;
  /** Other kinds that the session needs for approvals. */
  readonly items: readonly AnyItemKind[];
  readonly #setup: ApprovalsSetup;
  readonly #approvers: readonly string[];
  readonly #unshown: UnshownFacts | undefined;

  constructor(setup: ApprovalsSetup) {
    const { features, events } = setup;
    const rules = Object.values(setup.tools).flatMap(({ approval }) => approval ?? []);
    // Features name their invalidating events only when they ask, so with them any event may be one.
    const types = features.some((feature) => feature.approvers?.length)
      ? Object.keys(events)
      : rules.flatMap(({ invalidatedBy = [] }) => invalidatedBy.map(eventName));
    const facts = Object.fromEntries(Object.entries(events).filter(([type]) => types.includes(type)));
    this.#setup = setup;
    this.#approvers = [
      ...new Set([...rules.flatMap(approversOf), ...features.flatMap(({ approvers = [] }) => approvers)]),
    ];
    this.#unshown = setup.hasModel && types.length > 0 ? new UnshownFacts(facts) : undefined;
    this.items = this.#unshown ? [this.#unshown.kind] : [];
    this.kind = defineApproval({
      approvers: this.#approvers,
      facts,
      invalidates: (approval, event) =>
        invalidates(setup.find(approval.tool), approval, event, (tool) =>
          inputFor(tool, { ...approval, order: approval.parsedUnder }),
        ),
      decided: (step, id, approval) => this.#decided(step, id, approval),
      edited: (step, id, _, input, editor) => setup.edited(step, step.item(this.kind, id) as Approval, input, editor),
    });
  }

  of(step: Step, { approvals = [] }: ToolCallData): Approval[] {
    return approvals.flatMap((id) => step.item(this.kind, id) ?? []);
  }

  /** Whether today's code lets any of its roles decide it. */
  isDecidable({ data }: Approval): boolean {
    return data.from.some((role) => this.#approvers.includes(role));
  }

  /** Has the call wait for an approval under each demand, beside those in `kept`. Its other approvals are withdrawn. */
  ask(
    step: Step,
    id: string,
    demands: readonly Demand[],
    kept: readonly Approval[],
    why: { reason: string; by?: string },
  ): void {
    const { data: call } = step.item(toolCalls, id) as ToolCall;
    const earlier = this.of(step, call);
    const deadlines = { ...call.deadlines };
    for (const { data } of earlier) if (data.expiresAt !== undefined) deadlines[data.askedBy ?? OWN] = data.expiresAt;
    const { as, requestedBy: others = [], binding, rebuilds } = call.order ?? { as: step.startedBy };
    const requestedBy = new Set([
      as.sub,
      ...others,
      ...earlier.flatMap(({ data }) => data.requestedBy),
      ...this.#setup.features.flatMap((feature) => feature.requesters?.(step) ?? []),
    ]);
    step.tell(toolCalls, id, { type: "awaitApproval" });
    const asked = demands.map(({ rule, askedBy }) => {
      const replaced =
        earlier.find(({ data }) => data.askedBy === askedBy) ??
        earlier.find((old) => !kept.some(({ id }) => id === old.id));
      const terms = termsOf(rule, step.now, deadlines[askedBy ?? OWN], replaced?.data.escalation?.at);
      const { tool, input, written } = call;
      const data = { call: id, tool, input, written, votes: [], requestedBy: [...requestedBy], askedBy, ...terms };
      const parsedUnder = { binding, rebuilds };
      const doubtAfterMs = this.#needsMembers(terms.from) ? DOUBT_AFTER_MS : undefined;
      const approval = step.add(this.kind.create({ ...data, parsedUnder, doubtAfterMs, replaces: replaced?.id }), {
        since: call.since,
      });
      const unshown = this.#unshown?.reveal(step, terms.invalidatedBy, call.since);
      if (unshown) step.tell(this.kind, approval, { type: "invalidate", data: unshown });
      return approval;
    });
    const approvals = [...kept.map((approval) => approval.id), ...asked];
    for (const old of earlier)
      if (!approvals.includes(old.id)) step.tell(this.kind, old.id, { type: "withdraw", data: why });
    step.update(toolCalls, id, { approvals, deadlines: Object.keys(deadlines).length > 0 ? deadlines : undefined });
  }

  /** Marks the call's pending approvals that too few of the session's members can decide, for the attention list. */
  checkReach(step: Step, call: ToolCall): void {
    for (const { id, state, data } of this.of(step, call.data)) {
      const unreachable = (state === "pending" && !this.#isReachable(step, data, call)) || undefined;
      if (unreachable !== data.unreachable) step.update(this.kind, id, { unreachable });
    }
  }

  /** Tells the call's approvals that its action has started, or has given its start back. */
  tell(step: Step, { approvals = [] }: ToolCallData, type: "actionStarted" | "actionUnstarted"): void {
    for (const id of approvals) step.tell(this.kind, id, { type });
  }

  /** An approval whose call ended before it could start no longer stands, whatever stopped the call. */
  ended(step: Step, callId: string, { approvals, started, error = "" }: ToolCallData): void {
    if (!approvals) return;
    const unused = !started && step.item(toolCalls, callId)?.state !== "succeeded";
    for (const id of approvals)
      step.tell(this.kind, id, unused ? { type: "withdraw", data: { reason: error } } : { type: "actionEnded" });
  }

  #needsMembers(from: readonly string[]): boolean {
    return from.every((role) => this.#setup.reach?.[role]?.sessions === "own");
  }

  /**
   * A session knows the roles of its starter and of the call's requester. Any other member may hold the right one, and
   * is counted on until the approval has waited for `DOUBT_AFTER_MS`.
   */
  #isReachable(step: Step, approval: ApprovalData, call: ToolCall): boolean {
    const { from, quorum, votes, notRequester, requestedBy, doubted } = approval;
    if (!this.#needsMembers(from)) return true;
    const known = [call.data.order?.as, step.startedBy];
    const mayVote = (sub: string): boolean => {
      const person = known.find((caller) => caller?.sub === sub);
      if (votes.some(({ by }) => by === sub) || (notRequester && requestedBy.includes(sub))) return false;
      return person ? holdsAny(person, from) : !doubted;
    };
    return votes.length + step.members.filter(mayVote).length >= quorum;
  }

  #decided(step: Step, id: string, approval: ApprovalData): void {
    const call = step.item(toolCalls, approval.call);
    if (!call?.open || !call.data.approvals?.includes(id)) return;
    const all = this.of(step, call.data);
    const own = all.find((other) => other.id === id);
    if (own && own.state !== "approved") stopCall(step, call.id, `Its approval ${describeEnd(own.state, own.data)}`);
    else if (all.every(({ state }) => state === "approved")) this.#setup.granted(step, call.id);
  }
}
