/** Puts a workflow's chart, its calls and the app's features together into one session definition. */
import { z } from "zod";
import { rolesOf } from "../../agent/agent-config.ts";
import { assemble, chain } from "../../agent/assemble.ts";
import type { Delegation } from "../../agent/delegation/delegation.ts";
import {
  type ActionArgs,
  type AnyItemKind,
  type Delivered,
  defineSession,
  type ItemChange,
  type SessionDefinition,
  type Step,
  type Subject,
  type ViewArgs,
} from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import { Gate } from "../../agent/gate/gate.ts";
import { runCancelled } from "../../agent/loop-chart.ts";
import { clearPause, pauseHandlers, pauseOf } from "../../agent/pause.ts";
import { type RunEnd, runItem } from "../../agent/run.ts";
import { beginRun, closeRun, type RunOwner } from "../../agent/run-record.ts";
import { isAskingAgain } from "./approval-steps.ts";
import { chartOf, flowEvents } from "./chart.ts";
import { allNodes } from "./flow.ts";
import { progress } from "./progress.ts";
import { roundList } from "./rounds.ts";
import { Runner } from "./runner.ts";
import { deferredMove } from "./step-item.ts";
import { agentStepTools } from "./step-tools.ts";
import type { Workflow, WorkflowPlan, WorkflowView } from "./workflow-config.ts";

export function buildWorkflow(plan: WorkflowPlan, given: readonly Feature[], delegation: Delegation): Workflow {
  const { name, version = 1, events = {} } = plan;
  const roles = rolesOf(plan);
  const nodes = new Map(allNodes(plan.nodes).map((node) => [node.name, node]));
  // Later steps read the steps' results, so an edit of what an approver was shown would change nothing.
  const ownRules: Feature = {
    name: "workflow",
    items: [roundList],
    requesters: (step) => progress.get(step).senders,
    gate: (step, { id, name: called }) =>
      nodes.get(called)?.type === "approval" && step.item(gate.toolCall, id)?.data.approvals
        ? { deny: "This step can be approved or rejected, but not edited." }
        : undefined,
  };
  const features = [ownRules, ...given];
  const owner: RunOwner = { name, version, model: { name: "none" }, features };
  const tools = { ...plan.tools, ...agentStepTools(nodes, delegation) };
  const controllers = [...roles.starters, "operator"];
  const gate: Gate = new Gate({
    name,
    roles: roles.all,
    reach: plan.roles,
    chatRoles: roles.starters,
    events,
    tools,
    features,
    kinds: [delegation.kind.kind],
  });
  const runner = new Runner({ input: plan.input, nodes, gate, delegation, result: (scope) => plan.result?.(scope) });
  const named = (act: (step: Step, name: string) => void) => (args: ActionArgs) =>
    act(args.step, args.params as string);
  const hear = (step: Step, event: Delivered): void => runner.hear(step, event);
  const show = ({ data, viewer }: ViewArgs): WorkflowView => {
    const { result, failure: error } = progress.read(data);
    const sees = viewer.roles.some((role) => roles.starters.includes(role) || role === "auditor");
    const paused = pauseOf(data);
    return sees ? { result, error, paused } : { error: error && { step: error.step, code: error.code }, paused };
  };

  const added = assemble(name, features);
  const builtIn = {
    cancel: { from: controllers, description: "Stop the run." },
    pause: { from: controllers, description: "Let no step act until resumed." },
    resume: { from: controllers, description: "Carry on a paused run." },
    runCancelled,
    ...flowEvents,
  };
  const items: AnyItemKind[] = [runner.kind, deferredMove, ...gate.items, runItem, ...added.items];

  const definition: SessionDefinition = defineSession({
    name,
    description: plan.description,
    version,
    input: plan.input,
    attributes: plan.attributes,
    state: z.looseObject({}),
    roles: Object.fromEntries(
      Object.entries(plan.roles).map(([role, { sessions, start }]) => [role, { sessions, start }]),
    ),
    events: added.events(builtIn, events),
    items,
    effects: added.effects({}),
    machine: (chart) => chart(chartOf(plan.nodes)),
    actions: {
      begin: named((step, leaf) => runner.begin(step, leaf)),
      leave: named((step, leaf) => runner.leave(step, leaf)),
      choose: named((step, block) => runner.choose(step, block)),
      caught: named((step, block) => runner.caught(step, block)),
      conclude: named((step, last) => runner.conclude(step, last)),
      end: named((step, outcome) => {
        runner.ended(step);
        endRun(step, owner, outcome as RunEnd["outcome"]);
      }),
    },
    on: chain([
      pauseHandlers,
      gate.handlers,
      { resume: (step) => runner.resumed(step), "topic.caughtUp": (step, event) => runner.caughtUp(step, event) },
      ...added.handlers,
      Object.fromEntries(Object.keys(events).map((type) => [type, hear])),
    ]),
    refuse: (args) => added.refuse(args) ?? refusal(args),
    onStart(step: Step) {
      for (const topic of plan.topics?.(step.input) ?? []) step.subscribe(topic);
      added.onStart(step);
    },
    onWake(step: Step, stored: { readonly format: number }) {
      added.onWake(step, stored);
      gate.onWake(step);
      runner.woke(step);
    },
    onItems(step: Step, changes: readonly ItemChange[]) {
      added.onItems(step, changes);
      runner.changed(step, changes);
    },
    onQuiet(step: Step) {
      gate.onQuiet(step);
      added.onQuiet(step);
      if (step.chartState !== "ready") return;
      beginRun(step, owner, { type: "start" });
      step.raise({ type: "flow.begin" });
    },
    views: { "*": show, operator: show, auditor: show },
  });
  return { ...definition, config: plan, tools, needs: added.needs } as Workflow;
}

function refusal({ data, type }: Subject & { type: string }): string | undefined {
  if (type === "resume" && isAskingAgain(data)) return "The run waits for an approval that is being asked for again.";
  if (type === "resume" && !pauseOf(data)) return "The run is not paused.";
  return type === "pause" && pauseOf(data) ? "The run is already paused." : undefined;
}

function endRun(step: Step, owner: RunOwner, outcome: RunEnd["outcome"]): void {
  const { result, failure } = progress.get(step);
  const text = failure && `The step "${failure.step}" ended as ${failure.code}. ${failure.message}`;
  clearPause(step);
  closeRun(step, owner, { outcome, result, text, step: failure?.step } as RunEnd);
}
