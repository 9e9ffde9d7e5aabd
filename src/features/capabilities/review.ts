/** A change to what an agent knows or does, which waits in its reviewers' inbox until one of them decides. */
import { assign } from "xstate";
import { z } from "zod";
import { INBOX } from "../../agent/approval.ts";
import { defineItem, type ItemKind, type ItemTypes, type Step } from "../../agent/engine.ts";

export interface ReviewConfig<Subject> {
  readonly kind: string;
  readonly subject: z.ZodObject & z.ZodType<Subject>;
  readonly reviewers: readonly string[];
  /** What each decision means, in words for a reviewer. */
  readonly approve: string;
  readonly reject: string;
  title(subject: Subject): string;
  view(subject: Subject): unknown;
  decided(step: Step, subject: Subject, decision: { readonly approved: boolean; readonly by: string }): void;
}

const withdraw = { from: [] } as const;

export type ReviewKind<Subject> = ItemKind<
  ItemTypes & { data: Subject; input: Subject; events: { withdraw: typeof withdraw } }
>;

export function defineReview<Subject>(config: ReviewConfig<Subject>): ReviewKind<Subject> {
  const { kind, reviewers } = config;
  return defineItem({
    kind,
    data: z.object({ decidedBy: z.string().optional() }).extend(config.subject.shape as Record<never, never>),
    events: {
      approve: { from: reviewers, description: config.approve },
      reject: { from: reviewers, description: config.reject },
      withdraw,
    },
    actions: {
      decided: ({ step, data, event }) =>
        config.decided(step, data as Subject, { approved: event.type === "approve", by: data.decidedBy ?? "" }),
    },
    machine: (chart) =>
      chart({
        initial: "pending",
        states: {
          pending: {
            on: {
              approve: { target: "approved", actions: assign({ decidedBy: ({ event }) => event.sender.sub }) },
              reject: { target: "rejected", actions: assign({ decidedBy: ({ event }) => event.sender.sub }) },
              withdraw: "withdrawn",
            },
          },
          approved: { type: "final", entry: "decided" },
          rejected: { type: "final", entry: "decided" },
          withdrawn: { type: "final" },
        },
      }),
    views: Object.fromEntries(
      reviewers.map((role) => [role, ({ data }: { data: unknown }) => config.view(data as Subject)]),
    ),
    index: ({ state, data }) =>
      state === "pending"
        ? [{ list: INBOX, audience: reviewers, summary: { kind, title: config.title(data as Subject) } }]
        : [],
  }) as unknown as ReviewKind<Subject>;
}
