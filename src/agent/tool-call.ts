import { assign } from "xstate";
import { z } from "zod";
import {
  type AnyItemKind,
  type Caller,
  defineItem,
  type EffectFailure,
  type EffectFamily,
  type EffectMode,
  type ItemKind,
  type ItemTypes,
  type NewItem,
  type Sender,
  type Step,
} from "../engine.ts";
import type { Trigger } from "./run.ts";

const toolCallData = z.object({
  tool: z.string(),
  input: z.unknown(),
  /** The last position that the model had seen when it proposed the call. */
  since: z.number(),
  /** What its effect needs beside the input. */
  order: z.custom<CallOrder>().optional(),
  approvals: z.array(z.string()).optional(),
  editedBy: z.string().optional(),
  started: z.literal(true).optional(),
  /** A cancel came after it had started. */
  stopped: z.literal(true).optional(),
  output: z.unknown().optional(),
  /** The item that it returned. */
  item: z.string().optional(),
  error: z.string().optional(),
  notes: z.record(z.string(), z.unknown()).optional(),
  /** The model was given a stand-in for its result, so the real one follows as an update. */
  told: z.literal(true).optional(),
});

export interface CallOrder {
  readonly as: Caller;
  readonly trigger?: Trigger;
  readonly carried?: Readonly<Record<string, unknown>>;
  readonly effect?: EffectMode;
}

export type ToolCallData = z.output<typeof toolCallData>;
export type ToolCallState =
  | "proposed"
  | "awaitingApproval"
  | "queued"
  | "running"
  | "stopping"
  | "unknown"
  | "succeeded"
  | "failed"
  | "cancelled";
export type ToolJob = Pick<ToolCallData, "tool" | "input" | "order" | "approvals">;

/** What the tool's effect returns. An operator's decision gives a bare output instead. */
export interface ToolResult {
  readonly toolResult: true;
  readonly output?: unknown;
  readonly item?: NewItem;
  readonly notes?: Record<string, unknown>;
}

const events = {
  awaitApproval: { from: [] },
  hold: { from: [] },
  proceed: { from: [] },
  complete: { from: [], data: z.object({ output: z.unknown().optional(), item: z.string().optional() }) },
  fail: { from: [], data: z.object({ reason: z.string() }) },
  stop: { from: [], data: z.object({ reason: z.string() }) },
} as const;

export type ToolCallKind = ItemKind<
  ItemTypes & {
    kind: "toolCall";
    data: ToolCallData;
    input: ToolCallData;
    state: ToolCallState;
    events: typeof events;
    roles: never;
    view: { tool: string; input?: unknown; output?: unknown; error?: string };
  }
>;

export interface ToolCallHost {
  readonly effect: EffectFamily<ToolJob, ToolResult>;
  readonly roles: readonly string[];
  readonly chatRoles: readonly string[];
  visibleTo(tool: string): readonly string[];
  started(step: Step, call: ToolCallData): void;
  unstarted(step: Step, id: string, call: ToolCallData): void;
  returned(step: Step, id: string, call: ToolCallData, item: NewItem): void;
  ended(step: Step, id: string, call: ToolCallData): void;
}

function resultOf(value: unknown): Partial<ToolResult> {
  return (value as ToolResult | undefined)?.toolResult ? (value as ToolResult) : { output: value };
}

function failureText(error: unknown): string {
  const { code, message } = error as EffectFailure;
  return code === "precondition" ? `It did not run. ${message}` : message;
}

export function defineToolCall(host: ToolCallHost): ToolCallKind {
  const show = ({ data, viewer }: { data: ToolCallData; viewer: Sender }): object | undefined => {
    const { tool, input, output, error } = data;
    if (host.visibleTo(tool).some((role) => viewer.roles.includes(role))) return { tool, input, output, error };
    return host.chatRoles.some((role) => viewer.roles.includes(role)) ? { tool } : undefined;
  };
  const kind: AnyItemKind = defineItem({
    kind: "toolCall",
    data: toolCallData,
    events,
    effects: { tool: host.effect },
    actions: {
      started: ({ step, data }) => host.started(step, data),
      unstarted: ({ step, id, data }) => host.unstarted(step, id, data),
      ended: ({ step, id, data }) => host.ended(step, id, data),
      returned({ step, id, data, event }) {
        const { item, output, notes } = resultOf(
          event.type === "effect.settled" ? event.data.output : (event as { output?: unknown }).output,
        );
        step.update(kind, id, { output, notes, error: undefined });
        if (item) host.returned(step, id, data, item);
      },
    },
    machine: (chart) =>
      chart({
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
            {
              guard: ({ event }) => !event.data.error,
              target: ".succeeded",
              actions: "returned",
            },
            {
              guard: ({ event }) => event.data.error?.code === "cancelled",
              target: ".cancelled",
              actions: assign({ error: "It was cancelled." }),
            },
            { target: ".failed", actions: assign({ error: ({ event }) => failureText(event.data.error) }) },
          ],
        },
        states: {
          proposed: { on: { awaitApproval: "awaitingApproval", hold: "queued", proceed: "running" } },
          awaitingApproval: { on: { hold: "queued", proceed: "running" } },
          queued: { on: { proceed: "running" } },
          running: {
            invoke: {
              src: "tool",
              input: ({ context: { tool, input, order, approvals } }) => ({ tool, input, order, approvals }),
              onDone: { target: "succeeded", actions: "returned" },
              onError: { target: "failed", actions: assign({ error: ({ event }) => failureText(event.error) }) },
            },
            on: {
              "effect.started": { actions: [assign({ started: true }), "started"] },
              "effect.unstarted": { actions: [assign({ started: undefined }), "unstarted"] },
              hold: { guard: ({ context }) => !context.started, target: "queued" },
              stop: {
                guard: ({ context }) => context.started === true,
                target: "stopping",
                actions: assign({ stopped: true }),
              },
            },
          },
          stopping: {},
          unknown: {},
          succeeded: { type: "final", entry: "ended" },
          failed: { type: "final", entry: "ended" },
          cancelled: { type: "final", entry: "ended" },
        },
      }),
    views: {
      ...Object.fromEntries(host.roles.map((role) => [role, show])),
      operator: ({ data }) => ({ tool: data.tool }),
      model: ({ state, data }) => describeCall(state, data),
    },
  });
  return kind as ToolCallKind;
}

/** What the model is told of a call in this state. */
export function describeCall(state: ToolCallState, { output, error, editedBy, input }: ToolCallData): string {
  const edit = editedBy === undefined ? "" : `${editedBy} changed the input to ${JSON.stringify(input)}. `;
  switch (state) {
    case "succeeded":
      return (
        edit +
        (typeof output === "string" && output !== ""
          ? output
          : output === undefined || output === ""
            ? "Done."
            : JSON.stringify(output))
      );
    case "failed":
      return `${edit}Error: ${error}`;
    case "cancelled":
      return `${edit}Not done. ${error}`;
    case "unknown":
      return `${edit}The outcome is unknown: it may or may not have happened. ${error} Do not repeat it; you will be told once it is known.`;
    case "stopping":
      return "It was cancelled after it had started, so it may still take effect. You will be told the outcome.";
    case "awaitingApproval":
      return "It has not run: it is waiting for approval. Do not repeat it; you will be told the outcome.";
    default:
      return "It is still running. You will be told the outcome.";
  }
}
