import { z } from "zod";
import { ARTIFACT_LIMITS } from "../../features/artifacts/artifact.ts";
import { downloadArtifact, uploadArtifact } from "../../features/artifacts/transfer.ts";
import { EXPLAIN_LIMITS, explain } from "../../features/facts/explain.ts";
import { listSwitches, setSwitch, switchChange } from "../../features/policy/switches.ts";
import { count, type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";

export const accountabilityRoutes: readonly Route[] = [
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
  route({
    method: "GET",
    path: "/v1/switches",
    summary: "The agents and capabilities that are switched off.",
    access: ["operator", "auditor"],
    handle: async ({ runtime, caller }) => ({ off: await listSwitches(runtime, caller) }),
  }),
  route({
    method: "POST",
    path: "/v1/switches",
    summary: "Switch an agent or one capability off or on, on every node.",
    access: ["operator"],
    body: switchChange,
    handle: async ({ runtime, caller, body }) => ({ off: await setSwitch(runtime, caller, body) }),
  }),
];
