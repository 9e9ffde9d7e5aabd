/** Turns lists and long names into what a statement can take as parameters. */
import { hash } from "node:crypto";

const TEXT_TYPE = 25;
const HEADER_BYTES = 20;

/** An index row holds about 2,700 bytes. Keys are ASCII, and a record's name can take three bytes to a character. */
export const INDEXED_LENGTH = 800;

/**
 * A `text[]` in PostgreSQL's binary form. Records are JSON, so the textual form would have to escape a quote every
 * few characters, and the server to undo it.
 */
export function textArray(texts: readonly (string | null)[]): Buffer {
  let size = HEADER_BYTES + 4 * texts.length;
  for (const text of texts) if (text !== null) size += Buffer.byteLength(text);
  const buffer = Buffer.allocUnsafe(size);
  // One dimension, no flags, the type of the elements, their number, and the index of the first.
  for (const [at, field] of [1, 0, TEXT_TYPE, texts.length, 1].entries()) buffer.writeInt32BE(field, 4 * at);
  let offset = HEADER_BYTES;
  for (const text of texts) {
    const length = text === null ? 0 : buffer.write(text, offset + 4);
    buffer.writeInt32BE(text === null ? -1 : length, offset);
    offset += 4 + length;
  }
  return buffer;
}

export function plainArray(values: readonly (number | boolean)[]): string {
  return `{${values.join()}}`;
}

export function digestOf(text: string): string {
  return hash("sha256", text, "base64url");
}

/** The text itself if an index can hold it. Otherwise its hash, after a space, which no key or name starts with. */
export function indexable(text: string): string {
  return text.length <= INDEXED_LENGTH && !text.includes("\0") ? text : ` ${digestOf(text)}`;
}
