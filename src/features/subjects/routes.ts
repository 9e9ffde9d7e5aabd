import { z } from "zod";
import { type Route, route } from "../../http/route.ts";
import { next, sessionRef } from "../../http/schemas.ts";
import { EXPORT_MEDIA_TYPE } from "../checkpoints/export-format.ts";
import { download } from "../checkpoints/routes.ts";
import { eraseSubject } from "./erase.ts";
import { exportSubject } from "./export.ts";
import { subjectQuery } from "./search.ts";

/** Well within the patience of a proxy, and of the client. */
const PAGE_MS = 3_000;

const holding = sessionRef.extend({
  kind: z.string(),
  relation: z.enum(["own", "shared", "mentioned"]),
  others: z.array(z.string()),
  offspring: z.array(sessionRef),
  files: z.int(),
  hold: z.string().optional(),
});
const erasureReport = z.object({
  erased: z.array(holding),
  undecided: z.array(holding),
  blocked: z.array(holding.extend({ reason: z.string() })),
  kept: z.array(holding),
  unreadable: z.array(sessionRef),
  next,
});

// The person is named in the body, because paths and queries end up in access logs.
export const subjectRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/subjects/erase",
    summary: "Find what is held of one person, and erase it. Repeat it with `cursor` while the answer has `next`.",
    access: ["operator"],
    body: subjectQuery.extend({
      dryRun: z.boolean().describe("Only list what would be erased."),
      reason: z.string().max(1_000).optional().describe("Kept on record."),
      cursor: z.string().optional().describe("The `next` of the answer before."),
    }),
    response: erasureReport,
    handle: ({ runtime, caller, body: { dryRun, reason, cursor, ...query } }) =>
      eraseSubject(runtime, caller, query, { dryRun, reason, cursor, withinMs: PAGE_MS }),
  }),
  route({
    method: "POST",
    path: "/v1/subjects/export",
    summary: "Export what is held of one person.",
    access: ["auditor"],
    body: subjectQuery,
    response: EXPORT_MEDIA_TYPE,
    handle: async ({ runtime, caller, body }) => download(await exportSubject(runtime, caller, body)),
  }),
];
