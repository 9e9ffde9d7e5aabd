import { z } from "zod";
import { listQuery, type Route, route } from "../../http/route.ts";
import { next } from "../../http/schemas.ts";
import { holdRequest } from "./hold.ts";
import { liftHold, listHolds, placeHold } from "./holds.ts";

const hold = holdRequest.extend({ id: z.string(), by: z.string(), at: z.number() });

export const holdRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/holds",
    summary: "Keep a session, an agent's sessions, a person's or the tenant's from being erased.",
    access: ["operator"],
    body: holdRequest,
    status: 201,
    response: hold,
    handle: ({ runtime, caller, body, sending }) => placeHold(runtime, caller, body, sending),
  }),
  route({
    method: "GET",
    path: "/v1/holds",
    summary: "List the legal holds that are in force, newest first.",
    access: ["operator", "auditor"],
    query: listQuery,
    response: z.object({ holds: z.array(hold), next }),
    handle: ({ runtime, caller, query }) => listHolds(runtime, caller, query),
  }),
  route({
    method: "DELETE",
    path: "/v1/holds/{id}",
    summary: "Lift a legal hold.",
    access: ["operator"],
    status: 204,
    handle: ({ runtime, caller, params }) => liftHold(runtime, caller, params.id),
  }),
];
