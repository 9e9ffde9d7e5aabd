/** What the states of a workflow's chart do. */

import type { z } from "zod";
import type { Delegation } from "../../agent/delegation/delegation.ts";
import { type DelegationData, describeDelegation } from "../../agent/delegation/delegation-item.ts";
import {
  type Delivered,
  type Item,
  type ItemChange,
  messageOf,
  type Step,
  sameValue,
  toMs,
} from "../../agent/engine.ts";
import type { Gate } from "../../agent/gate/gate.ts";
import { pauseOf } from "../../agent/pause.ts";
import { eventName } from "../../agent/tool.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import { backoffMs } from "../../machines/backoff.ts";
import { ApprovalSteps } from "./approval-steps.ts";
import type { Way } from "./chart.ts";
import { allNodes, type Block, type Failure, type FlowNode, type Leaf, type Scope } from "./flow.ts";
import { patch, progress, without } from "./progress.ts";
import { hasResult, keepResult, resultsOf } from "./results.ts";
import { type NextRounds, Rounds } from "./rounds.ts";
import { deferredMove, defineStep, type StepData, type StepKind } from "./step-item.ts";
import { agentStepInput, toolNameOf } from "./step-tools.ts";

const MAX_RETRY_WAIT_MS = 86_400_000;
/** One commit can raise only so many events in a row, so a longer stretch of instant steps goes on in the next. */
const MOVES_PER_COMMIT = 8;

export interface RunnerSetup {
  readonly nodes: ReadonlyMap<string, FlowNode>;
  readonly gate: Gate;
  readonly delegation: Delegation;
  /** The schema of the workflow's own input. */
  readonly input: z.ZodType | undefined;
  result(scope: Scope): unknown;
}

type Outcome = { readonly output: unknown } | Omit<Failure, "step">;

const TIMED_OUT = { code: "timeout", message: "It took too long." };

export class Runner {
  readonly kind: StepKind;
  readonly #setup: RunnerSetup;
  readonly #rounds: Rounds;
  readonly #approvals: ApprovalSteps;

  constructor(setup: RunnerSetup) {
    this.#setup = setup;
    this.kind = defineStep({
      perform: (step, id) => this.#perform(step, id),
      timeUp: (step, id, data) => this.#timeUp(step, id, data),
    });
    this.#approvals = new ApprovalSteps(setup.nodes, setup.gate, this.kind);
    this.#rounds = new Rounds(this.kind);
  }

  begin(step: Step, name: string): void {
    const node = this.#leaf(name);
    if (node.forEach || node.loop) this.#nextRounds(step, node, (scope) => this.#rounds.first(step, node, scope));
    else this.#try(step, node, 1, undefined);
  }

