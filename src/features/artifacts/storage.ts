/**
 * An artifact's bytes are events of its session, each keyed by its content. So they are stored once, and whatever
 * moves or removes a session (export, fork, archive, erase) takes them along.
 */

import { hash } from "node:crypto";
import { z } from "zod";
import { mustExist } from "../../agent/assignments/assignment.ts";
import {
  type Address,
  type Delivered,
  type EffectContext,
  type Gateway,
  Problem,
  type Step,
  systemCaller,
} from "../../agent/engine.ts";
import { memory } from "../../agent/run.ts";
import { SessionRecords } from "../../agent/session-records.ts";
import { ToolError } from "../../agent/tool.ts";
import type { ArtifactOptions, Artifacts } from "../../agent/tools/artifacts.ts";
import {
  ARTIFACT_LIMITS,
  type Artifact,
  type ArtifactContent,
  type ArtifactData,
  artifactData,
  artifactItem,
  checkArtifactName,
  checkMediaType,
  describeArtifact,
} from "./artifact.ts";

/** Its base64 form fits in one event. */
const PART_BYTES = 360 * 1024;

export type { ArtifactOptions, Artifacts };

const storedBytes = memory("artifactBytes", 0);

export const artifactEvents = {
  "artifact.announced": { from: [], data: z.object({ size: z.number(), sha256: z.string() }) },
  "artifact.part": { from: [], data: z.string() },
  "artifact.stored": { from: [], data: artifactData },
} as const;

function totalWith(step: Step, bytes: number): number {
  mustExist(step);
  const total = storedBytes.get(step) + bytes;
  if (total > ARTIFACT_LIMITS.sessionBytes)
    step.refuse(`A session's artifacts hold at most ${ARTIFACT_LIMITS.sessionBytes} bytes.`, "too_large");
  return total;
}

export const artifactHandlers = {
  "artifact.announced"(step: Step, { data }: Delivered): void {
    totalWith(step, (data as ArtifactData).size);
  },
  "artifact.part"(step: Step, { data }: Delivered): void {
    storedBytes.set(step, totalWith(step, Buffer.byteLength(data as string, "base64")));
  },
  "artifact.stored"(step: Step, { data }: Delivered): void {
    mustExist(step);
    step.reply(step.add(artifactItem.create(data as ArtifactData)));
  },
};

/** Storing the same thing again, with the same name and origin, returns the first artifact. */
export async function storeArtifact(
  gateway: Gateway,
  address: Address,
  content: string | Uint8Array,
  about: Pick<ArtifactOptions, "name" | "mediaType" | "visibleTo"> & Pick<ArtifactData, "call" | "uploadedBy">,
): Promise<Artifact> {
  const isText = typeof content === "string";
  const name = checkArtifactName(about.name);
  const mediaType = checkMediaType(about.mediaType ?? (isText ? "text/plain" : "application/octet-stream"));
  if (Buffer.byteLength(content) > ARTIFACT_LIMITS.bytes)
    throw new Problem("too_large", `An artifact holds at most ${ARTIFACT_LIMITS.bytes} bytes.`);
  const bytes = Buffer.from(content);
  const send = (
    type: string,
    data: unknown,
    raw: string | Buffer = JSON.stringify(data),
  ): ReturnType<Gateway["send"]> =>
    gateway.send(systemCaller(address.tenant), address, { type, data }, { key: `${type}.${sha256Of(raw)}` });
  const sha256 = sha256Of(bytes);
  // The first parts of a file that does not fit would use up the room that is left.
  if (bytes.length > PART_BYTES) await send("artifact.announced", { size: bytes.length, sha256 });
  const parts: number[] = [];
  for (let at = 0; at < bytes.length; at += PART_BYTES) {
    const part = bytes.subarray(at, at + PART_BYTES);
    parts.push((await send("artifact.part", part.toString("base64"), part)).seq);
  }
  const { call, uploadedBy, visibleTo = [] } = about;
  const data = { name, mediaType, size: bytes.length, sha256, parts, visibleTo: [...visibleTo], call, uploadedBy };
  return describeArtifact((await send("artifact.stored", data)).reply as string, data);
}

export async function findArtifact(records: SessionRecords, id: string): Promise<ArtifactData | undefined> {
  const item = await records.item(id);
  return item?.kind === artifactItem.kind ? (item.data as ArtifactData) : undefined;
}

export async function readArtifact(records: SessionRecords, id: string, data: ArtifactData): Promise<ArtifactContent> {
  const events = await Promise.all(data.parts.map((seq) => records.field(seq, "event")));
  const bytes = Buffer.concat(events.map((event) => Buffer.from(String(event.data), "base64")));
  if (sha256Of(bytes) !== data.sha256) throw new Error(`The stored bytes of artifact ${id} do not match its hash.`);
  return { ...describeArtifact(id, data), bytes };
}

/** The artifacts of the session that an effect runs for. */
export function artifactsIn({ runtime, address, item }: EffectContext): Artifacts {
  return {
    put: (content, options) => storeArtifact(runtime, address, content, { ...options, call: item }),
    async get(id) {
      const records = await SessionRecords.open(runtime, address);
      const data = await findArtifact(records, id);
      if (!data) throw new ToolError(`This session has no artifact "${id.slice(0, 64)}".`);
      return readArtifact(records, id, data);
    },
  };
}

function sha256Of(content: string | Buffer): string {
  return hash("sha256", content, "hex");
}
