/** A file's name and stated type are only claims, and a provider refuses a whole request over a false one. */

/** The types that a model is shown as files. */
export const MODEL_FILE_TYPES: ReadonlySet<string> = new Set([
  "image/png",
  "image/jpeg",
  "image/gif",
  "image/webp",
  "application/pdf",
]);

/** Which of those types the bytes begin like, if any. */
export async function modelFileType(bytes: Uint8Array): Promise<string | undefined> {
  const { fileTypeFromBuffer } = await import("file-type");
  const found = (await fileTypeFromBuffer(bytes).catch(() => undefined))?.mime;
  // An animated PNG is a PNG to every reader.
  const type = found === "image/apng" ? "image/png" : found;
  return type !== undefined && MODEL_FILE_TYPES.has(type) ? type : undefined;
}

export function isTextType(mediaType: string): boolean {
  return /^text\/|[/+](json|xml|yaml)$/.test(mediaType);
}
