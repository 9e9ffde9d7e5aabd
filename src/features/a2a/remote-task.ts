/** A task at a remote agent, as an item. Its timers ask how the task stands, so a wait of days survives any restart. */
import { assign } from "xstate";
import { z } from "zod";
import {
  ATTENTION,
  type Caller,
  defineItem,
  type EffectDefinition,
  holdsAny,
  type ViewArgs,
} from "../../agent/engine.ts";
import { runCancelled } from "../../agent/loop-chart.ts";
import { backoffMs } from "../../machines/backoff.ts";

const POLLING = { firstMs: 100, maxMs: 60_000, jitter: 0.2 };
/** After this many failed polls in a row, which is some minutes, an operator is asked to look. */
const SILENT_POLLS = 30;
const ENDS = ["succeeded", "failed", "declined", "cancelled", "asking", "lost"] as const;

const remoteStatus = z.object({
  taskId: z.string(),
  contextId: z.string(),
  /** `waiting` is for people at the other end, and `asking` for a reply from this one. */
  remoteState: z.enum(["working", "waiting", ...ENDS]),
  text: z.string(),
});
const remoteTaskData = remoteStatus.extend({
  agent: z.string(),
  /** Whom the call acted for. Later requests about the task carry the same person's credential. */
  as: z.custom<Caller>(),
  /** That person was no member of the session, so cannot be removed from it. */
  outsider: z.literal(true).optional(),
  /** Of the message that was sent. */
  digest: z.string(),
  background: z.boolean(),
  waitMs: z.number(),
  polls: z.number().default(0),
  failedPolls: z.number().default(0),
});

export type RemoteStatus = z.output<typeof remoteStatus>;
export type RemoteIds = Pick<RemoteStatus, "taskId" | "contextId">;
export type RemoteTaskData = z.output<typeof remoteTaskData>;

export interface RemoteTaskHost {
  /** The roles that see every task and may cancel one. */
  readonly controllers: readonly string[];
  readonly poll: EffectDefinition<RemoteTaskData, RemoteStatus>;
  readonly cancel: EffectDefinition<RemoteTaskData, RemoteStatus>;
}

export function defineRemoteTask({ controllers, poll, cancel }: RemoteTaskHost) {
  const show = ({ data, viewer }: ViewArgs<RemoteTaskData>) =>
    holdsAny(viewer, [...controllers, "operator"])
      ? { agent: data.agent, waitsForPeople: data.remoteState === "waiting" }
      : undefined;
  const toItsEnd = ENDS.map((end) => ({
    guard: ({ context }: { context: RemoteTaskData }) => context.remoteState === end,
    target: end,
  }));
  return defineItem({
    kind: "remoteTask",
    data: remoteTaskData,
    events: {
      cancel: { from: [...controllers, "operator"], description: "Ask the remote agent to stop." },
      forked: { from: [] },
    },
    listens: { runCancelled },
    effects: { poll, cancel },
    machine: (chart) =>
      chart(
        {
          initial: "running",
          states: {
            running: {
              always: toItsEnd,
              after: { deadline: "cancelling" },
              on: {
                cancel: "cancelling",
                runCancelled: "cancelling",
                forked: {
                  target: "lost",
                  actions: assign({ text: "It belongs to the session that this one was forked from." }),
                },
              },
              initial: "sleeping",
              states: {
                sleeping: { after: { pause: "polling" }, exit: assign({ polls: ({ context }) => context.polls + 1 }) },
                polling: {
                  invoke: {
                    src: "poll",
                    input: ({ context }) => context,
                    onDone: {
                      target: "sleeping",
                      actions: assign(({ event }) => ({ ...event.output, failedPolls: 0 })),
                    },
                    onError: {
                      target: "sleeping",
                      actions: assign({ failedPolls: ({ context }) => context.failedPolls + 1 }),
                    },
                  },
                },
              },
            },
            cancelling: {
              invoke: {
                src: "cancel",
                input: ({ context }) => context,
                onDone: { target: "stopped", actions: assign(({ event }) => event.output) },
                onError: "stopped",
              },
            },
            stopped: {
              always: [
                ...toItsEnd,
                { target: "lost", actions: assign({ text: "It did not confirm that it stopped." }) },
              ],
            },
            succeeded: { type: "final" },
            failed: { type: "final" },
            declined: { type: "final" },
            cancelled: { type: "final" },
            asking: { type: "final" },
            lost: { type: "final" },
          },
        },
        {
          delays: {
            pause: ({ context }) => backoffMs(1 + Math.floor(context.polls / 3), POLLING, context.taskId),
            deadline: ({ context }) => context.waitMs,
          },
        },
      ),
    index: ({ id, state, data: { agent, failedPolls } }) =>
      state === "running" && failedPolls >= SILENT_POLLS
        ? [{ list: ATTENTION, audience: ["operator"], summary: { need: "remoteSilent", item: id, name: agent } }]
        : [],
    holdsModel: ({ data }) => !data.background,
    views: { "*": show, operator: show, model: describe },
  });
}

function describe({ id, state, data: { agent, text } }: ViewArgs<RemoteTaskData>): string {
  if (state === "succeeded") return text || "Done.";
  if (state === "asking") return `${agent} asks: ${text}\nTo reply, call ${agent} with task "${id}".`;
  if (state === "failed") return `Error: ${agent} failed. ${text}`.trim();
  if (state === "declined") return `${agent} declined to act: ${text}`;
  if (state === "cancelled") return `The task was cancelled. ${agent} may have done part of it.`;
  if (state === "lost")
    return `The outcome at ${agent} is unknown: it may or may not have acted. ${text} Do not repeat it.`;
  return `${agent} is working on it. You will be told the result.`;
}
