import { z } from "zod";
import { type Route, route } from "../../http/route.ts";
import { applyRetention } from "./sweep.ts";

export const retentionRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/retention",
    summary: "Delete now the tenant's finished sessions whose retention has run out.",
    access: ["operator"],
    body: z.strictObject({ dryRun: z.boolean().describe("Only count them.") }),
    response: z.object({ deleted: z.int(), held: z.int(), failed: z.int() }),
    handle: ({ runtime, caller, body }) => applyRetention(runtime, caller, body),
  }),
];
