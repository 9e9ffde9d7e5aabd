/**
 * Carries a standard `Request` to the API over a connection in memory. Real HTTP on a real stream keeps what a socket
 * gives: a reader that is slow holds the writer back, and either side learns when the other leaves.
 */
import { AsyncResource } from "node:async_hooks";
import { type IncomingMessage, type OutgoingHttpHeaders, request as sendRequest } from "node:http";
import { type Duplex, duplexPair, Readable } from "node:stream";
import type { ReadableStream as NodeReadableStream } from "node:stream/web";
import type { Runtime } from "../../runtime/runtime.ts";
import { mountedApi } from "./mounted-api.ts";
import type { HandlerSettings } from "./options.ts";

/** These describe one connection, and the one in memory is another. */
const OF_THE_CONNECTION = ["connection", "keep-alive", "transfer-encoding", "upgrade", "expect", "te", "trailer"];
const WITHOUT_BODY = [204, 205, 304];

export async function fetchHandler(
  runtime: Runtime,
  settings: HandlerSettings<Request>,
): Promise<(request: Request) => Promise<Response>> {
  type Identify = () => ReturnType<typeof settings.authenticate>;
  const senders = new WeakMap<Duplex, Identify>();
  const { server } = await mountedApi(runtime, settings, ({ socket }) => senders.get(socket)?.());
  return (request) => {
    const [near, far] = duplexPair();
    // Frameworks such as Next.js find the current request through the asynchronous context.
    senders.set(
      far,
      AsyncResource.bind(() => settings.authenticate(request)),
    );
    near.once("close", () => far.destroy());
    far.once("close", () => far.writableFinished || near.destroy());
    server.emit("connection", far);
    return exchange(request, near);
  };
}

function exchange(request: Request, connection: Duplex): Promise<Response> {
  const { method, signal } = request;
  const url = new URL(request.url);
  return new Promise((resolve, reject) => {
    const outgoing = sendRequest({
      method,
      path: url.pathname + url.search,
      headers: headersOf(request, url),
      createConnection: () => connection,
    });
    const leave = (): void => void outgoing.destroy(signal.reason);
    if (signal.aborted) leave();
    signal.addEventListener("abort", leave, { once: true });
    // The listener also holds the request, whose signal follows the host's only while the request lives.
    connection.once("close", () => request.signal.removeEventListener("abort", leave));
    outgoing.on("error", reject).once("response", (incoming) => resolve(responseOf(incoming, method, connection)));
    if (!request.body) return void outgoing.end();
    // `pipeline` would cancel the body after an early refusal, and some hosts then close before the refusal is read.
    Readable.fromWeb(request.body as NodeReadableStream)
      .on("error", (error) => outgoing.destroy(error))
      .pipe(outgoing);
  });
}

function headersOf(request: Request, url: URL): OutgoingHttpHeaders {
  // Only `authenticate` reads cookies, from the request itself, and a site's cookies can pass the limit on headers.
  const dropped = [...OF_THE_CONNECTION, "cookie", ...(request.body ? [] : ["content-length"])];
  const kept = Object.fromEntries([...request.headers].filter(([name]) => !dropped.includes(name)));
  const framing = request.body && !kept["content-length"] ? { "transfer-encoding": "chunked" } : {};
  return { host: url.host, "x-forwarded-proto": url.protocol.slice(0, -1), ...kept, ...framing, connection: "close" };
}

function responseOf(incoming: IncomingMessage, method: string, connection: Duplex): Response {
  const { statusCode: status = 500 } = incoming;
  const headers = Object.entries(incoming.headersDistinct)
    .filter(([name]) => !OF_THE_CONNECTION.includes(name))
    .flatMap(([name, values = []]) => values.map((value): [string, string] => [name, value]));
  incoming.once("close", () => connection.destroy());
  if (method === "HEAD" || WITHOUT_BODY.includes(status)) {
    incoming.resume();
    return new Response(null, { status, headers });
  }
  // Node 20's `Readable.toWeb` reads thousands of chunks ahead, which would hide a slow reader.
  const chunks = incoming[Symbol.asyncIterator]();
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await chunks.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => void connection.destroy(),
    },
    { highWaterMark: 0 },
  );
  return new Response(body, { status, headers });
}
