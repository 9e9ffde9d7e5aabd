import { z } from "zod";
import { defineSession, LIMITS } from "../../agent/engine.ts";

export const HOLDS = "_holds";
export const HOLDS_LIST = "legalHolds";

const name = z.string().min(1).max(LIMITS.nameLength);

/** What a hold covers. */
export const holdScope = z.union(
  [
    z.strictObject({ agent: name, session: name.optional() }),
    z.strictObject({ subject: name }),
    z.strictObject({ tenant: z.literal(true) }),
  ],
  { error: "must be { agent, session? }, { subject } or { tenant: true }" },
);

export const holdRequest = z.strictObject({ on: holdScope, reason: z.string().trim().min(1).max(1_000) });

const placed = holdRequest.extend({ by: z.string(), at: z.number() });

export type HoldRequest = z.input<typeof holdRequest>;
export type LegalHold = z.output<typeof placed> & { readonly id: string };

/** Each hold is a session of its own. So its journal says who placed and lifted it, and an export takes it along. */
export const holdSession = defineSession({
  name: HOLDS,
  description: "Legal holds, which keep sessions from being erased.",
  roles: {},
  input: placed,
  state: placed.partial(),
  events: { lift: { from: ["operator"], description: "Let the sessions be erased again." } },
  onStart: (step) => step.setState(step.input),
  machine: (chart) =>
    chart({ initial: "active", states: { active: { on: { lift: "lifted" } }, lifted: { type: "final" } } }),
  views: { operator: ({ data }) => data },
  index: ({ state, data }) =>
    state === "active" ? [{ list: HOLDS_LIST, audience: ["operator", "auditor"], summary: data }] : [],
});
