/** The chart and the views of a tool call. The gate decides; this records what follows from each decision. */
import { assign } from "xstate";
import { backoffMs } from "../../machines/backoff.ts";
import {
  type AnyItemKind,
  defineItem,
  type EffectFailure,
  type EffectFamily,
  holdsAny,
  type NewItem,
  parseValue,
  type Step,
  toMs,
  type ViewArgs,
} from "../engine.ts";
import { HELD, HELD_UNTIL_RELEASED, type Tool } from "../tool.ts";
import {
  describeCall,
  type ToolCallData,
  type ToolCallKind,
  type ToolJob,
  type ToolResult,
  toolCallData,
  toolCallEvents,
  toolCalls,
} from "../tool-call.ts";
import { noteUnanswered } from "./unanswered.ts";
import { DENIED } from "./worker.ts";

const HOLD_BACKOFF = { firstMs: 500, maxMs: 30_000, jitter: 0 };
const NO_ANSWER = "The person's client did not answer in time. It may or may not have done it.";

export interface CallItemHost {
  readonly effect: EffectFamily<ToolJob, ToolResult>;
  readonly roles: readonly string[];
  /** The roles that see that a call was made. */
  readonly readers: readonly string[];
  /** The roles whose clients may give a result. */
  readonly clients: readonly string[];
  find(tool: string): Tool | undefined;
  started(step: Step, call: ToolCallData): void;
  unstarted(step: Step, call: ToolCallData): void;
  /** A held call is due to pass the gate again. */
  released(step: Step, id: string): void;
  /** A worker has found no objection to a call that runs within the step. */
  checked(step: Step, id: string): void;
  denied(step: Step, id: string, call: ToolCallData, feature: string, reason: string): void;
  returned(step: Step, id: string, call: ToolCallData, item: NewItem): void;
  ended(step: Step, id: string, call: ToolCallData): void;
}

