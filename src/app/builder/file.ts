import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { DOCUMENT_BYTES } from "./document.ts";
import { checkBytes } from "./source.ts";

/** Reads no further than the limit, whatever the file is. */
export async function readSource(file: string): Promise<string> {
  const bytes = await buffer(createReadStream(file, { end: DOCUMENT_BYTES })).catch((cause: Error) => {
    throw new Error(`${file} cannot be read: ${cause.message}`, { cause });
  });
  checkBytes(bytes, file);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    const line =
      bytes
        .toString()
        .split("\n")
        .findIndex((text) => text.includes("\uFFFD")) + 1;
    throw new Error(`${file}:${line}: This is not UTF-8. Save the file as UTF-8.`);
  }
}
