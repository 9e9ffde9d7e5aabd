/** What the world says became of an action. A completed call implies nothing of it. */
import { assign } from "xstate";
import { z } from "zod";
import { INBOX } from "../../agent/approval.ts";
import {
  type AnyItemKind,
  ATTENTION,
  type Delivered,
  defineItem,
  type EventDefinitions,
  holdsAny,
  type IndexEntry,
} from "../../agent/engine.ts";
import type { Verdict } from "../../agent/tools/confirmation.ts";

export type { Confirmation, Verdict } from "../../agent/tools/confirmation.ts";
export type FeedbackState = "unconfirmed" | "overdue" | Verdict;

const feedbackData = z.object({
  call: z.string(),
  tool: z.string(),
  input: z.unknown(),
  output: z.unknown().optional(),
  dueAt: z.number(),
  waitMs: z.number(),
  escalateTo: z.array(z.string()),
  visibleTo: z.array(z.string()),
  /** The event that decided it: the outside system's, or that of a person who looked. */
  report: z
    .object({ type: z.string(), data: z.unknown().optional(), by: z.string(), seq: z.number(), at: z.number() })
    .optional(),
  acknowledgedBy: z.string().optional(),
});

export type FeedbackData = z.output<typeof feedbackData>;

export interface FeedbackHost {
  readonly chatRoles: readonly string[];
  readonly escalatesTo: readonly string[];
  readonly reports: EventDefinitions;
  judge(feedback: FeedbackData, event: Delivered): Verdict | undefined;
}

export function feedbackEvents(from: readonly string[]) {
  const note = z.object({ note: z.string().min(1) });
  return {
    confirm: { from, data: note, description: "Record that you saw the action land." },
    contradict: { from, data: note, description: "Record that you saw that it did not." },
    acknowledge: { from, description: "Take a contradicted action off the list." },
  } as const;
}

export function defineFeedback(host: FeedbackHost): AnyItemKind {
  const from = [...new Set([...host.escalatesTo, "operator"])];
  const says = (verdict: Verdict) => (args: { context: FeedbackData; event: unknown }) =>
    host.judge(args.context, args.event as Delivered) === verdict;
  const reportOf = (event: unknown): FeedbackData["report"] => {
    const { type, data, sender, seq, at } = event as Delivered;
    return { type, data, by: sender?.sub ?? "", seq, at };
  };
  return defineItem({
    kind: "feedback",
    data: feedbackData,
    events: feedbackEvents(from),
    listens: host.reports as Record<never, never>,
    machine: (chart) => {
      const report = assign(({ event }: { event: unknown }) => ({ report: reportOf(event) })) as never;
      const on = {
        confirm: { target: "confirmed", actions: report },
        contradict: { target: "contradicted", actions: report },
        "*": [
          { guard: says("confirmed"), target: "confirmed", actions: report },
          { guard: says("contradicted"), target: "contradicted", actions: report },
        ],
      };
      return chart(
        {
          initial: "unconfirmed",
          states: {
            unconfirmed: { after: { deadline: "overdue" }, on },
            overdue: { on },
            confirmed: { type: "final" },
            contradicted: {
              initial: "unseen",
              states: {
                unseen: {
                  on: {
                    acknowledge: {
                      target: "seen",
                      actions: assign({ acknowledgedBy: ({ event }) => event.sender.sub }),
                    },
                  },
                },
                seen: { type: "final" },
              },
            },
          },
        },
        { delays: { deadline: ({ context }) => context.waitMs } },
      );
    },
    refuse: ({ data, type, sender }) =>
      sender.roles.length === 0 || holdsAny(sender, [...data.escalateTo, "operator"])
        ? undefined
        : { forbidden: `None of your roles may send "${type}" to this item.` },
    views: {
      "*": ({ data, viewer }) => {
        const { call, tool, dueAt, input, output, report, acknowledgedBy } = data;
        if (holdsAny(viewer, [...data.escalateTo, ...data.visibleTo]))
          return { call, tool, dueAt, input, output, report, acknowledgedBy };
        return holdsAny(viewer, host.chatRoles) ? { call, tool, dueAt } : undefined;
      },
      operator: ({ data: { call, tool, dueAt, report, acknowledgedBy } }) => ({
        call,
        tool,
        dueAt,
        report: report && { ...report, data: undefined },
        acknowledgedBy,
      }),
      model: ({ state, data }) => describe(state, data),
    },
    index: ({ state, data }) => (state === "overdue" || state === "contradicted" ? escalation(state, data) : []),
  });
}

function escalation(
  need: FeedbackState,
  { call, tool, dueAt, escalateTo, acknowledgedBy }: FeedbackData,
): IndexEntry[] {
  if (acknowledgedBy !== undefined) return [];
  const attention = { list: ATTENTION, audience: ["operator"], summary: { need, call, tool, at: dueAt } };
  const inbox = { list: INBOX, audience: escalateTo, summary: { kind: "feedback", title: `${tool} is ${need}` } };
  return escalateTo.length > 0 ? [attention, inbox] : [attention];
}

function describe(state: FeedbackState, { tool, input }: FeedbackData): string {
  const action = `${tool} ${JSON.stringify(input).slice(0, 200)}`;
  switch (state) {
    case "unconfirmed":
      return `${action} completed, but its outcome is unconfirmed. Do not say that it has taken effect; you will be told.`;
    case "overdue":
      return `${action} is still unconfirmed, and that is overdue. It has been escalated. Do not repeat it.`;
    case "confirmed":
      return `${action} is confirmed: it took effect.`;
    case "contradicted":
      return `${action} is contradicted: the call completed, but it did not take effect. It has been escalated.`;
  }
}