export function defineToolCall(host: CallItemHost): ToolCallKind {
  const show = ({ data, viewer }: ViewArgs<ToolCallData>): object | undefined => {
    const { tool, input, output, error, order } = data;
    const { visibleTo = [], client } = host.find(tool) ?? {};
    if (holdsAny(viewer, visibleTo) || (client && order?.as.sub === viewer.sub)) return { tool, input, output, error };
    return holdsAny(viewer, host.readers) ? { tool } : undefined;
  };
  const kind: AnyItemKind = defineItem({
    kind: "toolCall",
    data: toolCallData,
    events: toolCallEvents(host.clients),
    effects: { tool: host.effect },
    actions: {
      started: ({ step, data }) => host.started(step, data),
      unstarted: ({ step, data }) => host.unstarted(step, data),
      released: ({ step, id }) => host.released(step, id),
      checked: ({ step, id }) => host.checked(step, id),
      ended: ({ step, id, data }) => host.ended(step, id, data),
      unanswered: ({ step, id, data }) => noteUnanswered(step, id, data.order?.as.sub ?? ""),
      denied({ step, id, data, event }) {
        const { code, message } = failureIn(event);
        if (code.startsWith(DENIED)) host.denied(step, id, data, code.slice(DENIED.length), message);
      },
      returned({ step, id, data, event }) {
        const { item, output, notes } = resultOf(event.type === "effect.settled" ? event.data : event);
        step.update(kind, id, { output, notes, error: undefined, effect: undefined });
        if (item) host.returned(step, id, data, item);
      },
      clientAnswered({ step, id, data, event }) {
        if (event.type !== "result") return;
        const { output, error } = event.data;
        if (error !== undefined) return step.tell(toolCalls, id, { type: "fail", data: { reason: error } });
        const schema = host.find(data.tool)?.client?.output;
        const parsed = schema ? parseValue(schema, output) : { value: output };
        if (!("value" in parsed)) return step.refuse(`The output is not valid: ${parsed.error}`, "invalid_event");
        step.tell(toolCalls, id, { type: "complete", data: { output: parsed.value } });
      },
    },
    machine: (chart) =>
      chart(
        {
          initial: "proposed",
          on: {
            complete: { target: ".succeeded", actions: assign(({ event }) => event.data) },
            fail: { target: ".failed", actions: assign({ error: ({ event }) => event.data.reason }) },
            stop: {
              guard: ({ context }) => !context.started,
              target: ".cancelled",
              actions: assign({ error: ({ event }) => event.data.reason }),
            },
            "effect.unknown": { target: ".unknown", actions: assign({ error: ({ event }) => event.data.reason }) },
            "effect.settled": [
              // An effect that was given up before its start may still report, and says nothing about the call.
              {
                guard: ({ context, event }) =>
                  !context.started || (context.effect ?? event.data.effect) !== event.data.effect,
              },
              { guard: ({ event }) => !event.data.error, target: ".succeeded", actions: "returned" },
              {
                guard: ({ event }) => event.data.error?.code === "cancelled",
                target: ".cancelled",
                actions: assign({ error: "It was cancelled." }),
              },
              { target: ".failed", actions: assign({ error: ({ event }) => failureText(failureIn(event.data)) }) },
            ],
          },
          states: {
            proposed: {
              on: {
                awaitApproval: "awaitingApproval",
                hold: "queued",
                proceed: "running",
                awaitClient: "awaitingClient",
              },
            },
            awaitingApproval: { on: { hold: "queued", proceed: "running" } },
            queued: {
              after: { holdOver: { actions: "released" } },
              on: { release: { actions: "released" }, awaitApproval: "awaitingApproval", proceed: "running" },
            },
            running: {
              invoke: {
                src: "tool",
                input: ({ context: { tool, input, written, order, approvals } }) => ({
                  tool,
                  input,
                  written,
                  order,
                  approvals,
                }),
                onDone: [
                  { guard: ({ event }) => resultOf(event).checked === true, actions: "checked" },
                  { target: "succeeded", actions: "returned" },
                ],
                onError: [
                  {
                    guard: ({ event }) => [HELD, HELD_UNTIL_RELEASED].includes(failureIn(event).code),
                    target: "queued",
                    actions: [assign(({ context, event }) => heldAgain(context, failureIn(event))), "unstarted"],
                  },
                  {
                    target: "failed",
                    actions: [assign({ error: ({ event }) => failureText(failureIn(event)) }), "denied"],
                  },
                ],
              },
              on: {
                "effect.started": {
                  // For any other tool, the effect is only a check, and facts can stop the call until that is over.
                  guard: ({ context }) => host.find(context.tool)?.run !== undefined,
                  actions: [assign(({ event }) => ({ started: true, effect: event.data.effect })), "started"],
                },
                "effect.unstarted": { actions: [assign({ started: undefined }), "unstarted"] },
                hold: { guard: ({ context }) => !context.started, target: "queued" },
                awaitApproval: { guard: ({ context }) => !context.started, target: "awaitingApproval" },
                awaitClient: "awaitingClient",
                stop: {
                  guard: ({ context }) => context.started === true,
                  target: "stopping",
                  actions: assign({ stopped: true }),
                },
              },
            },
            awaitingClient: {
              // The client may act as soon as it sees the call, so no fact can stop it from here on.
              entry: [assign({ started: true }), "started"],
              after: { clientTimeout: { target: "failed", actions: [assign({ error: NO_ANSWER }), "unanswered"] } },
              on: {
                result: { actions: "clientAnswered" },
                stop: {
                  target: "failed",
                  actions: [
                    assign(({ event }) => ({
                      stopped: true,
                      error: `${event.data.reason} The person's client may already have done it.`,
                    })),
                    "unanswered",
                  ],
                },
              },
            },
            stopping: {},
            unknown: {},
            succeeded: { type: "final", entry: "ended" },
            failed: { type: "final", entry: "ended" },
            cancelled: { type: "final", entry: "ended" },
          },
        },
        {
          delays: {
            holdOver: ({ context }) => context.held?.waitMs ?? Number.POSITIVE_INFINITY,
            clientTimeout: ({ context }) => toMs(host.find(context.tool)?.client?.timeout ?? 0, "The timeout"),
          },
        },
      ),
    refuse: ({ type, sender, data }) =>
      type === "result" && sender.sub !== data.order?.as.sub
        ? { forbidden: "Only the person who asked for this call can give its result." }
        : undefined,
    views: {
      ...Object.fromEntries(host.roles.map((role) => [role, show])),
      operator: ({ data }) => ({ tool: data.tool }),
      model: ({ state, data }) => describeCall(state, data),
    },
  });
  return kind as ToolCallKind;
}

function heldAgain({ held }: ToolCallData, { code }: EffectFailure): Partial<ToolCallData> {
  const times = (held?.times ?? 0) + 1;
  const next = code === HELD ? { times, waitMs: backoffMs(times, HOLD_BACKOFF, "") } : { times, untilReleased: true };
  return { held: next, started: undefined, effect: undefined };
}

function resultOf(event: object): Partial<ToolResult> {
  const { output } = event as { output?: Partial<ToolResult> };
  return output?.toolResult ? output : { output };
}

function failureIn(event: object): EffectFailure {
  return (event as { error: EffectFailure }).error;
}

function failureText({ code, message }: EffectFailure): string {
  return code === "precondition" || code.startsWith(DENIED) ? `It did not run. ${message}` : message;
}
