import { isUtf8 } from "node:buffer";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import type { FastifyReply, FastifyRequest } from "fastify";
import type { z } from "zod";
import { type CloudEvent, isCloudEvent, readCloudEvent } from "../http/cloud-events.ts";
import type { Call, Route } from "../http/route.ts";
import { describeIssues, parseBriefly } from "../machines/events.ts";
import { readJson } from "../machines/json.ts";
import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import type { Caller } from "../machines/records.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { baseUrlOf } from "./base-url.ts";

const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}$/;
const NO_BYTES = Buffer.alloc(0);
const utf8 = new TextDecoder();

/** Reads JSON, with or without a byte order mark, and rounds no number. No bytes at all stand for an empty object. */
export function parseJson(bytes: Uint8Array): unknown {
  if (bytes.length > 2 * LIMITS.jsonValues && valuesIn(bytes) > LIMITS.jsonValues)
    throw new Problem("too_large", `JSON may hold at most ${LIMITS.jsonValues} values.`);
  if (!isUtf8(bytes)) throw new Problem("invalid_request", "The body is not JSON in UTF-8.");
  return bytes.length === 0 ? {} : readJson(utf8.decode(bytes));
}

const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = Buffer.from('"\\,[{');

/** Counts before parsing, since an empty object of two bytes takes about sixty in memory. */
function valuesIn(bytes: Uint8Array): number {
  let values = 0;
  let quoted = false;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === BACKSLASH) at++;
    else if (byte === QUOTE) quoted = !quoted;
    else if (!quoted && (byte === COMMA || byte === BRACKET || byte === BRACE)) values++;
  }
  return values;
}

function checked(schema: z.ZodType, value: unknown, what: string): unknown {
  const parsed = parseBriefly(schema, value);
  if (parsed.success) return parsed.data;
  throw new Problem("invalid_request", `The ${what} is not valid: ${describeIssues(parsed.error).slice(0, 1000)}`);
}

function bodyOf({ type, data, item }: CloudEvent): object {
  return item ? { type, data, item } : { type, data };
}

/** One request, checked against its route. */
export class CheckedCall implements Call<Readonly<Record<string, string>>, unknown, unknown, Caller | undefined> {
  readonly runtime: Runtime;
  readonly caller: Caller | undefined;
  readonly params: Readonly<Record<string, string>>;
  readonly query: unknown;
  readonly body: unknown;
  readonly headers: IncomingHttpHeaders;
  readonly sending: Call["sending"];
  readonly request: () => Request;
  readonly mountedAt: string | undefined;
  readonly #raw: IncomingMessage;

  constructor(
    { runtime, mountedAt }: Pick<Call, "runtime" | "mountedAt">,
    caller: Caller | undefined,
    route: Route,
    request: FastifyRequest,
    reply: FastifyReply,
  ) {
    const { headers } = request.raw;
    const { "idempotency-key": key, traceparent = "" } = headers as Record<string, string | undefined>;
    const bytes = (request.body as Buffer<ArrayBuffer> | undefined) ?? NO_BYTES;
    this.runtime = runtime;
    this.caller = caller;
    this.params = request.params as Record<string, string>;
    this.query = route.query && checked(route.query, request.query, "query");
    const event = route.cloudEvents && isCloudEvent(headers) ? readCloudEvent(headers, bytes, parseJson) : undefined;
    if (typeof route.body === "object")
      this.body = checked(route.body, event ? bodyOf(event) : parseJson(bytes), "body");
    else if (route.body) this.body = route.body === "raw" ? bytes : request.raw;
    this.headers = headers;
    const trace = TRACEPARENT.test(traceparent) ? traceparent : undefined;
    this.sending = event ? { key: event.id, source: event.source, trace } : { key, trace };
    this.request = () => standardRequest(request, reply, bytes);
    this.mountedAt = mountedAt;
    this.#raw = request.raw;
  }

  get baseUrl(): string {
    return baseUrlOf(this.#raw, this.mountedAt ?? "");
  }
}

function standardRequest(request: FastifyRequest, reply: FastifyReply, bytes: Buffer<ArrayBuffer>): Request {
  const url = `http://${request.host}${request.url}`;
  if (!URL.canParse(url)) throw new Problem("invalid_request", "The Host header is not valid.");
  const left = new AbortController();
  const made = new Request(url, {
    method: request.method,
    headers: Object.entries(request.headers).map(([name, value]): [string, string] => [name, String(value)]),
    body: bytes.length > 0 ? bytes : undefined,
    signal: left.signal,
  });
  // The listener holds the request, whose signal follows the controller only while the request lives.
  reply.raw.once("close", () => reply.raw.writableFinished || made.signal.aborted || left.abort());
  return made;
}
