import { Readable } from "node:stream";
import { z } from "zod";
import { listQuery, type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import { next, sessionRef } from "../../http/schemas.ts";
import { digest } from "../../store/packing.ts";
import { ACTS_LIST, type Act, IMPORTER } from "./acts.ts";
import { eraseSession } from "./erase.ts";
import { exportSessions } from "./export.ts";
import { EXPORT_MEDIA_TYPE } from "./export-format.ts";
import { forkName, forkSession } from "./fork.ts";
import { importSessions } from "./import.ts";
import { releaseSessions } from "./release.ts";

const ofAgent = z.string().optional().describe("Only this agent's sessions.");

export function download(bytes: AsyncIterable<Uint8Array>): Response {
  const stream = Readable.toWeb(Readable.from(bytes, { objectMode: false }), { strategy: { highWaterMark: 1 } });
  return new Response(stream as ReadableStream, { headers: { "content-type": EXPORT_MEDIA_TYPE } });
}

const importReport = z.object({
  imported: z.int(),
  present: z.int(),
  erased: z.int(),
  refused: z.array(sessionRef.extend({ reason: z.string() })),
});
const releaseReport = z.object({ released: z.int(), setAside: z.int() });
const act = sessionRef
  .partial()
  .extend({ act: z.string(), by: z.string(), at: z.number(), reason: z.string().optional() });

export const checkpointRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: `${SESSION_PATH}/forks`,
    summary: "Start a session from this one's history. A fork never acts.",
    access: ["operator"],
    body: z.strictObject({
      at: z.number().int().optional().describe("The last position that it shares. The default is the latest."),
      session: z.string().optional().describe("The fork's id."),
      model: z.string().optional().describe("The name of one of the app's forkModels."),
    }),
    status: 201,
    response: sessionRef.extend({ at: z.int() }),
    handle({ runtime, caller, params, body, sending: { key } }) {
      const repeatable = key && forkName(params.id, digest(`${caller.sub} ${key}`).slice(0, 10));
      return forkSession(runtime, caller, sessionOf(params), {
        ...body,
        key,
        session: body.session ?? (repeatable || undefined),
      });
    },
  }),
  route({
    method: "GET",
    path: `${SESSION_PATH}/export`,
    summary: "Export a session.",
    access: ["auditor"],
    response: EXPORT_MEDIA_TYPE,
    handle: async ({ runtime, caller, params }) => download(await exportSessions(runtime, caller, sessionOf(params))),
  }),
  route({
    method: "GET",
    path: "/v1/export",
    summary: "Export every session of the tenant.",
    access: ["auditor"],
    query: z.object({ agent: ofAgent }),
    response: EXPORT_MEDIA_TYPE,
    handle: async ({ runtime, caller, query }) => download(await exportSessions(runtime, caller, query)),
  }),
  route({
    method: "POST",
    path: "/v1/import",
    summary: "Store the sessions of an export. It overwrites nothing, and they do not act until they are released.",
    access: [IMPORTER],
    body: "stream",
    response: importReport,
    // A refusal must still reach a caller who has more to send.
    handle: ({ runtime, caller, body }) =>
      importSessions(runtime, caller, body.iterator({ destroyOnReturn: false })).finally(() => body.resume()),
  }),
  route({
    method: "POST",
    path: `${SESSION_PATH}/release`,
    summary: "Let an imported session act, once its original no longer does.",
    access: ["operator"],
    response: releaseReport,
    handle: ({ runtime, caller, params }) => releaseSessions(runtime, caller, sessionOf(params)),
  }),
  route({
    method: "POST",
    path: "/v1/release",
    summary: "Let the tenant's imported sessions act, once their originals no longer do.",
    access: ["operator"],
    query: z.object({ agent: ofAgent }),
    response: releaseReport,
    handle: ({ runtime, caller, query }) => releaseSessions(runtime, caller, query),
  }),
  route({
    method: "DELETE",
    path: SESSION_PATH,
    summary: "Erase a session for good, with its forks and the sessions that it delegated to.",
    access: ["operator"],
    query: z.object({
      reason: z.string().max(1_000).optional().describe("Kept on record."),
      dryRun: z.stringbool().optional().describe("Only list what would be erased."),
    }),
    response: z.object({ erased: z.array(sessionRef) }),
    handle: ({ runtime, caller, params, query, sending }) =>
      eraseSession(runtime, caller, sessionOf(params), { ...query, key: sending.key }),
  }),
  route({
    method: "GET",
    path: "/v1/acts",
    summary: "List who exported, imported, released, forked, archived or erased what, newest first.",
    access: ["operator", "auditor"],
    query: listQuery,
    response: z.object({ acts: z.array(act), next }),
    async handle({ runtime, caller, query }) {
      const { entries, next } = await runtime.list(caller, ACTS_LIST, query);
      return { acts: entries.map(({ summary }) => summary as Act), next };
    },
  }),
];
