/** A book holds one person's lessons for one agent, or the agent's shared ones. Each lesson is an item. */

import { z } from "zod";
import {
  defineItem,
  defineSession,
  type SessionDefinition,
  type SessionRef,
  type Step,
  shortDigest,
} from "../../engine.ts";
import { companionName } from "../capabilities/companion.ts";
import { defineReview } from "../capabilities/review.ts";
import { type LessonData, lessonData, lessonSource, lessonText } from "./lesson.ts";

export const MAX_LESSONS = 20_000;
export const STALE = "The lessons changed meanwhile.";

/** The book of a person or, with none, the shared one. */
export function bookOf(agent: string, sub: string | undefined): SessionRef {
  const session = sub === undefined ? "shared" : `person-${shortDigest(sub, 32)}`;
  return { agent: companionName("lessons", agent), session };
}

/** Writers find duplicates in their copy of the book, so each says which position that copy had reached. */
const writing = z.object({
  seen: z.number(),
  /** A lesson that already says the same, and one that this corrects. */
  same: z.string().optional(),
  replaces: z.string().optional(),
  text: lessonText,
  vector: z.string().optional(),
  source: lessonSource,
  review: z.boolean().optional(),
});

export type Writing = z.input<typeof writing>;

const lesson = defineItem({ kind: "lesson", data: lessonData });

export function defineBook(agent: string, reviewers: readonly string[]): SessionDefinition {
  const review = defineReview({
    kind: "lessonReview",
    subject: z.object({ lesson: z.string(), text: z.string(), by: z.string() }),
    reviewers,
    approve: "Let the agent use this lesson for everyone.",
    reject: "Keep this lesson to its person.",
    title: () => `Share a lesson of ${agent}`,
    view: (data) => data,
    decided(step, { lesson: id }, { approved, by }) {
      if (step.item(lesson, id)?.data.status === "pending")
        change(step, id, { status: approved ? "active" : "rejected", reviewedBy: by });
    },
  });

  const reach = (_: unknown, input: { shared: boolean }): boolean => input.shared;
  return defineSession({
    name: bookOf(agent, undefined).agent,
    description: `What "${agent}" has learned.`,
    input: z.object({ shared: z.boolean() }),
    roles: Object.fromEntries(reviewers.map((role) => [role, { sessions: reach }])),
    state: z.object({ changedAt: z.number().default(0) }),
    items: [lesson, review],
    events: {
      learn: { from: [], data: writing },
      rewrite: { from: [], data: writing.extend({ id: z.string() }) },
      remove: { from: [], data: z.object({ id: z.string() }) },
    },
    on: {
      learn(step, { data: { seen, same, replaces, review: reviewed, ...written } }) {
        if (seen < step.state.changedAt) step.refuse(STALE);
        if (replaces !== undefined && replaces !== same) change(step as Step, replaces, { status: "superseded" });
        if (same !== undefined) {
          change(step as Step, same, { times: (step.item(lesson, same)?.data.times ?? 0) + 1, latest: written.source });
          return step.reply(same);
        }
        const status = reviewed ? "pending" : "active";
        const id = step.add(lesson.create({ ...written, replaces, status, revision: 1, times: 1 }));
        if (reviewed) step.add(review.create({ lesson: id, text: written.text, by: written.source.by }));
        step.setState({ changedAt: step.seq });
        step.reply(id);
      },
      rewrite(step, { data: { seen, id, same, text, vector, source } }) {
        if (seen < step.state.changedAt) step.refuse(STALE);
        if (same !== undefined && same !== id) change(step as Step, same, { status: "superseded" });
        const revision = (step.item(lesson, id)?.data.revision ?? 0) + 1;
        change(step as Step, id, { text, vector, revision, latest: source });
        step.reply(id);
      },
      remove: (step, { data }) => change(step as Step, data.id, { status: "removed" }),
    },
  }) as SessionDefinition;
}

function change(step: Step, id: string, fields: Partial<LessonData>): void {
  step.update(lesson, id, fields);
  step.setState({ changedAt: step.seq });
}
