import { z } from "zod";
import { ATTENTION, defineSession } from "../../agent/engine.ts";

export const CAPACITY_WARNING = { agent: "_capacity", session: "store" } as const;

/** A warning that is not renewed goes away, as it must once its session has been imported into another store. */
export const WARNING_LASTS_MS = 3_600_000;

export const reading = z.object({ percent: z.number(), at: z.number() });

/** Puts a store that is filling up on one tenant's attention list. It says nothing of other tenants' data. */
export const capacityWarning = defineSession({
  name: CAPACITY_WARNING.agent,
  description: "A warning that the store is filling up.",
  roles: {},
  state: reading.partial(),
  events: { measured: { from: [], data: reading } },
  on: { measured: (step, { data }) => step.setState(data) },
  machine: (chart) =>
    chart({
      initial: "expired",
      on: { measured: { target: ".filling", reenter: true } },
      states: { filling: { after: { [WARNING_LASTS_MS]: "expired" } }, expired: {} },
    }),
  views: { operator: ({ data }) => data },
  index: ({ state, data }) =>
    state === "filling"
      ? [{ list: ATTENTION, audience: ["operator"], summary: { need: "storeFilling", ...data } }]
      : [],
});
