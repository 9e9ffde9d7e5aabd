/**
 * The official client reads and writes messages with `JSON.parse` and `JSON.stringify`, which round integers beyond
 * 2^53. So such an integer passes through the client as marked text, and the transports swap the mark for the digits.
 */
import { randomUUID } from "node:crypto";
import { readJson } from "../../agent/engine.ts";

/** Random, so that no text of a server's or a model's can pass for a marked integer. */
const MARK = `integer-${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

function markedJson(value: unknown): string {
  return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? `${MARK}${part}` : part));
}

/** A value for the client to send. */
export function marked<T>(value: T): T {
  return JSON.parse(markedJson(value));
}

/** A value that the client received, with its large integers as BigInts. */
export function unmarked<T>(value: T): T {
  const text = JSON.stringify(value);
  if (!text.includes(MARK)) return value;
  return JSON.parse(text, (_, part) =>
    typeof part === "string" && part.startsWith(MARK) ? BigInt(part.slice(MARK.length)) : part,
  );
}

/** The text of a message as it goes to the server. */
export function outgoing(text: string): string {
  return text.replace(MARKED, "$1");
}

/** A header that mirrors an argument. */
export function outgoingHeader(text: string): string {
  return text.replace(MARK, "");
}

/** The text of a server's message as the client may parse it. `mend` can change the message on the way. */
export function incoming(text: string, mend: (message: unknown) => void): string {
  let message: unknown;
  try {
    message = readJson(text, { inexact: "text" });
  } catch {
    // The client reports text that is no JSON, and a result that is nested this deeply cannot be stored.
    return text;
  }
  for (const one of [message].flat()) mend(one);
  return markedJson(message);
}
