/** The items that show a run's trouble with its model: to the people in the session, and on the attention list. */
import { assign } from "xstate";
import { z } from "zod";
import { ATTENTION, defineItem } from "../../agent/engine.ts";
import { runCancelled } from "../../agent/loop-chart.ts";

/** The `need` of each on the attention list. */
export const NEEDS = { waiting: "modelUnavailable", failed: "failedRun" } as const;

const failure = z.object({
  model: z.string(),
  /** A `ModelErrorReason`, or the code of a failure that was not the provider's, such as `timeout`. */
  cause: z.string(),
  message: z.string(),
  since: z.number(),
  /** It may quote the prompt, so only auditors see it. */
  providerSaid: z.string().optional(),
});

const wait = failure.extend({
  tries: z.number(),
  /** How much of the time that the run may wait is used, as of `failedAt`. */
  waitedMs: z.number(),
  failedAt: z.number(),
  retryAt: z.number(),
});

export type ModelFailure = z.output<typeof failure>;
export type ModelWait = z.output<typeof wait>;
export type ModelWaitView = Pick<ModelWait, "model" | "cause" | "message" | "since" | "tries" | "retryAt">;
export type ModelWaitState = "waiting" | "trying" | "recovered" | "failed" | "cancelled";

export function retryEvents(from: readonly string[]) {
  return { retry: { from, description: "Try the model again now." } } as const;
}

/** One outage, as one run lives through it. While it is `waiting`, it holds the model back on a durable timer. */
export function defineModelWait(controllers: readonly string[]) {
  const show = ({ data: { model, cause, message, since, tries, retryAt } }: { data: ModelWait }): ModelWaitView => ({
    model,
    cause,
    message,
    since,
    tries,
    retryAt,
  });
  return defineItem({
    kind: "modelWait",
    data: wait,
    events: {
      ...retryEvents([...controllers, "operator"]),
      failedAgain: { from: [], data: wait },
      recover: { from: [] },
      giveUp: { from: [] },
      withdraw: { from: [] },
    },
    listens: { runCancelled },
    machine: (chart) =>
      chart(
        {
          initial: "waiting",
          on: { recover: ".recovered", giveUp: ".failed", withdraw: ".cancelled", runCancelled: ".cancelled" },
          states: {
            waiting: { after: { backoff: "trying" }, on: { retry: "trying" } },
            trying: { on: { failedAgain: { target: "waiting", actions: assign(({ event }) => event.data) } } },
            recovered: { type: "final" },
            failed: { type: "final" },
            cancelled: { type: "final" },
          },
        },
        { delays: { backoff: ({ context }) => context.retryAt - context.failedAt } },
      ),
    holdsModel: ({ state }) => state === "waiting",
    views: { ...Object.fromEntries(controllers.map((role) => [role, show])), operator: show },
    index: ({ state, data }) => (state === "waiting" || state === "trying" ? attention(NEEDS.waiting, data) : []),
  });
}

/** Stays open for as long as a run that failed on a model call has been neither resumed nor cancelled. */
export const modelFailure = defineItem({
  kind: "modelFailure",
  data: failure,
  events: { clear: { from: [] } },
  listens: { runCancelled },
  machine: (chart) =>
    chart({
      initial: "open",
      states: { open: { on: { clear: "cleared", runCancelled: "cleared" } }, cleared: { type: "final" } },
    }),
  views: { operator: ({ data: { providerSaid, ...shown } }) => shown },
  index: ({ state, data }) => (state === "open" ? attention(NEEDS.failed, data) : []),
});

function attention(need: string, { model, cause, message, since }: ModelFailure) {
  return [{ list: ATTENTION, audience: ["operator"], summary: { need, cause, model, message, at: since } }];
}
