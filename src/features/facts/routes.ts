import { z } from "zod";
import { count, type Route, route } from "../../http/route.ts";
import { EXPLAIN_LIMITS, explain } from "./explain.ts";

const fact = z.object({
  id: z.string(),
  fact: z.enum(["runtime", "judgement", "world"]),
  kind: z.string(),
  seq: z.int().optional(),
  at: z.number().optional(),
  ids: z.unknown().meta({ type: "object", additionalProperties: { type: "string" } }),
  detail: z.unknown().describe("Ids, states and who acted, by `kind`."),
  content: z.unknown().optional().describe("For auditors only."),
});
const explanation = z.object({
  id: z.string(),
  facts: z.array(fact),
  links: z.array(z.object({ cause: z.string(), effect: z.string() })),
  more: z.array(z.string()),
  missing: z.array(z.string()),
});

export const factRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/v1/explain",
    summary: "The facts that led to one fact, and those that followed from it.",
    access: ["operator", "auditor"],
    query: z.object({
      id: z.string().max(4_096).describe("Such as refunds/order-7/i5."),
      direction: z.enum(["causes", "effects", "both"]).optional(),
      limit: count.min(1).max(EXPLAIN_LIMITS.max).optional().describe("The most facts in each direction."),
    }),
    response: explanation,
    handle: ({ runtime, caller, query: { id, ...options } }) => explain(runtime, caller, id, options),
  }),
];
