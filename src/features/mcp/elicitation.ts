/**
 * A server's request for input becomes questions in the session.
 *
 * A server of the current revision ends the call with `input_required`, having done nothing. The call then goes back
 * to the gate's queue and holds no worker, so it can wait for days, and a fact can still stop it. Once the questions
 * have ended it passes the gate again, and is made with the answers.
 *
 * A server of the previous revision asks while the call stays open. The worker waits for the answers, and tells the
 * server that none came before the call would time out and become `unknown`.
 */
import { setTimeout as delay } from "node:timers/promises";
import type {
  CallToolResult,
  ElicitRequestFormParams,
  ElicitResult,
  InputRequiredResult,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { type Delivered, holdsAny, messageOf, type Step, stateName, systemCaller } from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import { memory } from "../../agent/memory.ts";
import type { QuestionData, Questions } from "../../agent/questions/question.ts";
import { SessionRecords } from "../../agent/session-records.ts";
import { CallHeld, type ToolContext, ToolError } from "../../agent/tool.ts";
import { authorityOfCall, releaseCall, toolCalls } from "../../agent/tool-call.ts";
import type { CallExtras } from "./connection.ts";
import { endsForm, fieldData, fieldsOf, MAX_FIELDS, resultOf, type Settled } from "./forms.ts";
import type { MakeCall } from "./source.ts";

/** How often one call may be sent back for more input. */
const MAX_ROUNDS = 10;
const OUTSIDE_TRIGGERS = ["webhook", "nats", "file", "email"];
const POLL_MS = 250;
/** The end of a call's timeout, or half of a short one, is left for the server to finish in. */
const FINISHING_MS = 30_000;

const asking = z.object({
  call: z.string(),
  server: z.string(),
  /** Each field with the server's key for its form. */
  fields: z.array(fieldData.extend({ form: z.string() })),
  requestState: z.string().optional(),
  /** Set when the call stays open: how long its worker will wait. */
  waitMs: z.number().optional(),
});
type Asking = z.output<typeof asking>;

interface Round extends Pick<Asking, "requestState" | "waitMs"> {
  readonly number: number;
  readonly fields: readonly (Asking["fields"][number] & { readonly item: string })[];
}

/** The latest round of questions of each open call. */
const rounds = memory<Readonly<Record<string, Round>> | undefined>("mcpRounds", undefined);

/** The session's side: it adds the questions, and releases the call when they have ended. */
export function elicitationHooks({
  kind: question,
  from,
  rolesNamed,
  create,
}: Questions): Pick<Feature, "events" | "on" | "onItems"> {
  const closeQuestions = (step: Step, fields: Round["fields"] = []): void => {
    for (const { item } of fields) step.tell(question, item, { type: "withdraw" });
  };
  return {
    events: { "mcp.asked": { from: [], data: asking } },
    on: {
      "mcp.asked"(step: Step, { data }: Delivered) {
        const { call, server, fields, requestState, waitMs } = data as Asking;
        const made = step.item(toolCalls, call);
        if (made?.state !== "running") return step.refuse("The call has been stopped.");
        // The form may quote what only the requester may see, and its answers act with the requester's authority.
        const { as, trigger } = authorityOfCall(step, made);
        if (!rolesNamed && (OUTSIDE_TRIGGERS.includes(trigger.type) || !holdsAny(as, from)))
          step.refuse("No person asked for this call. Name the roles that answer in the agent's `questions.from`.");
        const before = rounds.get(step)?.[call];
        const number = (before?.number ?? 0) + 1;
        if (number > MAX_ROUNDS) step.refuse(`The server has asked for input ${MAX_ROUNDS} times, and asks again.`);
        closeQuestions(step, before?.fields);
        const asked = fields.map((field) => {
          const choices = field.answer === "choice" ? field.choices : undefined;
          const data = { question: field.question, answer: field.answer, choices, askedBy: server, waitMs };
          return { ...field, question: "", item: step.add(create(step, data, rolesNamed ? undefined : as)) };
        });
        rounds.set(step, { ...rounds.get(step), [call]: { number, fields: asked, requestState, waitMs } });
      },
    },
    onItems(step, changes) {
      for (const [call, { fields, waitMs }] of Object.entries(rounds.get(step) ?? {})) {
        if (!changes.some(({ item: { id } }) => id === call || fields.some(({ item }) => item === id))) continue;
        const made = step.item(toolCalls, call);
        if (!made?.open || made.state === "unknown") {
          closeQuestions(step, fields);
          const { [call]: _, ...others } = rounds.get(step) ?? {};
          rounds.set(step, Object.keys(others).length > 0 ? others : undefined);
          continue;
        }
        const states = fields.map((field) => ({
          ...field,
          state: step.item(question, field.item)?.state ?? "cancelled",
        }));
        const open = states.filter(({ state }) => state === "pending");
        closeQuestions(
          step,
          open.filter(({ form }) => states.some((other) => other.form === form && endsForm(other))),
        );
        if (open.length === 0 && waitMs === undefined && made.data.held?.untilReleased) releaseCall(step, call);
      }
    },
  };
}

/** The worker's side. */
export const withQuestions: MakeCall = async (connection, { remote, server, timeoutMs }, input, context) => {
  const giveUpAt = performance.now() + Math.max(timeoutMs - FINISHING_MS, timeoutMs / 2);
  const askLive = async (form: ElicitRequestFormParams): Promise<ElicitResult> => {
    const waitMs = Math.max(1, Math.floor(giveUpAt - performance.now()));
    await ask(context, server, { form }, { waitMs });
    for (;;) {
      const { fields = [] } = (await settledRound(context)) ?? {};
      const waiting = fields.some(({ state }) => state === "pending") && performance.now() < giveUpAt;
      if (!waiting) return fields.length > 0 ? resultOf(fields) : { action: "cancel" };
      await delay(POLL_MS, undefined, { signal: context.signal });
    }
  };

  const round = await settledRound(context);
  let resume = round && round.waitMs === undefined ? resumeOf(round) : undefined;
  for (let tries = 1; tries <= MAX_ROUNDS; tries++) {
    const result = await connection.call(remote, input, context, { resume, ask: askLive });
    if (result.resultType !== "input_required") return result as CallToolResult;
    const { inputRequests = {}, requestState } = result as InputRequiredResult;
    if (Object.keys(inputRequests).length > 0) {
      await ask(context, server, formsIn(inputRequests), { requestState });
      throw new CallHeld("Its server has questions for a person.", { untilReleased: true });
    }
    // With nothing to ask, the server only wants to be called again with its state.
    resume = { requestState };
    await delay(POLL_MS * tries, undefined, { signal: context.signal }).catch(() => {});
  }
  throw new ToolError("The server put the call off again and again, so it was not made.");
};

type SettledRound = Omit<Round, "fields"> & { readonly fields: readonly (Settled & { readonly form: string })[] };

function resumeOf({ fields, requestState }: SettledRound): CallExtras["resume"] {
  // The call was let go for another reason, such as a resume, and its questions still stand.
  if (fields.some(({ state }) => state === "pending"))
    throw new CallHeld("Its server has questions for a person.", { untilReleased: true });
  const answers = fields.map(({ form }) => [form, resultOf(fields.filter((field) => field.form === form))] as const);
  return { inputResponses: Object.fromEntries(answers), requestState };
}

function formsIn(requests: NonNullable<InputRequiredResult["inputRequests"]>): Record<string, ElicitRequestFormParams> {
  const forms = Object.entries(requests).map(([key, { method, params }]) => {
    const form = params as ElicitRequestFormParams | undefined;
    if (method === "elicitation/create" && form?.requestedSchema?.properties) return [key, form] as const;
    throw new ToolError(
      "The server asks for something other than a form, which cannot be given, so the call was not made.",
    );
  });
  return Object.fromEntries(forms);
}

async function ask(
  { runtime, address, item: call }: ToolContext,
  server: string,
  forms: Record<string, ElicitRequestFormParams>,
  terms: Pick<Asking, "requestState" | "waitMs">,
): Promise<void> {
  try {
    const fields = Object.entries(forms).flatMap(([form, params]) =>
      fieldsOf(server, params).map((field) => ({ ...field, form })),
    );
    if (fields.length > MAX_FIELDS)
      throw new Error(`It asks ${fields.length} questions, and the most is ${MAX_FIELDS}.`);
    await runtime.send(systemCaller(address.tenant), address, {
      type: "mcp.asked",
      data: { call, server, fields, ...terms },
    });
  } catch (error) {
    // The server has said that it has not acted, so this is an ordinary failure.
    throw new ToolError(`The server's questions could not be asked. ${messageOf(error)}`);
  }
}

async function settledRound({ runtime, address, item: call }: ToolContext): Promise<SettledRound | undefined> {
  const records = await SessionRecords.open(runtime, address).catch(() => {
    throw new ToolError("The session could not be read, so the call was not made.", { retry: {} });
  });
  const round = rounds.read(records.head.root.data)?.[call];
  if (!round) return undefined;
  const fields = round.fields.map(async (field) => {
    const item = await records.item(field.item);
    return {
      ...field,
      state: item ? stateName(item.value) : "cancelled",
      value: (item?.data as QuestionData | undefined)?.value,
    };
  });
  return { ...round, fields: await Promise.all(fields) };
}
