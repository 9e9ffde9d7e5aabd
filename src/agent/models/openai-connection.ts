/** One request to an OpenAI-compatible server, and its stream of events. */
import type { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { createParser } from "eventsource-parser";
import { readJson } from "../engine.ts";
import { type Answer, post } from "./http-post.ts";
import { ModelError } from "./model.ts";
import { isJson } from "./portable-request.ts";
import { connectionError, providerError } from "./provider-errors.ts";
import { badReply } from "./reply.ts";

export interface Server {
  readonly url: URL;
  readonly key: string | undefined;
  /** A header that takes the key, beside `authorization`. */
  readonly keyHeader?: string;
  /** Whether this is the server that the environment's OpenAI settings are meant for. */
  readonly fromEnvironment: boolean;
}

type Read = (event: object) => boolean;
type Exchange = (server: Server, path: string, body: object, signal: AbortSignal, read: Read) => Promise<void>;

/** Several times the stream of the longest reply that a model can write. */
const MAX_STREAM_BYTES = 128 * 2 ** 20;
const MAX_ERROR_BYTES = 2 ** 20;
/** A body ends just after its last event. Closing it before that would cost the next call a new connection. */
const END_GRACE_MS = 1_000;

/** Returns the function that makes one request and feeds its events to `read`. It throws a ModelError, or the abort. */
export function connect(idleTimeoutMs: number, ownHeaders: Readonly<Record<string, string>> = {}): Exchange {
  return async (server, path, body, signal, read) => {
    signal.throwIfAborted();
    // Azure's older addresses have an `api-version` in the query, which must stay at the end.
    const url = new URL(server.url);
    url.pathname = url.pathname.replace(/\/$/, "") + path;
    const sent = { headers: headersFor(server, ownHeaders), body: JSON.stringify(body) };

    const request = new AbortController();
    const cancel = (): void => request.abort(signal.reason);
    signal.addEventListener("abort", cancel);
    const idle = setTimeout(() => {
      request.abort(
        new ModelError("transient", `The provider sent nothing for ${idleTimeoutMs} ms.`, { billed: true }),
      );
    }, idleTimeoutMs);
    try {
      const answer = await post(url, { ...sent, signal: request.signal });
      // A body that is closed unread reports that as an error, which must not go unheard.
      answer.body.on("error", () => {});
      idle.refresh();
      if (answer.status >= 300) throw await refusalIn(answer, server);
      if (/^(application\/json|text\/html)/i.test(answer.headers.get("content-type") ?? ""))
        throw new ModelError("rejected", "The server did not answer with an event stream. Check the base URL.", {
          reason: "settings",
        });
      await readEvents(
        answer.body,
        request.signal,
        idle,
        (data) => data.startsWith("[DONE]") || readEvent(data, server, read),
      );
    } catch (error) {
      request.signal.throwIfAborted();
      request.abort();
      throw error instanceof ModelError ? error : connectionError(error);
    } finally {
      clearTimeout(idle);
      signal.removeEventListener("abort", cancel);
    }
  };
}

function headersFor(
  { key, keyHeader, fromEnvironment }: Server,
  own: Readonly<Record<string, string>>,
): Record<string, string> {
  // The same variables as OpenAI's own client reads, and like its key they go only to the environment's server.
  const env = fromEnvironment ? process.env : {};
  const custom = [...(env.OPENAI_CUSTOM_HEADERS ?? "").matchAll(/^([^:\n]+):(.*)$/gm)].map(([, name, value]) => [
    name,
    value,
  ]);
  const all = [
    ["content-type", "application/json"],
    ["accept", "text/event-stream"],
    ["accept-encoding", "identity"],
    ["user-agent", "troupe"],
    ["authorization", key && `Bearer ${key}`],
    [keyHeader, key],
    ["openai-organization", env.OPENAI_ORG_ID],
    ["openai-project", env.OPENAI_PROJECT_ID],
    ...custom,
    ...Object.entries(own),
  ];
  const headers: Record<string, string> = {};
  for (const [name, value] of all) if (name && value?.trim()) headers[name.trim().toLowerCase()] = value.trim();
  return headers;
}

async function refusalIn({ status, headers, body }: Answer, server: Server): Promise<ModelError> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_ERROR_BYTES) break;
  }
  const text = Buffer.concat(chunks).toString();
  return providerError({ status, headers, body: isJson(text) ? JSON.parse(text) : text }, server);
}

/** Resolves when `take` returns true for an event's data, or the body ends. It makes no promise for a chunk. */
function readEvents(
  body: Readable,
  signal: AbortSignal,
  idle: NodeJS.Timeout,
  take: (data: string) => boolean,
): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => body.destroy(signal.reason));
    let finished = false;
    const parser = createParser({
      onEvent({ data }) {
        if (finished || data === "" || signal.aborted || !take(data)) return;
        finished = true;
        resolve();
        const grace = setTimeout(() => body.destroy(), END_GRACE_MS).unref();
        body.once("close", () => clearTimeout(grace));
      },
    });
    const decoder = new StringDecoder();
    let bytes = 0;
    let began = false;
    body.on("error", reject).on("close", () => (signal.aborted ? reject(signal.reason) : resolve()));
    body.on("data", (chunk: Buffer) => {
      if (finished) return;
      try {
        bytes += chunk.length;
        if (bytes > MAX_STREAM_BYTES) throw new ModelError("rejected", "The provider's stream is larger than 128 MiB.");
        idle.refresh();
        const text = decoder.write(chunk);
        parser.feed(began ? text : text.replace(/^\uFEFF/, ""));
        began ||= text !== "";
      } catch (error) {
        finished = true;
        reject(error);
      }
    });
  });
}

function readEvent(data: string, server: Server, read: Read): boolean {
  try {
    // Arguments that come as an object, not as text, have numbers that a plain parse would round.
    const parsed: unknown = /"arguments":\s*\{/.test(data) ? readJson(data, { inexact: "text" }) : JSON.parse(data);
    const event = parsed as { type?: string; error?: unknown; response?: { error?: unknown } };
    const failure = event.error ?? event.response?.error ?? (event.type === "error" ? event : undefined);
    if (failure) throw providerError({ body: failure }, server);
    return read(event);
  } catch (error) {
    // The parser's own error would quote the event.
    throw error instanceof ModelError ? error : badReply("The provider sent a malformed event.");
  }
}
