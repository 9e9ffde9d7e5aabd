/** Limits how many actions a session may propose, until an operator allows more. */
import { defineItem, type Feature, memory } from "troupe-runtime";
import { z } from "zod";
import { actionLimitExtension, STOPPED_SESSIONS } from "./extension.ts";

/** The feature's own state. Each session stores it, and no view shows it. */
const allowance = memory("actionLimit", { used: 0, extra: 0 });

const allowMore = { from: ["operator"], data: z.object({ actions: z.int().positive() }) } as const;

/** Keeps a session on the operators' list for as long as it is at its limit. */
const limitReached = defineItem({
  kind: "limitReached",
  data: z.object({ tool: z.string() }),
  listens: { allowMore },
  machine: (chart) =>
    chart({ initial: "open", states: { open: { on: { allowMore: "lifted" } }, lifted: { type: "final" } } }),
  index: ({ state, data }) =>
    state === "open" ? [{ list: STOPPED_SESSIONS, audience: ["operator"], summary: data }] : [],
});

export function actionLimit(limit: number): Feature {
  return {
    name: "actionLimit",
    extensions: [actionLimitExtension],
    items: [limitReached],
    events: { allowMore },
    on: {
      allowMore(step, event) {
        const { used, extra } = allowance.get(step);
        allowance.set(step, { used, extra: extra + allowMore.data.parse(event.data).actions });
      },
    },
    gate(step, call) {
      if (!call.tool.run || call.tool.effect === "read") return undefined;
      const { used, extra } = allowance.get(step);
      if (used < limit + extra) return void allowance.set(step, { used: used + 1, extra });
      if (step.open(limitReached).length === 0) step.add(limitReached.create({ tool: call.name }));
      return { deny: "This session has used all of its actions. An operator can allow more." };
    },
  };
}
