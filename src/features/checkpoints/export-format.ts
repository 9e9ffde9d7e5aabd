/**
 * An export is lines of JSON. Each session is a line of its pending work, a line for each journal entry and a line
 * with their checksum. The last line counts the sessions, so that a file which was cut short is known to be.
 */

import { createHash, type Hash } from "node:crypto";
import type { SessionDump } from "../../actors/transfer.ts";
import type { Address } from "../../machines/address.ts";
import { Problem } from "../../machines/problem.ts";
import { fromWire, toWire } from "../../machines/wire.ts";

export const EXPORT_MEDIA_TYPE = "application/x-ndjson";
/** A session is restored in one commit, so it has to fit in memory. */
const MAX_SESSION_BYTES = 400 * 1024 * 1024;
/** Each chunk costs a trip through gzip or a socket, so lines travel together. */
const CHUNK_BYTES = 64 * 1024;
const NEWLINE = 10;

/** A session whose records were too damaged to read. */
export interface Unreadable {
  readonly unreadable: Address;
}

export type Exported = SessionDump | Unreadable;
export type Bytes = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

interface Line {
  readonly session?: Omit<SessionDump, "journal">;
  readonly entry?: SessionDump["journal"][number];
  readonly sha256?: string;
  readonly unreadable?: Address;
  readonly sessions?: number;
}

export async function* writeExport(sessions: AsyncIterable<Exported> | Iterable<Exported>): AsyncGenerator<Uint8Array> {
  let count = 0;
  for await (const exported of sessions) {
    count++;
    let text = "";
    for (const line of linesFor(exported)) {
      text += `${line}\n`;
      if (text.length < CHUNK_BYTES) continue;
      yield Buffer.from(text);
      text = "";
    }
    if (text) yield Buffer.from(text);
  }
  yield Buffer.from(`${JSON.stringify({ sessions: count })}\n`);
}

function* linesFor(exported: Exported): Generator<string> {
  if ("unreadable" in exported) return yield JSON.stringify(exported);
  const { journal, ...session } = exported;
  const checksum = createHash("sha256");
  for (const line of [{ session: toWire(session) }, ...journal.map((entry) => ({ entry: toWire(entry) }))]) {
    const text = JSON.stringify(line);
    checksum.update(text);
    yield text;
  }
  yield JSON.stringify({ sha256: checksum.digest("hex") });
}

/** A session's entries wait here as bytes, outside the heap, until its size and its checksum are known to be right. */
class Entries {
  readonly #chunks: Buffer[] = [];
  #text = "";

  add(line: string): void {
    this.#text += `${line},`;
    if (this.#text.length < CHUNK_BYTES) return;
    this.#chunks.push(Buffer.from(this.#text));
    this.#text = "";
  }

  /** Undefined if one is not JSON. */
  take(): unknown[] | undefined {
    const entries: unknown[] = [];
    for (const chunk of [...this.#chunks, this.#text]) {
      try {
        const lines = JSON.parse(`[${chunk.toString().slice(0, -1)}]`) as Line[];
        for (const line of lines) entries.push(fromWire(line?.entry));
      } catch {
        return undefined;
      }
    }
    return entries;
  }
}

/** Yields each session once its checksum is right. What it holds is not checked here. */
export async function* readExport(bytes: Bytes, maxSessionBytes = MAX_SESSION_BYTES): AsyncGenerator<Exported> {
  let open: { session: Line["session"]; journal: Entries; checksum: Hash; bytes: number } | undefined;
  let number = 0;
  let count = 0;
  let ended = false;
  const refuse = (why: string): Problem => new Problem("invalid_request", `Line ${number} of the export ${why}`);
  for await (const raw of linesOf(bytes, maxSessionBytes)) {
    number++;
    const text = raw.toString().trim();
    if (text === "") continue;
    const isEntry = open !== undefined && text.startsWith('{"entry":');
    const line = isEntry ? {} : parse(text);
    if (!line) throw refuse("is not a JSON object. The file is damaged, cut short or not an export.");
    if (ended) throw refuse("comes after its end.");
    if (!open && line.session)
      open = { session: line.session, journal: new Entries(), checksum: createHash("sha256"), bytes: 0 };
    else if (open && isEntry) open.journal.add(text);
    else if (open) {
      if (line.sha256 !== open.checksum.digest("hex")) throw refuse("ends a session that does not match its checksum.");
      const exported = { ...open.session, journal: open.journal.take() };
      if (!exported.journal) throw refuse("ends a session with an entry that is not JSON.");
      count++;
      open = undefined;
      yield exported as SessionDump;
    } else if (line.unreadable) {
      count++;
      yield { unreadable: line.unreadable };
    } else if (line.sessions === count) ended = true;
    else
      throw refuse(
        line.sessions === undefined
          ? "does not begin a session."
          : `counts ${line.sessions} sessions, but there are ${count}.`,
      );
    if (!open) continue;
    open.checksum.update(text);
    open.bytes += raw.length;
    if (open.bytes > maxSessionBytes) throw tooLarge(maxSessionBytes);
  }
  if (!ended) throw new Problem("invalid_request", `The export is cut short: it stops after ${count} whole sessions.`);
}

function parse(text: string): Line | undefined {
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value !== "object" || value === null) return undefined;
    return "session" in value ? { session: fromWire(value.session) as Line["session"] } : value;
  } catch {
    return undefined;
  }
}

/** `readline` has no bound on a line, and also breaks at separators that JSON leaves unescaped. */
async function* linesOf(bytes: Bytes, maxBytes: number): AsyncGenerator<Buffer> {
  let parts: Uint8Array[] = [];
  let length = 0;
  for await (let chunk of bytes) {
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
      yield Buffer.concat([...parts, chunk.subarray(0, end)]);
      chunk = chunk.subarray(end + 1);
      parts = [];
      length = 0;
    }
    parts.push(chunk);
    length += chunk.length;
    if (length > maxBytes) throw tooLarge(maxBytes);
  }
  yield Buffer.concat(parts);
}

function tooLarge(maxBytes: number): Problem {
  return new Problem("too_large", `One session of an export may be at most ${maxBytes} bytes.`);
}
