import { assign } from "xstate";
import { z } from "zod";
import { INBOX } from "../approval.ts";
import {
  checkOptions,
  type Duration,
  defineItem,
  holdsAny,
  type NewItem,
  optionsOf,
  type Sender,
  type Step,
  toMs,
  type ViewArgs,
} from "../engine.ts";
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

const OPTIONS = optionsOf<QuestionOptions>({ from: true, expiresAfter: true });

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
  /** The MCP server that asks, if the model does not. The answer then goes to that server, and may be declined. */
  askedBy: z.string().optional(),
  /** The one person who sees it and may answer it, if it is not for everyone in `from`. */
  askedOf: z.string().optional(),
  /** Set when it expires sooner than the agent's questions do. */
  waitMs: z.number().optional(),
});

export type QuestionData = z.output<typeof questionData>;
export type QuestionState = "pending" | "answered" | "declined" | "superseded" | "expired" | "cancelled";

export function answerEvents(from: readonly string[]) {
  return {
    answer: { from, data: z.object({ value: answerValue }), description: "Answer the question." },
    decline: { from, description: "Give no answer." },
  } as const;
}

function whyNot({ answer, choices = [] }: QuestionData, value: unknown): string | undefined {
  if (answer === "choice") return choices.includes(value as string) ? undefined : `one of: ${choices.join(", ")}`;
  const wanted = answer === "text" ? "string" : answer;
  return typeof value === wanted ? undefined : `a ${wanted}`;
}

function isFor({ askedOf }: QuestionData, { sub }: Sender): boolean {
  return askedOf === undefined || askedOf === sub;
}

export type Questions = ReturnType<typeof defineQuestions>;

/** An agent's kind of question: who may answer, and for how long. */
export function defineQuestions(
  agent: string,
  options: boolean | QuestionOptions | undefined,
  starters: readonly string[],
) {
  const given: QuestionOptions = options === undefined || typeof options === "boolean" ? {} : options;
  checkOptions(`Agent "${agent}": \`questions\``, given, OPTIONS);
  const { from = starters, expiresAfter = "7d" } = given;
  const waitMs = toMs(expiresAfter, "A question's `expiresAfter`");
  const show = ({ data, viewer }: ViewArgs<QuestionData>): QuestionData | undefined =>
    isFor(data, viewer) ? data : undefined;
  const question = defineItem({
    kind: "question",
    data: questionData,
    events: { ...answerEvents(from), supersede: { from: [] }, withdraw: { from: [] } },
    listens: { runCancelled },
    actions: {
      check({ step, data }) {
        const wanted = whyNot(data, data.value);
        if (wanted) step.refuse(`The answer must be ${wanted}.`, "invalid_event");
      },
    },
    refuse({ type, data, sender }) {
      if ((type === "answer" || type === "decline") && !isFor(data, sender))
        return { forbidden: "This question is for somebody else." };
      return type === "decline" && !data.askedBy ? "Answer it, or write a message in its place." : undefined;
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
                decline: "declined",
                supersede: "superseded",
                withdraw: "cancelled",
                runCancelled: "cancelled",
              },
            },
            answered: { type: "final", entry: "check" },
            declined: { type: "final" },
            superseded: { type: "final" },
            expired: { type: "final" },
            cancelled: { type: "final" },
          },
        },
        { delays: { deadline: ({ context }) => context.waitMs ?? waitMs } },
      ),
    holdsModel: () => true,
    views: {
      ...Object.fromEntries(from.map((role) => [role, show])),
      model: ({ state, data }) =>
        data.askedBy
          ? undefined
          : {
              pending: "The question has no answer yet.",
              answered: `${data.answeredBy} answered: ${JSON.stringify(data.value)}`,
              declined: "They gave no answer.",
              superseded: "They wrote a message in place of an answer.",
              expired: "Nobody answered in time.",
              cancelled: "The question was withdrawn.",
            }[state],
    },
    index({ state, data: { question: text, expiresAt, askedBy, askedOf, from: roles } }) {
      // A list is read by whole roles, so the entry of one person's question holds none of its text.
      const title = askedOf === undefined ? text.slice(0, 200) : `${askedBy} has a question for ${askedOf}.`;
      const audience = askedOf === undefined ? from : roles;
      return state === "pending" ? [{ list: INBOX, audience, summary: { kind: "question", title, expiresAt } }] : [];
    },
  });
  /** With `person`, the question is for that person alone. */
  const create = (step: Step, data: Omit<QuestionData, "from" | "expiresAt">, person?: Sender): NewItem => {
    const roles = from.filter((role) => person?.roles.includes(role) ?? true);
    const ownMs = data.waitMs === undefined ? undefined : Math.min(data.waitMs, waitMs);
    return question.create({
      ...data,
      waitMs: ownMs,
      from: roles,
      askedOf: person?.sub,
      expiresAt: step.now + (ownMs ?? waitMs),
    });
  };
  return { kind: question, from, rolesNamed: given.from !== undefined, create };
}

/** Lets questions be put to people, and with `modelAsks` gives the model the tool for it. The run waits for the answer. */
export function questions({ kind: question, from, create }: Questions, modelAsks: boolean): Feature {
  const ask = tool({
    description: "Ask a person something that you need to know before you can go on. You get their answer.",
    input: asked,
    apply(input, step) {
      if (input.answer === "choice" && !input.choices?.length) throw new ToolError("A choice needs `choices`.");
      return create(step, input);
    },
  });
  return {
    name: "questions",
    items: [question],
    tools: modelAsks ? { [ASK]: ask } : undefined,
    on: {
      message(step, { sender }) {
        if (!sender || !holdsAny(sender, from)) return;
        for (const { id, data } of step.open(question))
          if (isFor(data, sender)) step.tell(question, id, { type: "supersede" });
      },
    },
  };
}
