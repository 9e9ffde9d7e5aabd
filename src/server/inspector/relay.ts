/** The page behind `troupe inspect`. It hands a node's feed to the inspector, which never sees a token. */
import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { ReadableStream } from "node:stream/web";
import { messageOf } from "../../machines/problem.ts";

export interface RelayOptions {
  /** Opens the node's stream, once for each load of the page. */
  feed(signal: AbortSignal): Promise<Response>;
  readonly inspectorUrl: string;
  readonly port?: number;
}

/** Only the framed inspector can start the feed, and only its origin is sent to. */
const script = (url: string): string => `
const url = new URL(${JSON.stringify(url)});
const frame = document.querySelector("iframe");
const say = (text) => { document.querySelector("p").textContent = text; };
let feed;
addEventListener("message", ({ source, origin, data }) => {
  if (source !== frame.contentWindow || origin !== url.origin || data?.type !== "@statelyai.connected") return;
  feed?.close();
  feed = new EventSource("feed");
  feed.onopen = () => say("");
  feed.onmessage = (message) => frame.contentWindow.postMessage(JSON.parse(message.data), url.origin);
  feed.onerror = () => { feed.close(); say("The feed has ended. Reload the page to follow it again."); };
});
say("Waiting for the inspector at " + url.origin + ".");
frame.src = url;
`;

const PAGE = `<!doctype html><html lang="en"><meta charset="utf-8"><title>Troupe inspector</title>
<style>body{margin:0;height:100vh;display:flex;flex-direction:column;font-family:system-ui}p{margin:.5rem}p:empty{display:none}iframe{flex:1;border:0}</style>
<p role="status"></p><iframe title="Stately inspector"></iframe><script src="page.js"></script></html>`;

/** Listens on loopback alone, and answers only below a secret path. */
export async function startRelay({
  feed,
  inspectorUrl,
  port = 0,
}: RelayOptions): Promise<{ url: string; close(): void }> {
  const inspector = URL.canParse(inspectorUrl) ? new URL(inspectorUrl) : undefined;
  if (!inspector || !/^https?:$/.test(inspector.protocol))
    throw new Error(`"${inspectorUrl}" is not the URL of an inspector page.`);
  const secret = Buffer.from(`/${randomBytes(24).toString("base64url")}/`);
  const headers = {
    "content-security-policy": `default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; frame-src ${inspector.origin}; frame-ancestors 'none'`,
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
  };
  const head = (response: ServerResponse, status: number, type: string): ServerResponse =>
    response.writeHead(status, { ...headers, "content-type": `${type}; charset=utf-8` });

  async function pass(response: ServerResponse): Promise<void> {
    const left = new AbortController();
    response.once("close", () => left.abort());
    try {
      const { body } = await feed(left.signal);
      await pipeline(Readable.fromWeb(body as ReadableStream), head(response, 200, "text/event-stream"));
    } catch (error) {
      if (!response.headersSent) head(response, 502, "text/plain").end(messageOf(error));
    }
  }

  const server = createServer((request, response) => {
    const path = Buffer.from(request.url ?? "");
    const knows = path.length >= secret.length && timingSafeEqual(path.subarray(0, secret.length), secret);
    const name = knows ? path.subarray(secret.length).toString() : undefined;
    if (name === "") head(response, 200, "text/html").end(PAGE);
    else if (name === "page.js") head(response, 200, "text/javascript").end(script(inspector.href));
    else if (name === "feed") void pass(response);
    else head(response, 404, "text/plain").end("Open the link that `troupe inspect` printed.");
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${secret}`,
    close: () => void server.close().closeAllConnections(),
  };
}
