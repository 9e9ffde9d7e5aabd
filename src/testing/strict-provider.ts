import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { ModelError, type ModelRequest } from "../agent/models/model.ts";
import { Refusal } from "./request-rules.ts";
import { type Script, type ScriptedAnswer, ScriptPlayer } from "./script.ts";
import { chatEvents, type ReplyEvents, type RequestBody, responsesEvents } from "./strict-provider-events.ts";
import { readChatRequest, readResponsesRequest } from "./strict-provider-requests.ts";

export interface ProviderAnswer extends ScriptedAnswer {
  /** Answers with this HTTP status, and `error` as the body's error, in place of a stream. */
  readonly status?: number;
  readonly error?: Readonly<Record<string, unknown>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly tokenDelayMs?: number;
  /** Sends `afterTokens` words, then stays silent (`stall`), ends the response (`close`) or drops the socket (`reset`). */
  readonly fault?: "stall" | "close" | "reset";
  readonly afterTokens?: number;
  /** Ends the reply as one that reached the output token limit. */
  readonly hitTokenLimit?: boolean;
  /** The whole stream, in place of a generated one: an object is an event, and text or bytes are sent as they are. */
  readonly chunks?: readonly (object | string | Uint8Array)[];
}

export interface ProviderRequest extends ModelRequest {
  readonly api: "chat" | "responses";
  readonly headers: IncomingHttpHeaders;
  readonly body: RequestBody;
  /** Aborted once the connection closes before the reply is complete. */
  readonly signal: AbortSignal;
}

export interface StrictProvider {
  /** The base URL, for `baseUrl` or `OPENAI_BASE_URL`. */
  readonly url: string;
  /** Every well-formed request so far. */
  readonly requests: readonly ProviderRequest[];
  /** Why requests were refused. Errors that the script itself asks for are not among them. */
  readonly refusals: readonly string[];
  close(): Promise<void>;
}

export interface StrictProviderOptions {
  /** The only key that is accepted. By default any key is, and none. */
  readonly apiKey?: string;
  readonly contextWindow?: number;
  readonly port?: number;
}

const ROUTES = new Map([
  ["/v1/chat/completions", { api: "chat" as const, read: readChatRequest, events: chatEvents }],
  ["/v1/responses", { api: "responses" as const, read: readResponsesRequest, events: responsesEvents }],
]);
const ERRORS = {
  transient: { status: 503, code: "server_error" },
  rejected: { status: 400, code: "invalid_request_error" },
  too_long: { status: 400, code: "context_length_exceeded" },
};

/** A server on loopback that speaks both OpenAI APIs from a script, and refuses requests that are not valid. */
export async function strictProvider(
  script: Script<ProviderAnswer>,
  options: StrictProviderOptions = {},
): Promise<StrictProvider> {
  const player = new ScriptPlayer(script, options.contextWindow);
  const requests: ProviderRequest[] = [];
  const refusals: string[] = [];

  async function answer(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { headers, method, url = "" } = incoming;
    const closed = new AbortController();
    const { signal } = closed;
    response.on("close", () => response.writableEnded || closed.abort());
    const route = method === "POST" ? ROUTES.get(url.split("?")[0] ?? "") : undefined;
    if (!route) return refuse(response, 404, "unknown_url", `Unknown request: ${method} ${url}.`);
    if (options.apiKey !== undefined && headers.authorization !== `Bearer ${options.apiKey}`) {
      return refuse(response, 401, "invalid_api_key", `Incorrect API key: ${headers.authorization}.`);
    }
    const body = (await json(incoming).catch(() => undefined)) as RequestBody;
    const request: ProviderRequest = { ...route.read(body), api: route.api, headers, body, signal };
    requests.push(request);
    const { answer = {}, reply } = await player.play(`${route.api} ${body.model}`, request, { signal, onToken() {} });
    if (answer.status) return sendError(response, answer.status, answer.error ?? {}, answer.headers);
    const events = route.events(reply, body, answer.hitTokenLimit ?? false);
    await sendStream(
      response,
      answer.chunks ? { opening: [], tokens: answer.chunks, closing: [] } : events,
      answer,
      signal,
    );
  }

  function refuse(response: ServerResponse, status: number, code: string, message: string): void {
    refusals.push(message);
    sendError(response, status, { code, message });
  }

  const server = createServer((incoming, response) => {
    answer(incoming, response).catch((error: Error) => {
      if (response.headersSent) return void response.destroy();
      const { kind = "transient", retryAfterMs } = error instanceof ModelError ? error : {};
      const { status, code } = ERRORS[kind];
      if (error instanceof Refusal) return refuse(response, status, code, error.message);
      const headers = retryAfterMs === undefined ? undefined : { "retry-after-ms": String(retryAfterMs) };
      sendError(response, status, { code, message: error.message }, headers);
    });
  });
  // The server never closes an idle connection first, since that would race with a client that reuses it.
  server.keepAliveTimeout = 0;
  await once(server.listen(options.port ?? 0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    refusals,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

function sendError(response: ServerResponse, status: number, error: object, headers?: object): void {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify({ error: { message: "Scripted error.", param: null, code: null, ...error } }));
}

async function sendStream(
  response: ServerResponse,
  events: Record<keyof ReplyEvents, NonNullable<ProviderAnswer["chunks"]>>,
  { headers, tokenDelayMs, fault, afterTokens }: ProviderAnswer,
  signal: AbortSignal,
): Promise<void> {
  const send = (event: object | string): void => void response.write(frame(event));
  response.writeHead(200, { "content-type": "text/event-stream", ...headers });
  events.opening.forEach(send);
  for (const token of events.tokens.slice(0, fault && afterTokens)) {
    if (tokenDelayMs) await delay(tokenDelayMs, undefined, { signal });
    send(token);
  }
  if (!fault) events.closing.forEach(send);
  if (fault === "reset") response.write(":\n\n", () => response.destroy());
  else if (fault !== "stall") response.end();
}

function frame(event: object | string): string | Uint8Array {
  if (typeof event === "string" || event instanceof Uint8Array) return event;
  return `${"type" in event ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
}
