import { z } from "zod";
import { defineItem, Problem, type Sender } from "../../agent/engine.ts";
import type { Artifact } from "../../agent/tools/artifacts.ts";

export const ARTIFACT_LIMITS = {
  /** Bytes in one artifact, and in all of one session's. */
  bytes: 20 * 1024 * 1024,
  sessionBytes: 256 * 1024 * 1024,
  nameLength: 255,
} as const;

export type { Artifact, ArtifactContent } from "../../agent/tools/artifacts.ts";

export const artifactData = z.object({
  name: z.string(),
  mediaType: z.string(),
  size: z.number(),
  sha256: z.string(),
  /** The journal positions that hold its bytes, in order. */
  parts: z.array(z.number()),
  visibleTo: z.array(z.string()),
  /** The item whose effect made it, or who uploaded it. */
  call: z.string().optional(),
  uploadedBy: z.string().optional(),
});

export type ArtifactData = z.output<typeof artifactData>;

export function maySee({ visibleTo }: ArtifactData, { roles }: Sender): boolean {
  return roles.some((role) => visibleTo.includes(role));
}

export function describeArtifact(id: string, { name, mediaType, size, sha256 }: ArtifactData): Artifact {
  return { id, name, mediaType, size, sha256 };
}

export const artifactItem = defineItem({
  kind: "artifact",
  data: artifactData,
  views: {
    "*": ({ data, viewer }) => {
      const { parts, visibleTo, ...shown } = data;
      return maySee(data, viewer) ? shown : undefined;
    },
    operator: ({ data: { mediaType, size, call } }) => ({ mediaType, size, call }),
  },
});

const MEDIA_TYPE = /^[a-z0-9][\w!#$&^.+-]{0,126}\/[a-z0-9][\w!#$&^.+-]{0,126}$/;

/** Returns the type in lower case and without its parameters. */
export function checkMediaType(given: string): string {
  const mediaType = (given.split(";")[0] as string).trim().toLowerCase();
  if (MEDIA_TYPE.test(mediaType)) return mediaType;
  throw new Problem("invalid_request", "An artifact's media type must look like image/png.");
}

export function checkArtifactName(name: unknown): string {
  const { nameLength } = ARTIFACT_LIMITS;
  if (typeof name === "string" && name !== "" && name.length <= nameLength && !/[\p{Cc}\p{Cs}]/u.test(name))
    return name;
  throw new Problem("invalid_request", `An artifact needs a name of 1 to ${nameLength} printable characters.`);
}