  #nextRounds(step: Step, node: Leaf, decide: (scope: Scope) => NextRounds): void {
    const decided = this.#evaluate(step, decide);
    const next = "output" in decided ? (decided.output as NextRounds) : decided;
    if ("begin" in next) {
      for (const index of next.begin) this.#try(step, node, 1, index);
      return;
    }
    // One more item stands for the step as a whole.
    const { name, type } = node;
    const record = { name, type, attempt: 1, delayMs: 0 };
    if ("output" in next) {
      keepResult(step, name, step.add(this.kind.create({ ...record, ...next }), { ended: "succeeded" }), next.output);
      this.#go(step, name, "on");
    } else {
      step.add(this.kind.create({ ...record, failure: { ...next, step: name } }), { ended: "failed" });
      this.#go(step, name, next);
    }
  }

  #try(step: Step, node: Leaf, attempt: number, index: number | undefined): void {
    const { name, type, retry, timeout } = node;
    const firstMs = toMs(retry?.wait ?? "1s", "A retry's `wait`");
    const backoff = { firstMs, maxMs: Math.max(firstMs, MAX_RETRY_WAIT_MS), jitter: 0 };
    // A round that ends within its own commit must not begin the next there, or a long list would outgrow the commit.
    const leastMs = type === "tool" && node.tool.apply ? 1 : 0;
    const pauseMs = index ? Math.max(leastMs, toMs(node.loop?.wait ?? 0, "A loop's `wait`")) : 0;
    const delayMs = attempt === 1 ? pauseMs : backoffMs(attempt - 1, backoff, name);
    const limit = this.#evaluate(step, (scope) => {
      // A tool's timeout is its effect's, which knows whether it may have acted.
      const given = type === "wait" ? node.duration : type === "tool" ? undefined : timeout;
      return given === undefined ? given : toMs(typeof given === "function" ? atOnce(given(scope)) : given, "The wait");
    });
    const limitMs = "output" in limit ? (limit.output as number | undefined) : undefined;
    const id = step.add(this.kind.create({ name, type, attempt, index, delayMs, limitMs }));
    if (!("output" in limit)) this.#finish(step, id, limit);
  }

  /** The chart has left the step, so whatever it still has going is stopped. */
  leave(step: Step, name: string): void {
    for (const { id, data } of step.open(this.kind)) {
      if (data.name !== name || data.failure || hasResult(step, name)) continue;
      step.update(this.kind, id, { failure: { step: name, code: "cancelled", message: "It was stopped." } });
      step.tell(this.kind, id, { type: "stop" });
      this.#stopWork(step, data);
    }
  }

  choose(step: Step, name: string): void {
    const node = this.#setup.nodes.get(name) as FlowNode & { type: "branch" };
    const chosen = this.#evaluate(step, node.when);
    this.#go(step, name, "output" in chosen ? (chosen.output ? "yes" : "no") : chosen);
  }

  conclude(step: Step, name: string): void {
    const made = this.#evaluate(step, this.#setup.result);
    if ("output" in made) patch(step, { result: made.output });
    this.#go(step, name, "output" in made ? "on" : made);
  }

  caught(step: Step, name: string): void {
    const { results, failure, standing, fallen } = progress.get(step);
    const abandoned = allNodes((this.#setup.nodes.get(name) as Block).paths[0] ?? []).map((node) => node.name);
    patch(step, { standing: without(standing, abandoned), fallen: without(fallen, abandoned) });
    patch(step, { results: { ...results, [name]: failure }, failure: undefined });
  }

  /** One of the workflow's own events. */
  hear(step: Step, { type, data, sender }: Delivered): void {
    const { early, standing, senders = [] } = progress.get(step);
    const awaits = (node: FlowNode | undefined): boolean => node?.type === "event" && node.event === type;
    const waiting = step.open(this.kind).filter((item) => awaits(this.#setup.nodes.get(item.data.name)));
    const awaited = [...this.#setup.nodes.values()].some(awaits);
    if (awaited && sender && !senders.includes(sender.sub)) patch(step, { senders: [...senders, sender.sub] });
    for (const { id } of waiting) this.#finish(step, id, { output: data });
    if (waiting.length === 0 && awaited) patch(step, { early: { ...early, [type]: { data } } });

    const undone = Object.keys(standing).filter((name) => this.#invalidates(step, name, type, data));
    this.#takeBack(step, undone, `was invalidated by the event "${type}".`);
  }

  /** A topic that has forgotten part of the run may have had an event that invalidates an approval which has passed. */
  caughtUp(step: Step, { data }: Delivered): void {
    const { topic, complete } = data as { topic: string; complete: boolean };
    const exposed = Object.entries(progress.get(step).standing).flatMap(([name, facts]) =>
      facts.length > 0 ? name : [],
    );
    if (!complete)
      this.#takeBack(
        step,
        exposed,
        `no longer stands: the events about "${topic}" are not all known. Name that topic under the workflow's \`topics\`.`,
      );
  }

  #takeBack(step: Step, undone: readonly string[], why: string): void {
    if (undone.length === 0) return;
    const { standing, fallen } = progress.get(step);
    const stale = `The approval "${undone[0]}" ${why}`;
    const reasons = Object.fromEntries(undone.map((name) => [name, stale]));
    patch(step, { fallen: { ...fallen, ...reasons }, standing: without(standing, undone) });
    for (const { id, data: open } of step.open(this.kind)) {
      // An action that has started cannot be called back. The step after it fails in its place.
      const started =
        open.type === "tool" && open.item && step.item(this.#setup.gate.toolCall, open.item)?.data.started;
      if (!started) this.#finish(step, id, { code: "invalidated", message: stale });
    }
  }

  ended(step: Step): void {
    this.#approvals.withdraw(step);
  }

  /** The session has been loaded, perhaps by other code than before. */
  woke(step: Step): void {
    const { standing } = progress.get(step);
    const current = Object.keys(standing).map((name): [string, readonly string[]] => {
      const node = this.#setup.nodes.get(name);
      return [name, node?.type === "approval" ? (node.rule.invalidatedBy?.map(eventName) ?? []) : []];
    });
    if (!sameValue(Object.fromEntries(current), standing)) patch(step, { standing: Object.fromEntries(current) });
    this.#approvals.review(step);
  }

  changed(step: Step, changes: readonly ItemChange[]): void {
    this.#takeBack(step, this.#approvals.decided(step), "was asked for again after a deploy, and was not given.");
    for (const { item } of changes) {
      if (item.kind === "toolCall" ? item.open : item.kind !== "delegation") continue;
      const owner = step.open(this.kind).find(({ data }) => data.item === item.id);
      if (!owner) continue;
      const call = item.kind === "toolCall" ? (item as Item<ToolCallData>) : undefined;
      if (call && (owner.data.type !== "agent" || call.data.item === undefined)) {
        this.#finish(step, owner.id, this.#called(step, call, owner.data));
        continue;
      }
      if (call) step.update(this.kind, owner.id, { item: call.data.item });
      const child = step.item(this.#setup.delegation.kind, call?.data.item ?? item.id);
      const outcome = child && delegated(child, owner.data);
      if (outcome) this.#finish(step, owner.id, outcome, !child.data.acted);
    }
  }

  /** Gives the steps whose time ran out during a pause their time again. */
  resumed(step: Step): void {
    for (const { id, data } of step.open(this.kind)) {
      if (!data.overdue) continue;
      step.update(this.kind, id, { overdue: undefined });
      step.tell(this.kind, id, { type: "extend" });
    }
  }

  #timeUp(step: Step, id: string, data: StepData): void {
    if (data.type === "wait") this.#finish(step, id, { output: undefined });
    else if (data.type !== "agent") this.#finish(step, id, TIMED_OUT);
    else if (pauseOf(step.state)) step.update(this.kind, id, { overdue: true });
    else if (!step.item(this.#setup.delegation.kind, data.item ?? id)) this.#finish(step, id, TIMED_OUT);
    else {
      step.update(this.kind, id, { timedOut: true });
      this.#stopWork(step, data);
    }
  }

  #perform(step: Step, id: string): void {
    const { name, failure, item, index } = (step.item(this.kind, id) as Item<StepData>).data;
    if (failure || item !== undefined) return;
    const node = this.#leaf(name);
    const { fallen, early } = progress.get(step);
    const [stale] = Object.values(fallen);
    if (stale) {
      this.#finish(step, id, { code: "invalidated", message: stale });
      return;
    }
    if (node.type === "wait") return;
    if (node.type === "event") {
      if (!Object.hasOwn(early, node.event)) return;
      const { [node.event]: taken, ...rest } = early;
      patch(step, { early: rest });
      this.#finish(step, id, { output: taken?.data });
      return;
    }
    if (node.type === "guard") {
      const unmet = this.#evaluate(step, node.unmet);
      this.#finish(
        step,
        id,
        "output" in unmet && unmet.output ? { code: "guard", message: String(unmet.output) } : unmet,
      );
      return;
    }
    const given = this.#evaluate(
      step,
      (scope) => node.input?.(index === undefined ? scope : this.#rounds.scopeOf(step, node, scope, index)) ?? {},
    );
    if (!("output" in given)) {
      this.#finish(step, id, given);
      return;
    }
    const input = node.type === "agent" ? agentStepInput(node, given.output) : given.output;
    // The workflow's input, passed on as it is to the same schema, must not be transformed a second time.
    const schema = node.type === "agent" ? node.agent.input : node.type === "tool" ? node.tool.input : undefined;
    const parsed = given.output === step.input && schema !== undefined && schema === this.#setup.input;
    // No model reads a workflow's facts, so every one since the run began counts against the call.
    const call = this.#setup.gate.propose(step, toolNameOf(node, this.#setup.nodes), input, 0, { parsed });
    step.update(this.kind, id, { item: call });
    if (node.type === "approval") this.#approvals.asked(step, name, call);
  }

  #called(step: Step, { state, data }: Item<ToolCallData>, { type }: StepData): Outcome {
    const approvals = (data.approvals ?? []).flatMap((id) => step.item(this.#setup.gate.approval, id) ?? []);
    const approvedBy = approvals.flatMap((approval) => approval.data.votes.map(({ by }) => by));
    if (state === "succeeded") return { output: type === "approval" ? { approvedBy } : data.output };
    const refusal = state === "cancelled" ? approvals.find((approval) => approval.state !== "approved") : undefined;
    return { code: refusal?.state ?? state, message: data.error ?? "" };
  }

  /** `repeatable` is false when another try could repeat an action that this one took. */
  #finish(step: Step, id: string, outcome: Outcome, repeatable = true): void {
    const { data } = step.item(this.kind, id) as Item<StepData>;
    const { name, attempt, index } = data;
    if (data.failure || hasResult(step, name)) return;
    const node = this.#leaf(name);
    if ("output" in outcome) {
      step.update(this.kind, id, outcome);
      step.tell(this.kind, id, { type: "succeed" });
      if (index !== undefined) {
        // After a failure the chart is about to leave the step, so no further round begins.
        if (!progress.get(step).failure)
          this.#nextRounds(step, node, (scope) => this.#rounds.after(step, node, scope, index, id));
        return;
      }
      const facts = node.type === "approval" ? (node.rule.invalidatedBy?.map(eventName) ?? []) : undefined;
      if (facts) patch(step, { standing: { ...progress.get(step).standing, [name]: facts } });
      keepResult(step, name, id, outcome.output);
      this.#go(step, name, "on");
      return;
    }
    step.update(this.kind, id, { failure: { ...outcome, step: name } });
    step.tell(this.kind, id, { type: "fail" });
    this.#stopWork(step, data);
    const retries = (outcome.code === "failed" || outcome.code === "timeout") && attempt < (node.retry?.attempts ?? 1);
    if (retries && repeatable) this.#try(step, node, attempt + 1, index);
    else this.#go(step, name, outcome);
  }

  #go(step: Step, name: string, way: Way | Omit<Failure, "step">): void {
    const { failure, moves } = progress.get(step);
    const count = moves?.seq === step.seq ? moves.count + 1 : 1;
    const failed = typeof way === "string" ? undefined : { ...way, step: name };
    patch(step, { failure: failure ?? failed, moves: { seq: step.seq, count } });
    const data = { step: name, way: typeof way === "string" ? way : "fail" } as const;
    // A failure is never put off: other paths must stop in the commit that it happens in.
    if (count > MOVES_PER_COMMIT && !failed) step.add(deferredMove.create(data));
    else step.raise({ type: "flow.next", data });
  }

  #stopWork(step: Step, { type, item }: StepData): void {
    const { gate, delegation } = this.#setup;
    if (item === undefined) return;
    const child = type === "agent" ? step.item(delegation.kind, item) : undefined;
    if (child?.state === "running") step.tell(delegation.kind, item, { type: "cancel" });
    else if (!child) step.tell(gate.toolCall, item, { type: "stop", data: { reason: "Its step was stopped." } });
  }

  #invalidates(step: Step, name: string, type: string, data: unknown): boolean {
    const node = this.#setup.nodes.get(name);
    if (node?.type !== "approval") return false;
    return (node.rule.invalidatedBy ?? []).some((rule) => {
      if (eventName(rule) !== type || typeof rule === "string") return rule === type;
      const judged = this.#evaluate(step, (scope) =>
        rule.when(data as Record<string, unknown>, node.input?.(scope) as never),
      );
      // A fact that cannot be judged harmless counts.
      return !("output" in judged) || judged.output;
    });
  }

  /** A throw in the author's function fails the step, so that the workflow's own error handling takes it. */
  #evaluate(step: Step, read: (scope: Scope) => unknown): Outcome {
    const scope = { input: step.input, steps: resultsOf(step, this.kind) };
    try {
      return { output: atOnce(read(scope)) };
    } catch (error) {
      return { code: "error", message: messageOf(error) };
    }
  }

  #leaf(name: string): Leaf {
    return this.#setup.nodes.get(name) as Leaf;
  }
}

/** A promise or a generator is truthy, so one that a pure function returned would pass for a yes. */
function atOnce<T>(value: T): T {
  const { then, next } = (value ?? {}) as { then?: unknown; next?: unknown };
  if (typeof then !== "function" && typeof next !== "function") return value;
  if (value instanceof Promise) value.catch(() => {});
  throw new TypeError("A workflow's functions must answer at once. Look things up in a tool step.");
}

/** Undefined while the child is at work, and while one that did not succeed has an action in doubt. */
function delegated({ state, open, data }: Item<DelegationData>, { timedOut }: StepData): Outcome | undefined {
  if (state === "succeeded") return { output: data.result === undefined ? (data.text ?? "") : data.result };
  if (open) return undefined;
  return timedOut && state === "cancelled" ? TIMED_OUT : { code: state, message: describeDelegation(state, data) };
}
