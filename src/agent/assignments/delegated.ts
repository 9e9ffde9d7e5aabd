/** A delegated session belongs to its parent: it takes work from nobody else, and pauses when its parent does. */
import { z } from "zod";
import { holdsAny, type Step } from "../engine.ts";
import type { Feature } from "../feature.ts";
import { memory } from "../memory.ts";
import { pauseRun, resumeRun } from "../pause.ts";
import { hasAnswered, mustExist, type Need, PARENT_PAUSED, post } from "./assignment.ts";
import { reportNeed, updateParent } from "./reporting.ts";

/** Who may answer each open question, by its id. */
const openQuestions = memory<Readonly<Record<string, readonly string[]>>>("questions", {});
const parentPaused = memory("parentPaused", false);

function followParent(step: Step, paused: boolean): void {
  mustExist(step);
  if (hasAnswered(step.state)) return;
  parentPaused.set(step, paused);
  if (paused) pauseRun(step, PARENT_PAUSED);
  else resumeRun(step, PARENT_PAUSED.code);
}

export const delegated: Feature = {
  name: "delegated",
  events: { "work.paused": { from: [], data: z.boolean() }, "work.membersChanged": { from: [] } },
  on: { "work.paused": (step, { data }) => followParent(step, data === true), "work.membersChanged": mustExist },
  refuse({ data, type, sender }) {
    if (!post.read(data)?.lineage) return undefined;
    if (hasAnswered(data) && ["message", "resume", "pause"].includes(type))
      return "This session has given its answer to the session that delegated to it. Ask there for more.";
    if (type === "message" && !Object.values(openQuestions.read(data)).some((from) => holdsAny(sender, from)))
      return "This session takes its work from the session that delegated to it. Write there.";
    if (type === "resume" && parentPaused.read(data)) return `${PARENT_PAUSED.message} Resume that one.`;
    return undefined;
  },
  accepts: (step) => (post.get(step)?.lineage ? (hasAnswered(step.state) ? "nothing" : "facts") : undefined),
  requesters: (step) => post.get(step)?.requestedBy,
  onItems(step, changes) {
    if (!post.get(step)?.lineage) return;
    for (const change of changes) {
      reportNeed(step, change);
      const { id, kind, open, data } = change.item;
      if (kind !== "question") continue;
      const { [id]: _, ...others } = openQuestions.get(step);
      openQuestions.set(step, open ? { ...others, [id]: (data as Need).from } : others);
    }
  },
  onQuiet(step) {
    if (post.get(step)?.lineage) updateParent(step);
  },
};
