/** The receiving side of an assignment: it begins a run, or waits for its turn, and the sender hears how it ended. */
import { z } from "zod";
import { type Delivered, defineItem, type Parentage, type Step, writeJson } from "../engine.ts";
import type { Feature } from "../feature.ts";
import { actFor, currentRun, hasOpenWork, hasPrompted, type Run, type RunEnd } from "../run.ts";
import { prompt } from "../transcript.ts";
import { type Assignment, type Lineage, mustExist, post } from "./assignment.ts";
import { pastRun, summaryOf } from "./past-runs.ts";
import { report, reportToParent } from "./reporting.ts";

const MAX_WAITING = 1_000;

/** An assignment that waits for the session's current run to end. */
const waiting = defineItem({
  kind: "assignment",
  data: z.object({ assignment: z.custom<Assignment>() }),
  events: { begin: { from: [] }, drop: { from: [] } },
  machine: (chart) =>
    chart({
      initial: "queued",
      states: {
        queued: { on: { begin: "begun", drop: "cancelled" } },
        begun: { type: "final" },
        cancelled: { type: "final" },
      },
    }),
  views: { operator: ({ data: { assignment } }) => ({ trigger: assignment.trigger.name }) },
});

/** Every agent has it, because a schedule or a parent that is made at run time may name any agent. */
export const intake: Feature = {
  name: "intake",
  items: [waiting, pastRun],
  events: {
    "work.assigned": { from: [], data: z.custom<Assignment>() },
    "work.withdrawn": { from: [], data: z.object({ id: z.string() }) },
  },
  on: { "work.assigned": assigned, "work.withdrawn": withdrawn, runCancelled: cancelledEarly },
  onWake(step) {
    const parentage = step.parent ? undefined : parentageIn(post.get(step)?.lineage);
    if (parentage) step.setParent(parentage);
  },
  onRunEnd(step, run, end) {
    if (post.get(step)) ended(step, run, end);
  },
};

function assigned(step: Step, event: Delivered): void {
  const assignment = event.data as Assignment;
  if (step.seq !== 1) checkEntry(step, assignment);
  const parentage = assignment.parentage ?? parentageIn(assignment.lineage);
  if (parentage) step.setParent(parentage);
  const run = currentRun(step);
  const failed = step.chartState === "failed";
  if (!run && !post.get(step)?.current) {
    begin(step, assignment);
    return;
  }
  // Joining a run means acting with its authority, so only work for the same identity may.
  if (run && !failed && !assignment.replyTo && run.as.sub === assignment.as.sub && run.as.via === assignment.as.via) {
    show(step, assignment);
    return;
  }
  if (step.open(waiting).length >= MAX_WAITING) step.refuse(`${MAX_WAITING} runs already wait for this session.`);
  step.add(waiting.create({ assignment }));
  post.set(step, post.get(step) ?? {});
  if (failed && run?.trigger.type !== "person") step.raise({ type: "cancel" });
}

/**
 * A run shows what it finds to whoever is in its session, and acts on what they have written there. So a trigger enters
 * an existing session only if its identity reaches it, and if nobody with fewer rights could have started it as a trap.
 */
function checkEntry(step: Step, { as, shared, join }: Assignment): void {
  if (post.get(step)?.lineage) step.refuse("This session takes its work from the session that delegated to it.");
  if (!shared) step.refuse("A session with this id was started by someone else.");
  if (as.roles.length > 0 && step.rolesOf(as).length === 0)
    step.refuse(`None of the roles of "${as.sub}" reaches this session.`, "forbidden");
  const starter = step.startedBy;
  // Only the app's own code can start a session without a role.
  const isOwn = starter.sub === as.sub || starter.roles.length === 0;
  // Any starter can make the identity a member, so membership does not make them its peer.
  const isPeer =
    as.roles.length > 0 && !step.members.includes(as.sub) && as.roles.every((role) => starter.roles.includes(role));
  if (!join && !isOwn && !isPeer)
    step.refuse(
      "A session with this id was started by someone else. If the trigger is meant to enter it, give it `join`.",
      "forbidden",
    );
}

/** For a child that release 0.1.0 delegated to, which copied members and named no parent. */
function parentageIn(lineage: Lineage | undefined): Parentage | undefined {
  const [root, parent] = [lineage?.ancestors[0], lineage?.ancestors.at(-1)];
  return root && parent && { root, parent };
}

function begin(step: Step, assignment: Assignment): void {
  const { id, replyTo, whenUnsure, history, trigger, as, requestedBy, lineage } = assignment;
  post.set(step, { current: { id, replyTo }, whenUnsure, history, lineage, requestedBy });
  show(step, assignment);
  actFor(step, { trigger, as, requestedBy });
}

function show(step: Step, { trigger, instruction, data }: Assignment): void {
  const text = (detail: unknown): string | undefined => (typeof detail === "string" ? detail : undefined);
  const about = {
    trigger: trigger.type,
    name: trigger.name,
    scheduledFor: text(trigger.scheduledFor),
    lastSuccess: text(trigger.lastSuccess),
  };
  // A task agent has already put its input to the model.
  const task = instruction ?? (hasPrompted(step) ? undefined : writeJson(step.input ?? {}));
  if (task !== undefined) prompt(step, task, { about });
  if (data !== undefined) prompt(step, data, { is: "data", about: { from: trigger.name } });
}

function withdrawn(step: Step, event: Delivered): void {
  mustExist(step);
  const { id } = event.data as { id: string };
  const { current, lineage } = post.get(step) ?? {};
  if (current?.id === id || (lineage && currentRun(step))) step.raise({ type: "cancel" });
  for (const item of step.open(waiting)) {
    if (item.data.assignment.id === id) step.tell(waiting, item.id, { type: "drop" });
  }
}

/** A paused session holds its assignment with no run begun, so no run's end will report a cancel. */
function cancelledEarly(step: Step): void {
  if (!post.get(step)?.current || currentRun(step)) return;
  answer(step, { outcome: "cancelled" });
  for (const { id, data } of step.open(waiting)) {
    step.tell(waiting, id, { type: "drop" });
    report(step, data.assignment, { outcome: "cancelled" });
  }
}

function answer(step: Step, end: RunEnd): void {
  const { current, ...kept } = post.get(step) ?? {};
  if (!current) return;
  post.set(step, kept.lineage ? { ...kept, answered: current } : kept);
  if (kept.lineage) reportToParent(step, end);
  else report(step, current, end);
}

function ended(step: Step, run: Run, end: RunEnd): void {
  const { current, history, lineage } = post.get(step) ?? {};
  if (current && history) step.add(pastRun.create({ list: history, summary: summaryOf(run, end) }));
  answer(step, end);
  // Neither a cancel nor a fact from above would reach what a child still has open once it has answered.
  if (current && lineage && end.outcome !== "cancelled" && hasOpenWork(step))
    step.raise({ type: end.outcome === "failed" ? "cancel" : "runCancelled" });
  const [next] = step.open(waiting);
  if (!next) return;
  if (end.outcome === "failed") {
    // Nobody is there to resume it, and others wait behind it.
    if (run.trigger.type !== "person") step.raise({ type: "cancel" });
    return;
  }
  step.tell(waiting, next.id, { type: "begin" });
  begin(step, next.data.assignment);
}
