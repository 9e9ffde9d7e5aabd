/** A tool call as it is stored, and what features may do with one. `gate/call-item.ts` has its chart. */
import { z } from "zod";
import { inherited } from "./authority.ts";
import {
  defineItem,
  type EffectMode,
  type Item,
  type ItemKind,
  type ItemTypes,
  type NewItem,
  type Step,
  writeJson,
} from "./engine.ts";
import type { Authority, Trigger } from "./loop/state.ts";

export const toolCallData = z.object({
  tool: z.string(),
  /** What runs: the result of the tool's schema, once that has been run. */
  input: z.unknown(),
  /** What the model or an editor wrote, if that is not the same. */
  written: z.unknown().optional(),
  /** The last position that the model had seen when it proposed the call. */
  since: z.number(),
  /** What its effect needs beside the input. */
  order: z.custom<CallOrder>().optional(),
  approvals: z.array(z.string()).optional(),
  /** The deadline of each approval that it has had, by who asked for it. Asking again never extends one. */
  deadlines: z.record(z.string(), z.number()).optional(),
  editedBy: z.string().optional(),
  /** Set while a worker's objection keeps it queued: how many there have been, and when it is tried again. */
  held: z
    .object({ times: z.number(), waitMs: z.number().optional(), untilReleased: z.boolean().optional() })
    .optional(),
  started: z.literal(true).optional(),
  /** The effect whose start was committed. */
  effect: z.string().optional(),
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

export interface CallOrder extends Omit<Authority, "trigger"> {
  readonly trigger?: Trigger;
  readonly carried?: Readonly<Record<string, unknown>>;
  readonly effect?: EffectMode;
  /** A digest of the schema and the approval rule that the call was checked against. Release 0.1.0 stored none. */
  readonly binding?: string;
  /** The schema's result holds an instance of a class, which `input` has only as plain data. */
  readonly rebuilds?: true;
  /** The input was parsed before it reached the gate, and what was written is not known here. */
  readonly preparsed?: true;
}

export type ToolCallData = z.output<typeof toolCallData>;
export type ToolCallState =
  | "proposed"
  | "awaitingApproval"
  | "queued"
  | "running"
  | "awaitingClient"
  | "stopping"
  | "unknown"
  | "succeeded"
  | "failed"
  | "cancelled";
export type ToolCall = Item<ToolCallData, ToolCallState>;
export type ToolJob = Pick<ToolCallData, "tool" | "input" | "written" | "order" | "approvals">;

/** What the tool's effect returns. An operator's decision gives a bare output instead. */
export interface ToolResult {
  readonly toolResult: true;
  readonly output?: unknown;
  readonly item?: NewItem;
  readonly notes?: Record<string, unknown>;
  /** No feature objects to this call of an `apply` tool, which the session may now carry out. */
  readonly checked?: true;
}

const internal = { from: [] } as const;
const reason = z.object({ reason: z.string() });

export function toolCallEvents<Role extends string>(clients: readonly Role[]) {
  return {
    awaitApproval: internal,
    awaitClient: internal,
    hold: internal,
    release: internal,
    proceed: internal,
    complete: { from: [], data: z.object({ output: z.unknown().optional(), item: z.string().optional() }) },
    fail: { from: [], data: reason },
    stop: { from: [], data: reason },
    result: {
      from: clients,
      data: z.strictObject({ output: z.unknown().optional(), error: z.string().max(4_000).optional() }),
      description: "Give the result of a call that your client has carried out.",
    },
  } as const;
}

export type ToolCallKind = ItemKind<
  ItemTypes & {
    kind: "toolCall";
    data: ToolCallData;
    input: ToolCallData;
    state: ToolCallState;
    events: ReturnType<typeof toolCallEvents<string>>;
    roles: never;
    view: { tool: string; input?: unknown; output?: unknown; error?: string };
  }
>;

/**
 * The typed handle by which a feature finds the session's tool calls.
 *
 * @example
 * const waiting = step.open(toolCalls).filter(({ state }) => state === "awaitingApproval");
 */
export const toolCalls = defineItem({ kind: "toolCall", data: toolCallData, events: toolCallEvents([]) }) as ItemKind<
  ItemTypes & { kind: "toolCall" }
> as ToolCallKind;

/** Ends a call that has not started. One that has is asked to stop, and ends as whatever really happened. */
export function stopCall(step: Step, id: string, reason: string): void {
  step.tell(toolCalls, id, { type: "stop", data: { reason } });
}

/** Sends a call that a `CallHeld` has queued through the gate again. Any other call ignores this. */
export function releaseCall(step: Step, id: string): void {
  step.tell(toolCalls, id, { type: "release" });
}

export function authorityOfCall(step: Step, { data: { order }, seq }: Pick<ToolCall, "data" | "seq">): Authority {
  const { as = step.startedBy, trigger = { type: "event" }, requestedBy, outsider } = order ?? {};
  return inherited(step, { as, trigger, requestedBy, outsider }, seq);
}

/** What the model is told of a call in this state. */
export function describeCall(state: ToolCallState, { output, error, editedBy, input, written }: ToolCallData): string {
  const edit = editedBy === undefined ? "" : `${editedBy} changed the input to ${writeJson(written ?? input)}. `;
  switch (state) {
    case "succeeded":
      if (output === undefined || output === "") return `${edit}Done.`;
      return edit + (typeof output === "string" ? output : writeJson(output));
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
    case "queued":
      return "It has not run yet: it is waiting to start. Do not repeat it; you will be told the outcome.";
    default:
      return "It is still running. You will be told the outcome.";
  }
}
