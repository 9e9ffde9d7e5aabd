import { z } from "zod";
import { listQuery, type Route, route } from "../../http/route.ts";
import { next, receipt } from "../../http/schemas.ts";
import { accountsService } from "./accounts.ts";
import { BUDGETS } from "./budget-session.ts";
import { BUDGET, limits } from "./limits.ts";

const budget = z.looseObject({
  id: z.string(),
  state: z.string().optional(),
  of: z.string().optional(),
  limits: limits.optional(),
  added: limits.optional(),
  spent: limits.optional(),
  reserved: limits.optional(),
  paused: z.int().optional(),
});

export const budgetRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/v1/budgets",
    summary: "List budgets with what is spent and reserved: the daily ones and then those of runs, newest first.",
    access: ["operator"],
    query: listQuery,
    response: z.object({ budgets: z.array(budget), next }),
    async handle({ runtime, caller, query }) {
      await runtime.require(accountsService).report(caller.tenant);
      const { entries, next } = await runtime.list(caller, BUDGETS, query);
      return { budgets: entries.map(({ session, summary }) => ({ id: session, ...(summary as object) })), next };
    },
  }),
  route({
    method: "POST",
    path: "/v1/budgets/{budget}/top-up",
    summary: "Add to a budget, and resume the runs that are paused for want of it.",
    access: ["operator"],
    body: limits,
    response: receipt,
    handle: ({ runtime, caller, params, body, sending }) =>
      runtime.send(caller, { agent: BUDGET, session: params.budget }, { type: "topUp", data: body }, sending),
  }),
];
