import { z } from "zod";
import { defineSession } from "../agent/engine.ts";

export const WATCH = "_watch";

/**
 * Remembers when a file trigger first ran. Files that have not changed since then start nothing.
 * Each delivery also leaves one of these sessions as its receipt.
 */
export const watchSession = defineSession({
  name: WATCH,
  description: "Since when a file trigger has watched.",
  roles: {},
  state: z.object({ since: z.number().optional() }),
  events: { begin: { from: [], data: z.object({ at: z.number() }) } },
  on: {
    begin(step, { data }) {
      step.setState({ since: step.state.since ?? data.at });
      step.reply(step.state.since);
    },
  },
  views: { operator: ({ data }) => data },
});
