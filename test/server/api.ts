import { createParser } from "eventsource-parser";
import { type Extension, type Identity, type ServeOptions, serve, signToken } from "troupe-runtime";
import { createStage, type Script, scriptedModel } from "troupe-runtime/testing";
import { onTestFinished } from "vitest";
import { shopApp } from "./shop.ts";

export const secret = "a secret for tests, of more than 32 bytes";
export const BOARD = "/v1/agents/board/sessions/b";
export const REFUNDS = "/v1/agents/refunds/sessions/r";

export const tokenFor = (role: string, more: Partial<Identity> = {}) =>
  signToken({ sub: role, roles: role.split("+"), ...more }, { secret });

export const pin = (text: string, price?: string) => ({ type: "pin", data: { text, price } }) as const;
export const say = (text: string) => ({ type: "message", data: { text } }) as const;

/** The shop, served on a free port until the test ends. */
export async function startApi({
  script = [],
  extensions,
  ...options
}: ServeOptions & { script?: Script; extensions?: Extension[] } = {}) {
  const stage = await createStage(shopApp(scriptedModel(script)), { extensions });
  const server = await serve(stage.runtime, { port: 0, tokens: { secret }, ...options });
  onTestFinished(async () => {
    await server.close();
    await stage.close();
  });
  const as = (role: string, more?: Partial<Identity>) => callerAt(server.url, tokenFor(role, more));
  return { stage, server, url: server.url, as };
}

export function callerAt(url: string, token?: string | Promise<string>) {
  const authorized = async (headers) => (token ? { authorization: `Bearer ${await token}`, ...headers } : headers);

  async function call(method: string, path: string, body?: unknown, headers = {}, { whole = false } = {}) {
    const raw = typeof body === "string" || body instanceof Uint8Array;
    const init = { method, headers: await authorized(headers), body: raw ? body : JSON.stringify(body) };
    const response = await fetch(url + path, init);
    const type = response.headers.get("content-type") ?? "";
    const text = type === "text/event-stream" && !whole ? await firstChunk(response) : await response.text();
    const { status } = response;
    return { status, type, text, headers: response.headers, body: /[/+]json/.test(type) ? JSON.parse(text) : text };
  }

  /** Collects a stream's events as they come. */
  async function stream(path: string, headers = {}) {
    const leaving = new AbortController();
    const response = await fetch(`${url}${path}/stream`, {
      headers: await authorized(headers),
      signal: leaving.signal,
    });
    const events = [];
    const parser = createParser({
      onEvent: ({ id, event, data }) => events.push({ id, event, data: JSON.parse(data) }),
    });
    const ended = (async () => {
      for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) parser.feed(chunk);
    })().catch(() => {});
    onTestFinished(() => leaving.abort());
    return { events, ended, leave: () => leaving.abort() };
  }

  return {
    call,
    stream,
    get: (path: string, headers?) => call("GET", path, undefined, headers),
    send: (path: string, event: unknown, headers?) => call("POST", `${path}/events`, event, headers),
  };
}

async function firstChunk(response: Response) {
  const reader = response.body.getReader();
  const { value } = await reader.read();
  await reader.cancel();
  return new TextDecoder().decode(value);
}
