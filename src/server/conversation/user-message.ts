import mime from "mime";
import { type ItemView, Problem, type SessionRef } from "../../agent/engine.ts";
import type { MessageData } from "../../agent/message.ts";
import { ARTIFACT_LIMITS, type Artifact } from "../../features/artifacts/artifact.ts";
import { path } from "../../http/path.ts";

/** A file of the largest size in base64, and room for the conversation that a client sends with it. */
export const CONVERSATION_BYTES = 32 * 1024 * 1024;
const MAX_FILES = 16;

/** A file to store, or one that the session already holds. */
export type Attachment =
  | { readonly id: string; readonly name: string }
  | { readonly bytes: Uint8Array; readonly name: string; readonly mediaType?: string };

export interface UserMessage {
  /** Its idempotency key. */
  readonly key: string;
  readonly text: string;
  readonly files: readonly Attachment[];
}

/** A file as the protocols send it: its bytes, or an address. */
export interface SentFile {
  readonly bytes?: Uint8Array;
  readonly url?: string;
  readonly name?: string;
  readonly mediaType?: string;
}

/** Checks a whole message, so that one that will be refused starts no session and stores none of its files. */
export function userMessage(
  session: SessionRef,
  key: string,
  texts: readonly string[],
  sent: readonly SentFile[],
): UserMessage {
  if (sent.length > MAX_FILES) throw new Problem("too_large", `A message may have ${MAX_FILES} files.`);
  const files = sent.map((file) => attachmentOf(session, file));
  const text = texts.filter(Boolean).join("\n") || files.map(({ name }) => `[${name}]`).join(" ");
  if (text === "") throw new Problem("invalid_request", "A user's message must have text or a file.");
  return { key, text, files };
}

export function artifactPath({ agent, session }: SessionRef, id: string): string {
  return path`/v1/agents/${agent}/sessions/${session}/artifacts/${id}`;
}

export function messageOf({ kind, view }: ItemView): MessageData | undefined {
  return kind === "message" && view ? (view as MessageData) : undefined;
}

/** Gives the address from which an artifact of the session is downloaded. */
export type FileUrl = (id: string) => string;

/** The file that an item is, for a viewer who may download it. */
export function fileOf({ id, kind, view }: ItemView): (Artifact & { readonly uploadedBy?: string }) | undefined {
  const file = view as Omit<Artifact, "id"> | null;
  return kind === "artifact" && file?.name !== undefined ? { ...file, id } : undefined;
}

export function fromBase64(text: string): Uint8Array {
  if (/[^\w+/=\s-]/.test(text)) throw new Problem("invalid_request", "A file's content is not base64.");
  return Buffer.from(text, "base64");
}

function attachmentOf(session: SessionRef, { url = "", ...file }: SentFile): Attachment {
  const id = url.slice(url.lastIndexOf("/") + 1);
  if (/^i\d+$/.test(id) && url.endsWith(artifactPath(session, id))) return { id, name: file.name ?? id };
  const { bytes, declared } = file.bytes ? { bytes: file.bytes, declared: undefined } : fromDataUrl(url);
  if (bytes.length > ARTIFACT_LIMITS.bytes)
    throw new Problem("too_large", `A file may hold ${ARTIFACT_LIMITS.bytes / 2 ** 20} MiB.`);
  const mediaType = file.mediaType || declared || undefined;
  return { bytes, mediaType, name: file.name || `file.${mime.getExtension(mediaType ?? "") ?? "bin"}` };
}

/** The node never fetches an address that a caller names: it could lead into the node's own network. */
function fromDataUrl(url: string): { bytes: Uint8Array; declared: string | undefined } {
  const [head, declared] = /^data:([^;,]*)[^,]*;base64,/i.exec(url.slice(0, 512)) ?? [];
  if (head) return { bytes: fromBase64(url.slice(head.length)), declared };
  throw new Problem(
    "invalid_request",
    "Send a file as a base64 data URL, or as the URL of an artifact of this session.",
  );
}
