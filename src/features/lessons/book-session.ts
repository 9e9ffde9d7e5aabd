/** A book holds one person's lessons for one agent, or the agent's shared ones. Each lesson is an item. */

import { z } from "zod";
import {
  defineItem,
  defineSession,
  type SessionDefinition,
  type SessionRef,
  type Step,
  shortDigest,
} from "../../agent/engine.ts";
import { companionName } from "../capabilities/companion.ts";
import { defineReview } from "../capabilities/review.ts";
import { type LessonData, lessonData, lessonSource, lessonText } from "./lesson.ts";

export const MAX_LESSONS = 20_000;
const [KEPT_RATINGS, POOR_RATINGS] = [10, 3];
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
      const { status, replaces } = step.item(lesson, id)?.data ?? {};
      if (status !== "pending") return;
      change(step, id, { status: approved ? "active" : "rejected", reviewedBy: by });
      if (approved && replaces !== undefined && step.item(lesson, replaces)?.data.status === "active")
        change(step, replaces, { status: "superseded" });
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
      rated: { from: [], data: z.object({ ids: z.array(z.string()), rater: z.string(), score: z.number() }) },
      remove: { from: [], data: z.object({ id: z.string() }) },
    },
    on: {
      learn(step, { data: { seen, same, replaces, review: reviewed, ...written } }) {
        if (seen < step.state.changedAt) step.refuse(STALE);
        // A shared lesson gives way only once its successor has passed review.
        if (replaces !== undefined && replaces !== same && !reviewed)
          change(step as Step, replaces, { status: "superseded" });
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
        change(step as Step, id, { text, vector, revision, latest: source, ratings: undefined });
        step.reply(id);
      },
      rated(step, { data: { ids, rater, score } }) {
        for (const id of ids) rate(step as Step, id, rater, score);
      },
      remove: (step, { data }) => change(step as Step, data.id, { status: "removed" }),
    },
  }) as SessionDefinition;
}

/** A run recalls several lessons and can be poor for any reason, so it takes several poor ratings, and few good ones. */
function rate(step: Step, id: string, rater: string, score: number): void {
  const { status, ratings: earlier = {} } = step.item(lesson, id)?.data ?? {};
  if (status !== "active") return;
  const { [rater]: _, ...others } = earlier;
  const latest = [...Object.entries(others), [rater, score] as const].slice(-KEPT_RATINGS);
  const poor = latest.filter(([, given]) => given < 0).length;
  const retires = poor >= POOR_RATINGS && poor >= 2 * (latest.length - poor);
  change(step, id, { ratings: Object.fromEntries(latest), status: retires ? "retired" : status });
}

function change(step: Step, id: string, fields: Partial<LessonData>): void {
  step.update(lesson, id, fields);
  step.setState({ changedAt: step.seq });
}
