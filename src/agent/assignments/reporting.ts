/** What a session tells whoever gave it its work: that it waits for someone, what is in doubt, and how it ended. */
import { isDeepStrictEqual } from "node:util";
import type { ItemChange, Step } from "../engine.ts";
import { memory } from "../memory.ts";
import { pauseOf } from "../pause.ts";
import type { RunEnd } from "../run.ts";
import { type Assignment, asSession, type Need, PARENT_PAUSED, post } from "./assignment.ts";
import { type Doubt, footprintOf } from "./doubts.ts";

/** Stands for the session itself in a need. */
const SESSION = "session";

interface Told {
  readonly doubts?: readonly Doubt[];
  readonly pause?: string;
  /** The end of the run, from when it ends until the step has nothing left to do. */
  readonly end?: RunEnd;
}

const told = memory<Told>("told", {});

function tell(step: Step, replyTo: Assignment["replyTo"], type: string, data: unknown): void {
  if (!replyTo) return;
  const { item, ...to } = replyTo;
  step.send(to, { type, item, data }, { as: asSession(step), awaited: item !== undefined });
}

/** Reports at once, to a schedule. */
export function report(step: Step, { id, replyTo }: Pick<Assignment, "id" | "replyTo">, end: RunEnd): void {
  tell(step, replyTo, "work.ended", { ...end, id });
}

/** The parent hears of the end only after the calls that the end stops, so that the report has all that is in doubt. */
export function reportToParent(step: Step, end: RunEnd): void {
  told.set(step, { ...told.get(step), end });
}

/** Brings the parent up to date. Call it when a delegated session's step has nothing left to do. */
export function updateParent(step: Step): void {
  const { current, answered } = post.get(step) ?? {};
  const { id, replyTo } = current ?? answered ?? {};
  const before = told.get(step);
  const footprint = footprintOf(step.state);
  const cause = current && pauseOf(step.state);
  const pause = cause?.code === PARENT_PAUSED.code ? undefined : cause?.message;
  const doubtsChanged = !isDeepStrictEqual(footprint.doubts, before.doubts);
  if (!before.end && !doubtsChanged && pause === before.pause) return;
  told.set(step, { doubts: footprint.doubts, pause });
  if (before.end) tell(step, replyTo, "work.ended", { ...before.end, ...footprint, id });
  else if (doubtsChanged) tell(step, replyTo, "work.doubts", footprint);
  if (pause === before.pause) return;
  const { agent, session } = step.address;
  const need = { agent, session, item: SESSION, kind: "pause", from: ["operator"], reason: pause };
  passNeedUp(step, need, pause !== undefined);
}

/** Tells the parent of an approval or a question that has begun or ceased to wait. */
export function reportNeed(step: Step, { item, before }: ItemChange): void {
  if (item.kind !== "approval" && item.kind !== "question") return;
  const open = item.state === "pending";
  const { from } = item.data as Need;
  const waitedFor = before?.state === "pending" ? (before.data as Need).from : undefined;
  if (isDeepStrictEqual(open ? from : undefined, waitedFor)) return;
  const { agent, session } = step.address;
  passNeedUp(step, { agent, session, item: item.id, kind: item.kind, from }, open);
}

/** Tells the parent, if there is one, that something below it began or ceased to wait for a person. */
export function passNeedUp(step: Step, need: Need, open: boolean): void {
  const { lineage, current } = post.get(step) ?? {};
  if (lineage) tell(step, current?.replyTo, "work.needs", { need, open });
}
