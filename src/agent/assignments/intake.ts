/** The receiving side of an assignment: it begins a run, or waits for its turn, and the sender hears how it ended. */
import { z } from "zod";
import { type Delivered, defineItem, type ItemChange, type Step } from "../../engine.ts";
import type { Feature } from "../feature.ts";
import { currentRun, loop, type Run, type RunEnd } from "../run.ts";
import { prompt } from "../transcript.ts";
import { type Assignment, asSession, mustExist, type Need, post } from "./assignment.ts";
import { pastRun, summaryOf } from "./past-runs.ts";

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
  onItems(step, changes) {
    const own = post.get(step);
    if (!own?.lineage) return;
    for (const change of changes) showNeed(step, change);
    // A child that has answered is out of its parent's reach, so a late result goes on record and begins no run.
    const { run, fresh, next } = loop.get(step);
    if (!own.current && !run && fresh && !next) loop.patch(step, { fresh: undefined });
  },
  onRunEnd(step, run, end) {
    if (post.get(step)) ended(step, run, end);
  },
};

function assigned(step: Step, event: Delivered): void {
  const assignment = event.data as Assignment;
  if (!assignment.shared && step.seq !== 1) step.refuse("A session with this id was started by someone else.");
  for (const sub of assignment.members ?? []) step.addMember(sub);
  const run = currentRun(step);
  const failed = step.chartState === "failed";
  if (!run && !post.get(step)?.current) {
    begin(step, assignment);
    return;
  }
  // Joining a run means acting with its authority, so only work for the same identity may.
  if (run && !failed && !assignment.replyTo && run.as.sub === assignment.as.sub) {
    show(step, assignment);
    return;
  }
  if (step.open(waiting).length >= MAX_WAITING) step.refuse(`${MAX_WAITING} runs already wait for this session.`);
  step.add(waiting.create({ assignment }));
  post.set(step, post.get(step) ?? {});
  if (failed && run?.trigger.type !== "person") step.raise({ type: "cancel" });
}

function begin(step: Step, assignment: Assignment): void {
  const { id, replyTo, whenUnsure, history, trigger, as } = assignment;
  const lineage = assignment.lineage ?? post.get(step)?.lineage;
  post.set(step, { current: { id, replyTo }, whenUnsure, history, lineage });
  show(step, assignment);
  loop.patch(step, { next: { trigger, as }, askers: undefined });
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
  const task = instruction ?? (loop.get(step).fresh ? undefined : JSON.stringify(step.input ?? {}));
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
  const { current, ...kept } = post.get(step) ?? {};
  if (!current || currentRun(step)) return;
  post.set(step, kept);
  report(step, current, { outcome: "cancelled" });
  for (const { id, data } of step.open(waiting)) {
    step.tell(waiting, id, { type: "drop" });
    report(step, data.assignment, { outcome: "cancelled" });
  }
}

function report(step: Step, { id, replyTo }: Pick<Assignment, "id" | "replyTo">, end: RunEnd): void {
  if (!replyTo) return;
  const { item, ...to } = replyTo;
  step.send(to, { type: "work.ended", item, data: { ...end, id } }, { as: asSession(step) });
}

function ended(step: Step, run: Run, end: RunEnd): void {
  const { current, ...kept } = post.get(step) ?? {};
  if (current) post.set(step, kept);
  if (current && kept.history) step.add(pastRun.create({ list: kept.history, summary: summaryOf(run, end) }));
  if (current) report(step, current, end);
  // Neither a cancel nor a fact from above would reach the calls that a failed child still has open.
  if (current && kept.lineage && end.outcome === "failed" && loop.get(step).open) step.raise({ type: "cancel" });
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

function showNeed(step: Step, { item, before }: ItemChange): void {
  if (item.kind !== "approval" && item.kind !== "question") return;
  const open = item.state === "pending";
  if (open === (before?.state === "pending")) return;
  const { agent, session } = step.address;
  passNeedUp(step, { agent, session, item: item.id, kind: item.kind, from: (item.data as Need).from }, open);
}

/** Tells the parent, if there is one, that something below it began or ceased to wait for a person. */
export function passNeedUp(step: Step, need: Need, open: boolean): void {
  const { lineage, current } = post.get(step) ?? {};
  if (!lineage || !current?.replyTo) return;
  const { item, ...to } = current.replyTo;
  step.send(to, { type: "work.needs", item, data: { need, open } }, { as: asSession(step) });
}
