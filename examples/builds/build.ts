/** A build is an item with a chart of its own. The build service moves it, and people may ask for it to stop. */
import { defineEffect, defineItem, runCancelled } from "troupe-runtime";
import { assign } from "xstate";
import { z } from "zod";

const data = z.object({
  buildId: z.string(),
  target: z.string(),
  lastLine: z.string().default(""),
  cancelledBy: z.string().optional(),
});

export function buildItem(serviceUrl: string) {
  const request = (action: "start" | "stop") =>
    defineEffect({
      effect: "idempotent",
      input: data,
      async run({ buildId, target, cancelledBy }, { address, item, signal }) {
        const body = JSON.stringify({ target, by: cancelledBy, report: { session: address.session, item } });
        const url = `${serviceUrl}/builds/${encodeURIComponent(buildId)}/${action}`;
        const response = await fetch(url, { method: "POST", body, signal });
        if (!response.ok) throw new Error(`The build service answered ${response.status}.`);
      },
    });

  return defineItem({
    kind: "build",
    data,
    events: {
      progressed: { from: ["ci"], data: z.object({ line: z.string() }) },
      ended: {
        from: ["ci"],
        data: z.object({ outcome: z.enum(["succeeded", "failed", "cancelled"]), by: z.string().optional() }),
      },
      cancelBuild: { from: ["engineer"], description: "Stop this build." },
    },
    listens: { runCancelled },
    effects: { start: request("start"), stop: request("stop") },
    actions: {
      stop: ({ step, data, event }) =>
        step.run("stop", { ...data, cancelledBy: "sender" in event ? event.sender.sub : undefined }),
    },
    machine: (chart) =>
      chart({
        initial: "started",
        on: {
          progressed: { target: ".running", actions: assign({ lastLine: ({ event }) => event.data.line }) },
          // Only the service knows whether the stop came in time, so its report is what ends the item.
          cancelBuild: { actions: "stop" },
          runCancelled: { actions: "stop" },
          ended: [
            { guard: ({ event }) => event.data.outcome === "succeeded", target: ".succeeded" },
            { guard: ({ event }) => event.data.outcome === "failed", target: ".failed" },
            { target: ".cancelled", actions: assign({ cancelledBy: ({ event }) => event.data.by }) },
          ],
        },
        states: {
          started: { invoke: { src: "start", input: ({ context }) => context, onError: "failed" } },
          running: {},
          succeeded: { type: "final" },
          failed: { type: "final" },
          cancelled: { type: "final" },
        },
      }),
    holdsModel: () => true,
    views: {
      engineer: ({ data }) => data,
      // It leaves progress out, because every change of this view wakes the model.
      model({ state, data: { target, lastLine, cancelledBy } }) {
        if (state === "started" || state === "running") return `The build of ${target} is under way.`;
        if (state === "cancelled") return `The build of ${target} was cancelled by ${cancelledBy}.`;
        return `The build of ${target} ${state}. Its last line: ${lastLine}`;
      },
    },
  });
}
