/** Puts a workflow's chart, its calls and the app's features together into one session definition. */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { rolesOf } from "../../agent/agent-config.ts";
import { chain, mergeNamed } from "../../agent/build-agent.ts";
import { Calls } from "../../agent/calls.ts";
import type { Delegation } from "../../agent/delegation/delegation.ts";
import type { Feature } from "../../agent/feature.ts";
import { runCancelled } from "../../agent/loop-chart.ts";
import { actingAs, currentRun, loop, type RunEnd, runItem } from "../../agent/run.ts";
import { beginRun, type RunOwner, recordRun } from "../../agent/run-record.ts";
import {
  type ActionArgs,
  type Delivered,
  defineSession,
  type ItemChange,
  type Step,
  type ViewArgs,
} from "../../engine.ts";
import { chartOf, flowEvents } from "./chart.ts";
import { allNodes } from "./flow.ts";
import { progress } from "./progress.ts";
import { Runner } from "./runner.ts";
import { deferredMove } from "./step-item.ts";
import type { Workflow, WorkflowPlan, WorkflowView } from "./workflow-config.ts";

export function buildWorkflow(plan: WorkflowPlan, given: readonly Feature[], delegation: Delegation): Workflow {
  const { name, version = 1, events = {} } = plan;
  const roles = rolesOf(plan);
  const nodes = new Map(allNodes(plan.nodes).map((node) => [node.name, node]));
  // Later steps read the steps' results, so an edit of what an approver was shown would change nothing.
  const noEdits: Feature = {
    name: "workflow",
    gate: (step, { id, name: called, input }) =>
      nodes.get(called)?.type === "approval" &&
      !isDeepStrictEqual(step.item(calls.toolCall, id)?.data.input, JSON.parse(JSON.stringify(input)))
        ? { deny: "This step can be approved or rejected, but not edited." }
        : undefined,
  };
  const features = [noEdits, ...given];
  const owner: RunOwner = { name, version, model: { name: "none" }, features };
  const calls: Calls = new Calls({
    name,
    roles: roles.all,
    chatRoles: roles.starters,
    events,
    tools: plan.tools,
    features,
    kinds: [],
    requester: (step) => ({ as: actingAs(step), trigger: currentRun(step)?.trigger, askers: [] }),
    paused: () => false,
  });
  const runner = new Runner({ nodes, calls, delegation, result: (scope) => plan.result?.(scope) });
  const named = (act: (step: Step, name: string) => void) => (args: ActionArgs) =>
    act(args.step, args.params as string);
  const hear = (step: Step, event: Delivered): void => runner.hear(step, event);
  const show = ({ data, viewer }: ViewArgs): WorkflowView => {
    const { result, failure: error } = progress.read(data);
    const sees = viewer.roles.some((role) => roles.starters.includes(role) || role === "auditor");
    return sees ? { result, error } : { error: error && { step: error.step, code: error.code } };
  };

  const definition = defineSession({
    name,
    description: plan.description,
    version,
    input: plan.input,
    state: z.looseObject({}),
    roles: plan.roles,
    events: mergeNamed<unknown>(name, "an event", [
      { cancel: { from: [...roles.starters, "operator"], description: "Stop the run." }, runCancelled },
      flowEvents,
      ...features.map((feature) => feature.events),
      events,
    ]),
    items: [
      runner.kind,
      deferredMove,
      calls.toolCall,
      calls.approval,
      runItem,
      ...features.flatMap((feature) => feature.items ?? []),
    ],
    effects: mergeNamed(
      name,
      "an effect",
      features.map((feature) => feature.effects),
    ),
    machine: (chart: (config: object) => unknown) => chart(chartOf(plan.nodes)),
    actions: {
      begin: named((step, leaf) => runner.begin(step, leaf)),
      leave: named((step, leaf) => runner.leave(step, leaf)),
      choose: named((step, block) => runner.choose(step, block)),
      caught: named((step, block) => runner.caught(step, block)),
      conclude: named((step, last) => runner.conclude(step, last)),
      end: named((step, outcome) => endRun(step, owner, outcome as RunEnd["outcome"])),
    },
    on: chain([
      ...features.map((feature) => feature.on ?? {}),
      Object.fromEntries(Object.keys(events).map((type) => [type, hear])),
    ]),
    onStart(step: Step) {
      for (const topic of plan.topics?.(step.input) ?? []) step.subscribe(topic);
      for (const feature of features) feature.onStart?.(step);
    },
    onItems(step: Step, changes: readonly ItemChange[]) {
      for (const feature of features) feature.onItems?.(step, changes);
      runner.changed(step, changes);
    },
    onQuiet(step: Step) {
      if (step.chartState !== "ready") return;
      loop.patch(step, { fresh: undefined });
      beginRun(step, owner, { type: "start" });
      step.raise({ type: "flow.begin" });
    },
    views: { "*": show, operator: show, auditor: show },
  } as never);
  const needs = {
    agents: features.flatMap((feature) => feature.agents ?? []),
    extensions: features.flatMap((feature) => feature.extensions ?? []),
  };
  return { ...definition, config: plan, needs } as unknown as Workflow;
}

function endRun(step: Step, owner: RunOwner, outcome: RunEnd["outcome"]): void {
  const run = currentRun(step);
  if (!run) return;
  const { result, failure } = progress.get(step);
  const text = failure && `The step "${failure.step}" ended as ${failure.code}. ${failure.message}`;
  loop.patch(step, { run: undefined, as: run.as });
  recordRun(step, owner, run, { outcome, result, text, step: failure?.step } as RunEnd);
}
