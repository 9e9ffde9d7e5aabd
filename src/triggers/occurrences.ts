/** Takes a schedule's occurrences from due to ended. Each step is one commit, so each occurrence starts once. */
import { type Assignment, asSession, idOf, type Report, relayed } from "../agent/assignments/assignment.ts";
import type { Caller, EffectFailure } from "../agent/engine.ts";
import type { Notifier } from "../agent/notifications/notifier.ts";
import { hasLapsed, nextReviewAt } from "./lapse.ts";
import { iso, type Occurrence, type PastOccurrence, type ScheduleStep, termsOf } from "./schedule-state.ts";
import { dueAt, MAX_CATCH_UP, nextAfter } from "./timing.ts";

const RECENT = 10;
const MAX_RUNNING = 100;
/** Long enough for a rolling deploy, in which some workers have not heard of a new trigger. */
const RETIRE_AFTER_MS = 3_600_000;

/** A frequent schedule often overlaps its last run. One that is still behind the same run after this long is stuck. */
const HELD_UP_AFTER_MS = 1_800_000;

/** Sets the timer for the first occurrence after `after`. */
export function arm(step: ScheduleStep, after: number): void {
  const { anchor, firedUpTo } = step.state;
  step.setState({ nextAt: nextAfter(termsOf(step).timing, anchor, Math.max(after, firedUpTo)) });
  wait(step);
}

/** Sets the timer for the occurrence that is next, even if it is overdue. */
export function wait(step: ScheduleStep): void {
  const { nextAt } = step.state;
  step.setState({ waitMs: nextAt && Math.max(0, Math.min(nextAt, nextReviewAt(step)) - step.now) });
  step.raise({ type: nextAt === undefined ? "finish" : "arm" });
}

export function wake(step: ScheduleStep): void {
  if (hasLapsed(step)) step.raise({ type: "lapse" });
  else if (step.now < (step.state.nextAt as number)) wait(step);
  else fire(step);
}

function fire(step: ScheduleStep): void {
  const { timing, missed } = termsOf(step);
  const first = step.state.nextAt as number;
  const due = dueAt(timing, step.state.anchor, first, step.now, missed);
  if (due[0] !== first) remember(step, { scheduledFor: first, outcome: "missed" });
  for (const at of due) admit(step, at, String(at), due.length > 1);
  step.setState({ firedUpTo: step.now });
  arm(step, step.now);
}

/** Applies the overlap policy. Occurrences that are made up for take turns, whatever it is. */
export function admit(step: ScheduleStep, scheduledFor: number, key: string, catchingUp = false): void {
  const { overlap } = termsOf(step);
  const occurrence = { id: idOf(step.address.session, key), scheduledFor };
  const { running, queued } = step.state;
  const policy = catchingUp && overlap !== "allow" ? "queue" : overlap;
  if (running.length === 0 || (policy === "allow" && running.length < MAX_RUNNING)) {
    launch(step, occurrence);
    return;
  }
  if (policy === "replace") {
    withdrawAll(step);
    launch(step, occurrence);
    return;
  }
  step.run("look", running);
  if (policy === "queue" && queued.length < MAX_CATCH_UP) step.setState({ queued: [...queued, occurrence] });
  else remember(step, { scheduledFor, outcome: "skipped", reason: "An earlier run had not ended." });
}

/** Puts the schedule on the attention list, and tells people once, when one run keeps later ones from starting. */
export function noticeHoldUp(step: ScheduleStep, notifier: Notifier): void {
  const { running, queued, recent, heldUpBy } = step.state;
  const [oldest] = running;
  if (oldest?.assigned === undefined || oldest.id === heldUpBy || step.now - oldest.assigned < HELD_UP_AFTER_MS) return;
  const skipped = recent.some((past) => past.outcome === "skipped" && past.scheduledFor > oldest.scheduledFor);
  if (!skipped && queued.length === 0) return;
  const { agent, name, runAs } = termsOf(step);
  step.setState({ heldUpBy: oldest.id });
  const text = `${agent}: the schedule ${name} is held up by its run ${oldest.session}, which has not ended.`;
  notifier.send(step, { type: "scheduleHeldUp", text, roles: ["operator"], for: runAs?.sub });
}

