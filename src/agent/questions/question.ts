import { assign } from "xstate";
import { z } from "zod";
import { type Duration, defineItem, holdsAny, toMs, type ViewArgs } from "../../engine.ts";
import { INBOX } from "../approval.ts";
import type { Feature } from "../feature.ts";
import { runCancelled } from "../loop-chart.ts";
import { ToolError, tool } from "../tool.ts";

export const ASK = "ask_person";

export interface QuestionOptions<Role extends string = string> {
  /** The roles that see a question and may answer it. The default is those that chat or start sessions. */
  readonly from?: readonly Role[];
  /** The default is seven days. The model is then told that nobody answered. */
  readonly expiresAfter?: Duration;
}

const asked = z.object({
  question: z.string().min(1).max(4_000),
  answer: z.enum(["text", "number", "boolean", "choice"]).default("text").describe("The type of answer needed."),
  choices: z.array(z.string().min(1).max(200)).max(50).optional().describe("For a choice: what to pick from."),
});

const answerValue = z.union([z.string().min(1), z.number(), z.boolean()]);

const questionData = asked.extend({
  from: z.array(z.string()),
  expiresAt: z.number(),
  value: answerValue.optional(),
  answeredBy: z.string().optional(),
});

export type QuestionData = z.output<typeof questionData>;
export type QuestionState = "pending" | "answered" | "superseded" | "expired" | "cancelled";

export function answerEvents(from: readonly string[]) {
  return { answer: { from, data: z.object({ value: answerValue }), description: "Answer the question." } } as const;
}

function whyNot({ answer, choices = [] }: QuestionData, value: unknown): string | undefined {
  if (answer === "choice") return choices.includes(value as string) ? undefined : `one of: ${choices.join(", ")}`;
  const wanted = answer === "text" ? "string" : answer;
  return typeof value === wanted ? undefined : `a ${wanted}`;
}

/** Lets the model put a question with a typed answer to people. The run waits for the answer. */
export function questions(from: readonly string[], expiresAfter: Duration = "7d"): Feature {
  const waitMs = toMs(expiresAfter, "A question's `expiresAfter`");
  const show = ({ data }: ViewArgs<QuestionData>): QuestionData => data;
  const question = defineItem({
    kind: "question",
    data: questionData,
    events: { ...answerEvents(from), supersede: { from: [] } },
    listens: { runCancelled },
    actions: {
      check({ step, data }) {
        const wanted = whyNot(data, data.value);
        if (wanted) step.refuse(`The answer must be ${wanted}.`, "invalid_event");
      },
    },
    machine: (chart) =>
      chart(
        {
          initial: "pending",
          states: {
            pending: {
              after: { deadline: "expired" },
              on: {
                answer: {
                  target: "answered",
                  actions: assign(({ event }) => ({ value: event.data.value, answeredBy: event.sender.sub })),
                },
                supersede: "superseded",
                runCancelled: "cancelled",
              },
            },
            answered: { type: "final", entry: "check" },
            superseded: { type: "final" },
            expired: { type: "final" },
            cancelled: { type: "final" },
          },
        },
        { delays: { deadline: waitMs } },
      ),
    holdsModel: () => true,
    views: {
      ...Object.fromEntries(from.map((role) => [role, show])),
      model: ({ state, data }) =>
        ({
          pending: "The question has no answer yet.",
          answered: `${data.answeredBy} answered: ${JSON.stringify(data.value)}`,
          superseded: "They wrote a message in place of an answer.",
          expired: "Nobody answered in time.",
          cancelled: "The question was withdrawn.",
        })[state],
    },
    index: ({ state, data: { question: text, expiresAt } }) =>
      state === "pending"
        ? [{ list: INBOX, audience: from, summary: { kind: "question", title: text.slice(0, 200), expiresAt } }]
        : [],
  });
  const ask = tool({
    description: "Ask a person something that you need to know before you can go on. You get their answer.",
    input: asked,
    apply(input, step) {
      if (input.answer === "choice" && !input.choices?.length) throw new ToolError("A choice needs `choices`.");
      return question.create({ ...input, from: [...from], expiresAt: step.now + waitMs });
    },
  });
  return {
    name: "questions",
    items: [question],
    tools: { [ASK]: ask },
    on: {
      message(step, { sender }) {
        if (!sender || !holdsAny(sender, from)) return;
        for (const { id } of step.open(question)) step.tell(question, id, { type: "supersede" });
      },
    },
  };
}
