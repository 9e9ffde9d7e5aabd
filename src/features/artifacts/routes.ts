import { z } from "zod";
import { type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import { ARTIFACT_LIMITS } from "./artifact.ts";
import { downloadArtifact, uploadArtifact } from "./transfer.ts";

export const artifactRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: `${SESSION_PATH}/artifacts`,
    summary: "Upload a file, for a message to name under `files`.",
    access: "token",
    query: z.object({ name: z.string().describe("The file's name.") }),
    headers: { "Content-Type": "The file's media type." },
    body: "raw",
    maxBodyBytes: ARTIFACT_LIMITS.bytes,
    status: 201,
    response: z.object({ id: z.string(), name: z.string(), mediaType: z.string(), size: z.int(), sha256: z.string() }),
    handle: ({ runtime, caller, params, query, headers, body }) =>
      uploadArtifact(runtime, caller, sessionOf(params), body, {
        name: query.name,
        mediaType: headers["content-type"],
      }),
  }),
  route({
    method: "GET",
    path: `${SESSION_PATH}/artifacts/{artifact}`,
    summary: "Download an artifact that is in the caller's view.",
    access: "token",
    response: "application/octet-stream",
    async handle({ runtime, caller, params }) {
      const { bytes, mediaType, name, sha256 } = await downloadArtifact(
        runtime,
        caller,
        sessionOf(params),
        params.artifact,
      );
      const filename = encodeURIComponent(name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
      const headers = {
        "content-type": mediaType,
        etag: `"${sha256}"`,
        "cache-control": "private, no-store",
        // The console shares this origin, so an uploaded page must never run in it.
        "content-disposition": `attachment; filename*=UTF-8''${filename}`,
        "content-security-policy": "sandbox; default-src 'none'",
        "x-content-type-options": "nosniff",
      };
      return new Response(new Uint8Array(bytes), { headers });
    },
  }),
];