function withdrawAll(step: ScheduleStep): void {
  const { agent } = termsOf(step);
  for (const { id, scheduledFor, session } of step.state.running) {
    if (session) step.send({ agent, session }, { type: "work.withdrawn", data: { id } }, { as: asSession(step) });
    remember(step, { scheduledFor, session, outcome: "cancelled", reason: "A later run replaced it." });
  }
  step.setState({ running: [], queued: [] });
}

/** Drops what has not reached its session yet. */
export function dropWaiting(step: ScheduleStep): void {
  step.setState({ queued: [], running: step.state.running.filter(({ assigned }) => assigned) });
}

function launch(step: ScheduleStep, occurrence: Occurrence): void {
  const { agent, name, input, parsed, runAs, declaredIn } = termsOf(step);
  step.setState({ running: [...step.state.running, occurrence] });
  step.run("clear", { id: occurrence.id, agent, name, input, parsed, runAs, declared: declaredIn !== undefined });
}

export interface Clearance {
  readonly as: Caller;
  /** It cannot be guessed, so nobody can take the id of a session that is yet to come. */
  readonly salt: string;
}

/** A worker has checked whom the run acts for. */
export function cleared(step: ScheduleStep, id: string, { as, salt }: Clearance): void {
  const { running, lastSuccess } = step.state;
  const occurrence = running.find((other) => other.id === id);
  if (!occurrence) return;
  const { agent, name, instruction, input, parsed, session: fixed, join, whenUnsure } = termsOf(step);
  const session = fixed ?? `${name}-${iso(occurrence.scheduledFor).replace(/[-:]|\.\d+/g, "")}-${salt}`;
  const times = { scheduledFor: iso(occurrence.scheduledFor), lastSuccess: lastSuccess && iso(lastSuccess) };
  const assignment: Assignment = {
    id,
    trigger: { type: "schedule", name, ...times },
    as,
    instruction,
    whenUnsure,
    shared: fixed !== undefined,
    join,
    history: `past:${idOf(step.address.session, as.sub)}`,
    replyTo: { agent: step.address.agent, session: step.address.session },
  };
  const event = { type: "work.assigned", data: assignment };
  step.send({ agent, session }, event, { as: relayed(as), start: { input, parsed } });
  const marked = running.map((other) => (other === occurrence ? { ...other, session, assigned: step.now } : other));
  step.setState({ running: marked, undeclaredSince: undefined, refusal: undefined });
}

export function refused(step: ScheduleStep, notifier: Notifier, id: string, { code, message }: EffectFailure): void {
  const { agent, name, runAs } = termsOf(step);
  // Only a refusal is written for people; any other throw may hold anything.
  const reason = code === "error" ? "Its identity could not be looked up. The node's log has the cause." : message;
  if (code === "undeclared") {
    const { undeclaredSince = step.now } = step.state;
    step.setState({ undeclaredSince });
    if (step.now - undeclaredSince >= RETIRE_AFTER_MS) step.raise({ type: "retire" });
  } else {
    step.setState({ refusal: reason });
    const text = `${agent}: the schedule ${name} could not start a run.`;
    notifier.send(step, { type: "runFailed", text, roles: ["operator"], for: runAs?.sub });
  }
  end(step, id, "refused", reason);
}

export function end(step: ScheduleStep, id: string, outcome: Report["outcome"] | "refused", reason?: string): void {
  const occurrence = step.state.running.find((other) => other.id === id);
  if (!occurrence) return;
  const { scheduledFor, session } = occurrence;
  remember(step, { scheduledFor, session: outcome === "refused" ? undefined : session, outcome, reason });
  if (outcome === "completed") step.setState({ lastSuccess: Math.max(scheduledFor, step.state.lastSuccess ?? 0) });
  step.setState({ running: step.state.running.filter((other) => other !== occurrence) });
  launchQueued(step);
}

export function launchQueued(step: ScheduleStep): void {
  const [next, ...queued] = step.state.queued;
  if (!next || step.state.running.length > 0 || hasLapsed(step)) return;
  step.setState({ queued });
  launch(step, next);
}

function remember(step: ScheduleStep, past: PastOccurrence): void {
  step.setState({ recent: [past, ...step.state.recent].slice(0, RECENT) });
}
