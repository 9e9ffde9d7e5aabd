import { z } from "zod";
import { count, type Route, route } from "../../http/route.ts";
import { EXPLAIN_LIMITS, explain } from "./explain.ts";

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
    handle: ({ runtime, caller, query: { id, ...options } }) => explain(runtime, caller, id, options),
  }),
];
