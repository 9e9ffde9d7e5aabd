/** A remote task whose outcome nobody knows. While this is open, the same message is not sent to that agent again. */
import { z } from "zod";
import { ATTENTION, defineItem } from "../../agent/engine.ts";

export const remoteDoubt = defineItem({
  kind: "remoteDoubt",
  data: z.object({ agent: z.string(), task: z.string(), taskId: z.string(), digest: z.string() }),
  events: { checked: { from: ["operator"], description: "Say that you have found out what the remote agent did." } },
  machine: (chart) =>
    chart({ initial: "open", states: { open: { on: { checked: "resolved" } }, resolved: { type: "final" } } }),
  index: ({ id, state, data: { agent, taskId } }) =>
    state === "open"
      ? [{ list: ATTENTION, audience: ["operator"], summary: { need: "remoteOutcome", item: id, name: agent, taskId } }]
      : [],
  views: { operator: ({ data: { agent, task, taskId } }) => ({ agent, task, taskId }) },
});
