/** Uploads and downloads, under the access rules of the artifact's session. */

import {
  type Address,
  addressFor,
  type Caller,
  holdsAny,
  notFound,
  Problem,
  type Runtime,
  type SessionRef,
  screeningService,
  senderIn,
} from "../../agent/engine.ts";
import { SessionRecords } from "../../agent/session-records.ts";
import { type Artifact, type ArtifactContent, checkArtifactName, checkMediaType, maySee } from "./artifact.ts";
import { isTextType, MODEL_FILE_TYPES, modelFileType } from "./media-type.ts";
import { findArtifact, readArtifact, storeArtifact } from "./storage.ts";

/** Those who chat may upload, and all who read messages see what was uploaded. It starts the session if its agent needs no input. */
export async function uploadArtifact(
  runtime: Runtime,
  caller: Caller,
  to: SessionRef,
  content: string | Uint8Array,
  { name, mediaType: stated }: { readonly name: string; readonly mediaType?: string },
): Promise<Artifact> {
  const address = addressFor(caller, to);
  const definition = await runtime.definitionOf(address);
  const chatRoles = (definition.kinds.has("artifact") && definition.events.get("message")?.from) || [];
  const refusal = new Problem("forbidden", "Only roles that chat with an agent may upload artifacts.");
  if (!caller.system && !holdsAny(caller, chatRoles)) throw refusal;
  const mediaType = await trueMediaType(content, stated);
  if (!definition.input && !(await runtime.admin.reader(address).outline())) await runtime.start(caller, to);
  const { origin } = await SessionRecords.open(runtime, address);
  if (!caller.system && !holdsAny(senderIn(definition, origin, caller), chatRoles)) throw refusal;
  const visibleTo = [...(definition.kinds.get("message")?.views.keys() ?? [])].filter((role) => role !== "model");
  const isText = mediaType === undefined ? typeof content === "string" : isTextType(mediaType);
  const kept = isText ? await screened(runtime, caller, address, content) : content;
  const keptName = await screened(runtime, caller, address, checkArtifactName(name));
  return storeArtifact(runtime, address, kept, { name: keptName, mediaType, visibleTo, uploadedBy: caller.sub });
}

/** A text file, or a file's name, is somebody's words as much as a message is, so an agent's guardrails see it too. */
async function screened<Content extends string | Uint8Array>(
  runtime: Runtime,
  caller: Caller,
  address: Address,
  content: Content,
): Promise<Content | string> {
  const screening = runtime.use(screeningService);
  if (!screening) return content;
  const text = typeof content === "string" ? content : new TextDecoder().decode(content);
  const arrival = await screening({ caller, address, event: { type: "artifact.uploading", data: { text } } });
  const checked = (arrival?.event?.data as { text: string } | undefined)?.text ?? text;
  return checked === text ? content : checked;
}

/** An image or a PDF must be one. A JPEG that is called a PNG is stored as the JPEG that it is. */
async function trueMediaType(content: string | Uint8Array, stated: string | undefined): Promise<string | undefined> {
  const claimed = stated === undefined ? undefined : checkMediaType(stated);
  if (claimed === undefined || !MODEL_FILE_TYPES.has(claimed)) return claimed;
  const found = await modelFileType(typeof content === "string" ? Buffer.from(content) : content);
  if (found) return found;
  throw new Problem("invalid_request", `The file is said to be ${claimed}, but its content is not.`);
}

/** For those who see the artifact's item, and for auditors, whose read is recorded. */
export async function downloadArtifact(
  runtime: Runtime,
  caller: Caller,
  from: SessionRef,
  id: string,
): Promise<ArtifactContent> {
  const address = addressFor(caller, from);
  const records = await SessionRecords.open(runtime, address);
  const viewer = senderIn(await runtime.definitionOf(address), records.origin, caller);
  const data = await findArtifact(records, id);
  const audits = viewer.roles.includes("auditor");
  if (!data || !(caller.system || audits || maySee(data, viewer))) throw notFound("artifact");
  if (audits) await runtime.admin.note(address, "audit.read", caller, { what: "artifact", item: id });
  return readArtifact(records, id, data);
}
