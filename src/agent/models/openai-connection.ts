import { createParser } from "eventsource-parser";
import type OpenAI from "openai";
import { readJson } from "../../engine.ts";
import { ModelError } from "./model.ts";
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

/** Returns the function that makes one request and feeds its events to `read`. It throws a ModelError, or the abort. */
export function connect(idleTimeoutMs: number, headers?: Readonly<Record<string, string>>): Exchange {
  let latest: { identity: string; client: Promise<OpenAI> } | undefined;
  return async (server, path, body, signal, read) => {
    const identity = `${server.url} ${server.key}`;
    if (latest?.identity !== identity) latest = { identity, client: createClient(server, headers) };
    const client = await latest.client;
    signal.throwIfAborted();

    const request = new AbortController();
    const cancel = (): void => request.abort(signal.reason);
    signal.addEventListener("abort", cancel);
    const idle = setTimeout(() => {
      request.abort(
        new ModelError("transient", `The provider sent nothing for ${idleTimeoutMs} ms.`, { billed: true }),
      );
    }, idleTimeoutMs);
    try {
      const response = await client.post(path, { body, signal: request.signal }).asResponse();
      idle.refresh();
      await readEvents(response, server, idle, read);
    } catch (error) {
      request.signal.throwIfAborted();
      request.abort();
      if (error instanceof ModelError) throw error;
      const { status, headers, error: body } = error as { status?: number; headers?: Headers; error?: unknown };
      throw status ? providerError({ status, headers, body }, server) : connectionError(error);
    } finally {
      clearTimeout(idle);
      signal.removeEventListener("abort", cancel);
    }
  };
}

async function createClient({ url, key, keyHeader, fromEnvironment }: Server, headers?: object): Promise<OpenAI> {
  const { OpenAI } = await import("openai");
  class Client extends OpenAI {
    // The client keeps only a body's `error` field, which several compatible servers do not have.
    protected override makeStatusError(status: number, json: object, text: string | undefined, headers: Headers) {
      return super.makeStatusError(status, { error: json ?? text }, text, headers);
    }
  }
  return new Client({
    baseURL: url.origin + url.pathname,
    // Azure's older addresses carry an `api-version`.
    defaultQuery: Object.fromEntries(url.searchParams),
    // The client insists on a key. Without one, the null header below keeps this one from being sent.
    apiKey: key ?? "none",
    adminAPIKey: null,
    ...(!fromEnvironment && { organization: null, project: null }),
    defaultHeaders: {
      accept: "text/event-stream",
      ...(!key && { authorization: null }),
      ...(key && keyHeader && { [keyHeader]: key }),
      ...headers,
    },
    maxRetries: 0,
    timeout: 2 ** 31 - 1,
  });
}

/** The client's own stream costs several promises per token and prints chunks that it cannot parse. */
async function readEvents(response: Response, server: Server, idle: NodeJS.Timeout, read: Read): Promise<void> {
  if (!response.body || /^(application\/json|text\/html)/i.test(response.headers.get("content-type") ?? "")) {
    throw new ModelError("rejected", "The server did not answer with an event stream. Check the base URL.", {
      reason: "settings",
    });
  }
  let finished = false;
  const parser = createParser({
    onEvent({ data }) {
      if (finished || data === "") return;
      finished = data.startsWith("[DONE]") || readEvent(data, server, read);
    },
  });
  const decoder = new TextDecoder();
  let bytes = 0;
  const reader = response.body.getReader();
  while (!finished) {
    const { value: chunk } = await reader.read();
    if (!chunk) return;
    bytes += chunk.length;
    if (bytes > MAX_STREAM_BYTES) throw new ModelError("rejected", "The provider's stream is larger than 128 MiB.");
    idle.refresh();
    parser.feed(decoder.decode(chunk, { stream: true }));
  }
  release(reader);
}

/** The body ends just after its last event. Cancelling before that would cost the next call a new connection. */
function release(reader: ReadableStreamDefaultReader): void {
  const cancel = (): void => {
    clearTimeout(timer);
    reader.cancel().catch(() => {});
  };
  const timer = setTimeout(cancel, 1000).unref();
  reader.read().then(cancel, cancel);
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
